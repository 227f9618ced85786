"""A person who calls holdfast: an account with a fresh home and a project folder in it."""

import contextlib
import json
import os
import re
import select
import socket
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import machine
import pytest
from machine import IS_ROOT, PATIENCE

# Ids that no account has. The ordinary user is also in TEAM, as is COLLEAGUE.
USER = 47001
COLLEAGUE = 47002
TEAM = 47100
BECOME_USER = ("/usr/bin/setpriv", f"--reuid={USER}", f"--regid={USER}", f"--groups={TEAM}")

CANARY = "canary-5e1f07"
SYSTEM_PATH = "/usr/bin:/bin"
NOTHING_RAN = 125
GATEWAY = "holdfast-gateway"

SANITIZER_EXIT = 86
SANITIZER_REPORT = re.compile(
    r"==\d+==ERROR: \w+Sanitizer|\w+Sanitizer: CHECK failed|\.[ch]:\d+:\d+: runtime error:"
)
# No finding: the leak checker says this when the end of a test kills holdfast under its hands.
KILLED_IN_LEAK_CHECK = re.compile(
    r"==\d+==(Unable to get registers from thread|Running thread \d+ was not suspended).*"
)

root_only = pytest.mark.root_only
user_only = pytest.mark.user_only
needs_root = pytest.mark.needs_root
on_disk = pytest.mark.on_disk
guest = pytest.mark.guest
slow_guest = pytest.mark.slow_guest
needs_layers_in_memory = pytest.mark.skipif(
    not machine.tmpfs_has_user_attributes(), reason="needs Linux 6.6, to keep changes on a tmpfs"
)
needs_cgroup_v1 = pytest.mark.skipif(
    not machine.own_v1_cgroups(), reason="needs cgroup v1 hierarchies that it may write to"
)

# The two ways in which a project is made copy-on-write.
both_layers = pytest.mark.parametrize("layer", ["--copy=auto", "--copy=always"])


def programs_beside(holdfast: Path) -> list[Path]:
    """It and its private programs, without the scripts."""
    files = [path for path in holdfast.parent.glob("holdfast-*") if path.is_file()]
    return [holdfast, *(path for path in files if not path.read_bytes().startswith(b"#!"))]


def as_attempt(code):
    """A Python program that runs `code`, and prints "ok" or the name of its errno."""
    modules = ["errno", "os", *(name for name in ("ctypes", "socket") if f"{name}." in code)]
    return f"""
import {", ".join(modules)}
try:
    exec({code!r})
    print("ok")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def makes_sandbox(words):
    return bool(words) and words[0] in ("create", "eval", "mcp", "run") and "--in" not in words


def decode(data):
    return (data or b"").decode(errors="surrogateescape")


@dataclass
class Outcome:
    """How a process ended. Bytes that are not UTF-8 are kept as surrogates."""

    code: int
    out: str
    err: str


class Result(SimpleNamespace):
    """holdfast's result object, with holdfast's own exit code as `code`."""

    @classmethod
    def of(cls, outcome):
        assert outcome.out.startswith("{"), f"no result: {outcome}"
        return cls(**json.loads(outcome.out), code=outcome.code)

    @property
    def changed(self):
        kinds = {change["path"]: change["kind"] for change in self.changes}
        assert len(kinds) == len(self.changes), "a path is listed twice"
        return kinds

    @property
    def said(self):
        return "\n".join(self.notices)

    def denied(self, kind):
        return {denial["target"]: denial for denial in self.denials if denial["kind"] == kind}


def read_some(fd, deadline, what):
    """The next bytes from a pipe or a pty, or b"" at its end."""
    ready, _, _ = select.select([fd], [], [], max(deadline - time.monotonic(), 0))
    assert ready, f"gave up waiting for {what}"
    try:
        return os.read(fd, 65536)
    except OSError:  # how a pty says that its other end has gone
        return b""


class Job:
    """A process that the test talks to while it runs."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.seen = b""

    def expect(self, text, patience=PATIENCE):
        """Waits until `text` has appeared on stdout."""
        deadline = time.monotonic() + patience
        while text.encode() not in self.seen:
            what = f"{text!r} after {self.seen[-500:]!r}"
            more = read_some(self.process.stdout.fileno(), deadline, what)
            assert more, f"output ended before {text!r}: {self.finish()}"
            self.seen += more
        return self

    def send(self, text):
        os.write(self.process.stdin.fileno(), text.encode())

    def signal(self, number):
        self.process.send_signal(number)

    def descendants(self):
        return machine.descendants(self.pid)

    def finish(self, stdin=None):
        """Closes stdin after writing `stdin`, and waits for the end."""
        data = stdin.encode() if isinstance(stdin, str) else stdin
        out, err = self.process.communicate(data, timeout=PATIENCE)
        outcome = Outcome(self.process.returncode, decode(self.seen + (out or b"")), decode(err))
        assert not SANITIZER_REPORT.search(outcome.err), outcome.err
        return outcome

    def end(self):
        if self.process.poll() is None:
            for process in self.descendants():
                process.kill()
            self.process.kill()
            self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self.process.stderr):
            if stream:
                with contextlib.suppress(BrokenPipeError):
                    stream.close()


