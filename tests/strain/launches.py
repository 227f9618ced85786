"""Launches in which one call fails. The command must not run, or must run fully confined."""

import errno
import http.server
import json
import os
import shutil
import threading
from contextlib import suppress

import machine
from harness import CANARY, NOTHING_RAN
from network import PRIVATE, SERVER, Network
from rig import TOOLS

# These cannot fail, or do their work even then.
INFALLIBLE = set(
    """alarm arch_prctl brk clock_gettime clock_nanosleep close exit exit_group futex getegid
    geteuid getgid getpid getppid gettid getuid kill munmap pidfd_send_signal rseq
    rt_sigaction rt_sigprocmask rt_sigreturn sched_yield set_robust_list set_tid_address umask
    wait4 waitid ?""".split()
)
CONFINED = {
    "capabilities": "0",
    "seccomp": "2",
    "no_new_privs": "1",
    "descriptors": "0",
    "secrets": "0",
    "core_bytes": "1",
}
NOT_EXECUTED = 126
KILLED = 137
CGROUP_FACTS = {"memory": "cgroup.memory", "processes": "cgroup.pids", "cpu": "cgroup.cpu"}
POLICY = "--memory=256M --processes=64 --cpus=1 '--hide=*.pem'"


def from_main_on(points):
    """Leaves out glibc's start: from brk to main's fcntl, or to the loader's last call."""
    has_begun = {}
    for place, call, number in points:
        has_begun[place] = has_begun.get(place, call != "brk") or call in ("fcntl", "munmap")
        if has_begun[place]:
            yield place, call, number
        has_begun[place] &= call != "execve"


class Run:
    flags = POLICY
    has_namespaces = True
    unreadable = ("../private", ".env", "app/key.pem", "linked", "/etc/pip.conf")
    unwritable = ("../notes", "source")
    names = ()

    def __init__(self, rig, certificates):
        self.rig = rig
        self.usual = None
        rig.add_to_system("/etc", {"pip.conf": (CANARY, 0o644)})
        for name in (*self.unreadable, *self.unwritable):
            if not name.startswith("/"):
                rig.write(name)
        rig.link(".env.local", "linked")
        shutil.copy(TOOLS / "probe", rig.project)
        rig.env["TOKEN"] = f"{CANARY}-0123456789"
        # The control: outside a sandbox, each attempt succeeds.
        self.outside = rig.trace("list", self.probe(names=())).facts
        assert all(self.outside[f"reads.{name}"] == "1" for name in self.unreadable)
        assert (self.outside["secrets"], self.outside["landlock"]) == ("1", "0")
        assert self.emptied() == list(self.unwritable)

    def probe(self, names):
        attempts = {"read": self.unreadable, "empty": self.unwritable, "get": names}
        return " ".join(
            ["./probe", *(f"{verb}:{it}" for verb in attempts for it in attempts[verb])]
        )

    def emptied(self):
        return [name for name in self.unwritable if not self.rig.content(name)]

    def script(self):
        return f"exec $HF run --json {self.flags} -- {self.probe(self.names)}"

    def plans(self, listing, random):
        points = list(from_main_on(line.split()[:3] for line in listing.events["point"]))
        random.shuffle(points)
        return [f"fail {' '.join(at)} {errno.ENOMEM}" for at in points if at[1] not in INFALLIBLE]

    def trial(self, plan):
        for name in self.emptied():
            self.rig.write(name, "{}" if name.endswith(".json") else "# whole")
        return self.rig.trace(plan, self.script())

    def check(self, trace):
        """The first trace is of an undisturbed run. Returns a word for how this one went."""
        outcome = trace.outcome
        result = json.loads(outcome.out) if outcome.out.endswith("}\n") else {}
        self.usual = self.usual or (trace.facts, result["enforced"])
        assert len(trace.events["ran"]) <= 1, "it ran twice"
        assert not self.emptied(), f"it wrote to {self.emptied()}"
        said = result.get("message") or outcome.err.partition("holdfast: ")[2]
        if not trace.events["ran"]:
            is_exec = "execve" in str(trace.events["struck"]) and outcome.code == NOT_EXECUTED
            # Once it has handed a command over, a caller cannot know whether it began.
            endings = ("and the command with it", "so they were ended")
            is_lost = any(ending in said for ending in endings) and outcome.code == KILLED
            assert (outcome.code == NOTHING_RAN or is_exec or is_lost) and said, (
                f"nothing ran, yet: {outcome.code} {said}"
            )
            return "refused"
        assert outcome.code == 0 or said, f"no reason for the exit code {outcome.code}"
        assert result or outcome.code != 0, "success without a result"
        assert result.get("status") not in ("rejected", "setup_failed"), f"it ran, yet: {said}"
        if not trace.facts:
            assert outcome.code != 0, "success, though the command was cut short"
            return "cut short"
        self.check_layers(trace.facts)
        return self.check_enforced(trace.facts, result.get("enforced"))

    def check_layers(self, facts):
        usual = self.usual[0]
        expected = {**{name: usual[name] for name in ("uid", "groups", "bounding")}, **CONFINED}
        for name, value in facts.items():
            if name.startswith("namespace.") and self.has_namespaces:
                assert value not in ("0", self.outside[name]), f"it has the host's {name}"
            elif name.startswith("mount.") and self.has_namespaces:
                # Where an overlay is refused, more mounts do its work.
                assert value == usual.get(name, "ro,nosuid,nodev"), f"{name} is {value}"
            elif name.startswith("reads."):
                assert value == "0", f"it {name}"
            elif name in expected:
                assert value == expected[name], f"{name} is {value}"

    def check_enforced(self, facts, enforced):
        usual, usually_enforced = self.usual
        if not enforced:
            return "confined, without a result"
        for limit, name in CGROUP_FACTS.items():
            if enforced.get(limit) == "cgroup":
                assert facts[name] == usual[name], f"{name} is {facts[name]}"
                assert facts[name] not in ("none", "max", "-1"), f"{name} is {facts[name]}"
        if enforced.get("processes") == "rlimit":
            assert facts["processes"] != self.outside["processes"], "processes are not limited"
        if "landlock" in enforced["files"]:
            assert facts["landlock"] == usual["landlock"] != "0", "a layer of Landlock is missing"
        assert enforced.keys() >= usually_enforced.keys(), "`enforced` lacks a member"
        return "confined" if enforced == usually_enforced else "confined, and reported a fallback"