class Scripting:
    """For whatever has `sh`, which gives the result of a bash script in a sandbox."""

    def ok(self, script, *flags, **options):
        """Like `sh`, for a script every step of which must succeed."""
        result = self.sh(f"set -e\n{textwrap.dedent(script)}", *flags, **options)
        assert result.status == "completed", f"{result.message} {result.stderr}"
        return result

    def prints(self, script, *flags, **options):
        """What such a script prints, less the last line end."""
        return self.ok(script, *flags, **options).stdout.removesuffix("\n")


class Caller(Scripting):
    """
    Relative paths start at the project, and "~/" is the home. Methods that start a process take
    `env` (added to the caller's; None removes a name) and `cwd`.
    """

    def __init__(self, binary, folder, is_root):
        self.binary = binary
        self.folder = folder
        self.is_root = is_root
        self.switches = IS_ROOT and not is_root
        self.uid, self.gid = (USER, USER) if self.switches else (os.geteuid(), os.getegid())
        self.home = folder / "home"
        self.project = self.home / "project"
        self.state = self.home / ".local/state/holdfast"
        self.reports = folder / "sanitizer"
        self.cgroup = None  # a v2 folder in which its processes start
        self.usual_flags = ()  # for each sandbox that it makes
        self.cleanup = contextlib.ExitStack()
        self.mkdir(self.project)
        self.mkdir(self.reports)
        sanitizer = f"log_path={self.reports}/report:exitcode={SANITIZER_EXIT}:halt_on_error=1"
        self.env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "HF": str(binary),
            "ASAN_OPTIONS": sanitizer,
            "UBSAN_OPTIONS": f"{sanitizer}:print_stacktrace=1",
        }

    def close(self):
        self.cleanup.close()
        reports = [path.read_text(errors="replace") for path in self.reports.iterdir()]
        reports = [report for report in reports if KILLED_IN_LEAK_CHECK.sub("", report).strip()]
        for link in self.links_in_tmp():  # What it killed would be swept only by a later run.
            link.unlink(missing_ok=True)
        machine.remove_tree(self.folder)
        if reports:
            pytest.fail("\n".join(reports), pytrace=False)

    # The host's files.

    def links_in_tmp(self):
        """The short names that process isolation has made for this caller's folders."""
        found = []
        for link in Path("/tmp").glob("holdfast-*"):
            with contextlib.suppress(OSError):
                if link.readlink().is_relative_to(self.folder):
                    found.append(link)
        return found

    def path(self, name):
        name = str(name)
        return self.home / name[2:] if name == "~" or name[:2] == "~/" else self.project / name

    def own(self, path):
        if self.switches:
            os.lchown(path, self.uid, self.gid)
        return path

    def mkdir(self, name):
        path = self.path(name)
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, name, content=CANARY, mode=0o644):
        path = self.path(name)
        self.mkdir(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.own(path).chmod(mode)
        return path

    def program(self, name, script):
        return self.write(name, f"#!/bin/sh\n{script}\n", 0o755)

    def link(self, name, target):
        path = self.path(name)
        self.mkdir(path.parent)
        path.symlink_to(self.path(target) if str(target).startswith("~") else target)
        return self.own(path)

    def content(self, name):
        return self.path(name).read_text()

    def listen(self, name):
        """A Unix socket at this path that anyone may connect to."""
        path = self.path(name)
        self.mkdir(path.parent)
        listener = self.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen()
        self.own(path).chmod(0o777)
        return path

    def mount(self, name, *arguments):
        """Mounts something for the length of the test. Only the test process's namespace has it."""
        assert IS_ROOT, "mark the test with needs_root"
        place = self.mkdir(name)
        machine.mount(*arguments, place)
        self.cleanup.callback(machine.unmount, place)
        return place

    def mount_empty(self, name, kind="tmpfs"):
        return self.own(self.mount(name, "-t", kind, "-o", "mode=755", kind))

    def need_idmapped_tmpfs(self):
        if self.is_root and machine.kernel_version() < (6, 3):
            pytest.skip("needs Linux 6.3, to grant a tmpfs for root")

    def mount_stacked(self, name):
        """An overlay on an overlay, on which the kernel will stack no third."""
        parts = self.mount_empty(self.folder / "stack")
        lower = self.mkdir(parts / "bottom")
        for level, place in enumerate([parts / "middle", name]):
            upper, work = self.mkdir(parts / f"upper{level}"), self.mkdir(parts / f"work{level}")
            layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
            lower = self.mount(place, "-t", "overlay", "-o", layers, "overlay")
        return lower

    def add_to_system(self, folder, files):
        """Lays files, given as {name: (content, mode)}, over a folder such as /etc."""
        extra = self.folder / f"over{folder.replace('/', '-')}"
        for name, (content, mode) in files.items():
            (extra / name).parent.mkdir(parents=True, exist_ok=True)
            (extra / name).write_text(content)
            (extra / name).chmod(mode)
        self.mount(folder, "-t", "overlay", "-o", f"lowerdir={extra}:{folder}", "overlay")

    def put_on_path(self, *names):
        self.env["PATH"] = ":".join([*(str(self.path(name)) for name in names), self.env["PATH"]])

    # Processes on the host.

    def spawn(self, *argv, env=None, cwd=".", own_session=True, as_caller=True, **options):
        if argv[0] == self.binary and makes_sandbox(argv[1:]):
            argv = (*argv[:2], *self.usual_flags, *argv[2:])
        if as_caller and self.switches:
            argv = (*BECOME_USER, *argv)
        if as_caller and self.cgroup:
            argv = ("sh", "-c", 'echo 0 > "$0" && exec "$@"', self.cgroup / "cgroup.procs", *argv)
        variables = {**self.env, **(env or {})}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            argv,
            env={name: value for name, value in variables.items() if value is not None},
            cwd=self.path(cwd),
            start_new_session=own_session,
            **{**streams, **options},
        )
        job = Job(process)
        self.cleanup.callback(job.end)
        return job

    def shell(self, script, **options):
        """Runs bash on the host, where $HF is holdfast."""
        return self.spawn("bash", "-c", textwrap.dedent(script), **options).finish()

    def on_host(self, script, **options):
        """The output of a script on the host, every step of which must succeed."""
        outcome = self.shell(f"set -e\n{textwrap.dedent(script)}", **options)
        assert outcome.code == 0, outcome
        return outcome.out

    def python_on_host(self, code, *arguments):
        outcome = self.spawn("python3", "-Sc", code, *arguments).finish()
        assert outcome.code == 0, outcome
        return outcome.out

    def attempt_on_host(self, code):
        return self.python_on_host(as_attempt(code)).strip()

    # holdfast.

    def holdfast(self, *arguments, feed=None, **options):
        outcome = self.spawn(self.binary, *arguments, **options).finish(feed)
        assert outcome.code != SANITIZER_EXIT and outcome.code >= 0, outcome
        return outcome

    def start(self, script, *flags, **options):
        """Starts a shell script in a sandbox, with its streams passing through."""
        return self.spawn(self.binary, "run", *flags, "--", "sh", "-c", script, **options)

    def pause(self, before, after, *flags, **options):
        """
        Runs `before` in a sandbox and returns a Job that waits there. `resume` then runs `after`.
        """
        script = f"{before}\necho paused; read -r _\n{after}"
        flags = ("--result", self.folder / "result.json", *flags)
        return self.start(script, *flags, **options).expect("paused\n")

    def resume(self, job):
        code = job.finish("\n").code
        result = Result.of(Outcome(code, (self.folder / "result.json").read_text(), ""))
        result.stdout = result.stdout.replace("paused\n", "", 1)
        return result

    def run(self, *arguments, **options):
        """The result of `holdfast run --json ARGUMENTS`."""
        return Result.of(self.holdfast("run", "--json", *arguments, **options))

    def started(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.cause not in ("policy", "sandbox"), result.message
        return result

    def sh(self, script, *flags, **options):
        """The result of a bash script in a sandbox, which itself must have worked."""
        return self.started(*flags, "--", "bash", "-c", textwrap.dedent(script), **options)

    def py(self, code, *flags, **options):
        return self.started(*flags, "--", "python3", "-Sc", textwrap.dedent(code), **options)

    def sees(self, name, *flags, **options):
        """Can the command read the canary that is at this path on the host?"""
        path = self.path(name)
        assert CANARY in path.read_text(), f"{path} holds no canary"
        return CANARY in self.started(*flags, "--", "cat", path, **options).stdout

    def attempt_result(self, code, *flags, **options):
        result = self.py(as_attempt(code), *flags, **options)
        assert result.status == "completed", f"{result.message} {result.stderr}"
        return result

    def attempt(self, code, *flags, **options):
        """Runs a line of Python in a sandbox. Returns "ok" or the name of its errno."""
        return self.attempt_result(code, *flags, **options).stdout.strip()

    def refusal(self, *flags, **options):
        """What holdfast says of flags with which it must run nothing."""
        outcome = self.holdfast("run", *flags, "--", "echo", "it ran", **options)
        assert (outcome.code, outcome.out) == (NOTHING_RAN, ""), outcome
        assert outcome.err.startswith("holdfast: ") and outcome.err.count("\n") == 1, outcome
        return outcome.err


def connect_to(path):
    """The line for `attempt` that connects to a Unix socket."""
    return f"socket.socket(socket.AF_UNIX).connect({str(path)!r})"