class Writing(Run):
    """In a folder that is really written, what steers holdfast or runs later stays as it is."""

    flags = f"{POLICY} --workdir=write --policy=policy.json"
    unwritable = (
        "../notes",
        ".git/config",
        ".git/hooks/pre-commit",
        ".git/modules/part/config",
        ".vscode/tasks.json",
        "policy.json",
        "scripts/hook",
    )

    def __init__(self, rig, certificates):
        rig.link(".git/hooks/pre-push", "../../scripts/hook")
        rig.write(".git/modules/part/hooks/pre-commit")
        super().__init__(rig, certificates)


class Process(Run):
    flags = f"{POLICY} --isolation=process --workdir=read"
    has_namespaces = False


def gateways_confined():
    """Yields a verdict on each gateway of this trial."""
    for process in machine.descendants(os.getpid()):
        with suppress(OSError):  # It may just have ended.
            status = process.status()
            if status["Name"] == "holdfast-gateway"[:15]:
                yield int(status["CapEff"], 16) == 0 and status["Seccomp"] == "2"


class Gateway(Run):
    """api.test is allowed, and web.test is not. Plain HTTP must never carry the secret."""

    flags = f"{POLICY} {PRIVATE} --allow=api.test:80 --secret=TOKEN@other.test"
    names = ("api.test", "web.test")

    def __init__(self, rig, certificates):
        super().__init__(rig, certificates)
        Network(rig, certificates)
        heard = self.heard = []
        confined = self.confined = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                heard.append((self.headers["Host"], CANARY in self.headers["X-Token"]))
                confined.extend(gateways_confined())
                self.send_response_only(204)
                self.end_headers()

        server = http.server.ThreadingHTTPServer((SERVER, 80), Handler)
        server.handle_error = lambda *_: None  # A gateway that fails hangs up.
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        rig.cleanup.callback(server.server_close)
        rig.cleanup.callback(server.shutdown)

    def trial(self, plan):
        self.heard.clear()
        self.confined.clear()
        return super().trial(plan)

    def check(self, trace):
        assert self.usual or (self.heard and self.confined), trace.outcome
        assert all(self.confined), "the gateway served before it was confined"
        assert set(self.heard) <= {("api.test", False)}, f"the server heard {self.heard}"
        return super().check(trace)


class Named(Run):
    def script(self):
        return f"""
            $HF create work {self.flags} >/dev/null && $HF exec work --json -- {self.probe(())}
            code=$?
            $PLAIN rm --force work >/dev/null 2>&1
            exit $code
        """

    def check(self, trace):
        left = list(self.rig.state.glob("sandboxes/*/sandbox.json"))
        assert not left, f"rm left {left}"
        return super().check(trace)


LAUNCHES = {"run": Run, "write": Writing, "gateway": Gateway, "process": Process, "named": Named}
