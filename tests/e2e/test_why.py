"""`holdfast why`, and that it agrees with what happens in a run."""

import json
import os
import random
import shlex
import shutil

import pytest
from harness import CANARY, NOTHING_RAN, needs_root, user_only
from network import PRIVATE, allow
from wire import head, reply

PROCESS = "--isolation=process"
OUTSIDE = "it is outside the sandbox"
HIDDEN = "it is hidden from the sandbox"
# Set HOLDFAST_TEST_SEEDS to search for disagreements.
SEEDS = range(int(os.environ.get("HOLDFAST_TEST_SEEDS", "2")))

# Tries each VERB PATH, and leaves the files as they were.
PROBE = """
import errno, os, sys

def read(path):
    if os.path.isdir(path):
        os.listdir(path)
    elif not open(path, "rb").read(1):
        return "empty"

def write(path):
    if os.path.isdir(path):
        path += "/probe"
    try:
        return os.close(os.open(path, os.O_WRONLY))
    except FileNotFoundError:
        pass
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT))
        os.unlink(os.path.realpath(path))
    except (FileNotFoundError, IsADirectoryError):
        if ".." in path.split("/"):
            raise
        first = os.path.realpath(path)
        while not os.path.exists(os.path.dirname(first)):
            first = os.path.dirname(first)
        os.mkdir(first)
        os.rmdir(first)
        return "after-mkdir"

def start(path):
    if os.waitpid(os.posix_spawnp(path, [path], os.environ), 0)[1]:
        raise OSError(errno.ENOEXEC, "it failed")

for verb, path in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        print({"read": read, "write": write, "exec": start}[verb](path) or "ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def why(caller, verb, target, *flags):
    outcome = caller.holdfast("why", "--json", *flags, verb, target)
    assert outcome.code in (0, 1), outcome
    answer = json.loads(outcome.out)
    assert answer["allowed"] is (outcome.code == 0)
    return answer


def really(caller, questions, *flags):
    """For each (verb, path): "ok", or the name of the errno that a run gets."""
    words = [word for question in questions for word in question]
    result = caller.run(*flags, "--", "python3", "-ISc", PROBE, *words)
    assert result.status == "completed", f"{shlex.join(flags)}: {result.message} {result.stderr}"
    return result.stdout.split()


def agrees(verb, answer, outcome):
    if verb == "read" and answer["allowed"] and "does not exist" in answer["reason"]:
        return outcome == "ENOENT"
    if outcome == "after-mkdir":  # The sandbox's own folder can take the name of one kept out.
        return answer["allowed"] or answer["reason"] in (OUTSIDE, HIDDEN)
    return answer["allowed"] == (outcome == "ok")


class World:
    """A random tree in and around the home, with policies and questions for it."""

    def __init__(self, caller, seed):
        self.caller = caller
        self.random = random.Random(seed)
        tops = [".", "~/data", "~/out", caller.folder / "far"]
        self.folders = [caller.mkdir(name) for name in tops]
        self.files, self.links, self.moved = [caller.write(".env")], [], []
        pick = self.random.choice
        for n in range(6):
            self.folders.append(caller.mkdir(pick(self.folders) / f"d{n}"))
        for n in range(12):
            self.files.append(self.make_file(pick(self.folders) / f"f{n}"))
        for n in range(6):
            place = pick(self.folders) / f"l{n}"
            target = pick(
                [*self.folders, *self.files, *self.links, place, pick(self.folders) / "no"]
            )
            self.links.append(
                caller.link(place, pick([target, os.path.relpath(target, place.parent)]))
            )
        for folder in self.random.sample(self.folders[len(tops) :], 2):
            folder.chmod(pick([0o755, 0o700, 0o555, 0o311, 0o600]))

    def make_file(self, path):
        mode = self.random.choice(
            [0o644, 0o644, 0o755, 0o755, 0o755, 0o444, 0o555, 0o200, 0o111, 0]
        )
        # Only the kernel can tell that a file which cannot be read is a script.
        if mode != 0o111 and self.random.random() < 0.5:
            return self.caller.write(path, "#!/bin/true\n", mode)
        with open(shutil.which("true"), "rb") as program:
            return self.caller.write(path, program.read(), mode)

    def policy(self, isolation):
        pick, some = self.random.choice, self.random.randrange
        mode = pick(["review", "discard", "write", "read", "none"])
        flags = [f"--isolation={isolation}", f"--workdir={mode}"]
        self.moved = []
        for n, path in enumerate(self.random.sample(self.folders[1:] * 2 + self.files, some(5))):
            inside = f"/mnt/m{n}" if isolation == "container" and some(3) == 0 else None
            flags.append(f"--{pick(['read', 'write'])}={path}" + (f":{inside}" if inside else ""))
            self.moved += [(str(path), inside)] if inside else []
        for path in self.random.sample(self.folders[4:] + self.files, some(3)):
            flags.append(f"--hide={pick([path, path.name])}")
        if some(2):
            listed = self.random.sample([*self.folders, *self.files, *self.links, *["true"] * 9], 4)
            flags += [f"--command={entry}" for entry in ("python3", *listed)]
        return flags

    def path(self):
        pick, some = self.random.choice, self.random.randrange
        path = str(pick(self.folders + self.files * 2 + self.links))
        if some(4) == 0:
            path = str(pick(self.folders + self.links))
            path += pick(["/new", "/new/deeper", "/..", "/.", "/", f"/../{pick(self.files).name}"])
        for host, inside in self.moved:
            if f"{path}/".startswith(f"{host}/") and some(3):
                return inside + path[len(host) :]
        project = f"{self.caller.project}/"
        return path.replace(project, "./") if some(2) else path

    def questions(self, count):
        return [(self.random.choice(["read", "write", "exec"]), self.path()) for _ in range(count)]

    def usable_policy(self, isolation):
        """Some are refused as a whole, which `why` must then do too."""
        while True:
            flags = self.policy(isolation)
            result = self.caller.run(*flags, "--", "python3", "-ISc", "")
            asked = self.caller.holdfast("why", *flags, "read", "/usr")
            assert (asked.code == NOTHING_RAN) == (result.code == NOTHING_RAN), (
                f"{shlex.join(flags)}: {result.message}"
            )
            if result.code != NOTHING_RAN:
                return flags


@pytest.mark.parametrize("isolation", ["container", "process"])
@pytest.mark.parametrize("seed", SEEDS)
def test_why_agrees_with_a_run(caller, seed, isolation):
    world = World(caller, f"{seed} {isolation} {caller.is_root}")
    flags = world.usable_policy(isolation)
    questions = world.questions(24)
    answers = [why(caller, *question, *flags) for question in questions]
    outcomes = really(caller, questions, *flags)
    wrong = [
        f"{verb} {path} -> {os.path.realpath(caller.path(path))}: {outcome}, but {answer}"
        for (verb, path), answer, outcome in zip(questions, answers, outcomes, strict=True)
        if not agrees(verb, answer, outcome)
    ]
    assert not wrong, "\n".join([shlex.join(flags), *wrong])
    fixable = [pair for pair in zip(questions, answers, strict=True) if pair[1]["fix"]]
    for question, answer in fixable[:3]:
        check_fix(caller, question, answer, flags)


def check_fix(caller, question, answer, flags):
    """A fix removes its obstacle, though there may be another behind it."""
    flags = [*flags, *shlex.split(answer["fix"])]
    outcome = caller.holdfast("why", "--json", *flags, *question)
    if outcome.code == NOTHING_RAN and PROCESS in flags:  # It cannot keep to every policy.
        return
    story = f"{shlex.join(flags)} {question}: {answer}, then {outcome.out}{outcome.err}"
    assert outcome.code != NOTHING_RAN, story
    after = json.loads(outcome.out)
    assert after["fix"] != answer["fix"], story
    assert agrees(question[0], after, *really(caller, [question], *flags)), story


@user_only
@pytest.mark.parametrize(
    ("verb", "target", "flags", "rule", "fix"),
    [
        ("read", "../data/a b", [], "no grant", "--read '~/data/a b'"),
        ("read", "link", [], "no grant", "--read '~/data/a b'"),
        ("read", ".env", [], "the current folder's .env files", "--read ~/project/.env"),
        ("read", "job", ["--hide=job"], "filesystem.hide", "--read ~/project/job"),
        ("write", "../data/new", [], "no grant", "--write ~/data"),
        ("write", "link", ["--read=~/data"], "filesystem.read: ~/data", "--write '~/data/a b'"),
        ("write", "new", ["--workdir=read"], "filesystem.workdir: read", "--write ~/project"),
        ("write", "/mnt/new", ["--read=~/data:/mnt"], "filesystem.read", "--write ~/data:/mnt"),
        ("write", ".envrc", ["--workdir=write"], "the guard", "--write ~/project/.envrc"),
        ("exec", "true", ["--command=python3"], "commands.allow", "--command true"),
        ("exec", "./job", ["--command=python3", "--command=./job"], "commands", "--command true"),
        ("exec", "../tool", [], "no grant", "--read ~/tool"),
    ],
)
def test_a_refusal_has_its_rule_and_a_fix_that_works(caller, verb, target, flags, rule, fix):
    caller.write("~/data/a b"), caller.write(".env"), caller.write(".envrc")
    caller.link("link", "../data/a b"), caller.program("~/tool", "")
    caller.write("job", "#!/bin/true\n", 0o755)
    answer = why(caller, verb, target, *flags)
    assert not answer["allowed"] and answer["rule"].startswith(rule.replace("~", str(caller.home)))
    assert answer["fix"] == fix.replace("~", str(caller.home))
    assert really(caller, [(verb, target)], *flags) != ["ok"]
    flags = [*flags, *shlex.split(answer["fix"])]
    assert why(caller, verb, target, *flags)["allowed"]
    assert really(caller, [(verb, target)], *flags) == ["ok"]


@user_only
def test_no_fix_is_given_that_would_not_work(caller):
    caller.mkdir("~/out"), caller.mkdir("~/data"), caller.link("~/out/link", "~/data")
    assert why(caller, "read", "~/out/link")["fix"]
    assert why(caller, "read", "~/out/link", "--write=~/out:/elsewhere")["fix"] is None
    caller.link("private/link", "/usr/bin/env")
    assert why(caller, "read", "private/link", "--hide=private")["fix"] is None
    far = caller.mkdir(caller.folder / "far")
    assert why(caller, "write", far / "new")["fix"]
    assert why(caller, "write", far / "new", f"--read=~/data:{far}/data")["fix"] is None


@user_only
def test_the_answer_as_text_and_as_json(caller):
    path = caller.write("~/data")
    text = f"refused: {path}\nreason:  {OUTSIDE}\nrule:    no grant\nfix:     --read {path}\n"
    outcome = caller.holdfast("why", "read", "~/data")
    assert (outcome.code, outcome.out, outcome.err) == (1, text, "")
    assert why(caller, "read", path, "--read", path) == {
        "allowed": True,
        "target": str(path),
        "reason": "it can be read",
        "rule": f"filesystem.read: {path}",
        "fix": None,
    }


@user_only
def test_dots_after_a_link_start_from_its_target(caller):
    caller.mkdir("a/b"), caller.link("link", "a/b"), caller.write("a/file")
    assert why(caller, "read", "link/../file")["target"] == str(caller.path("a/file"))


@user_only
@pytest.mark.parametrize("isolation", ["--isolation=container", PROCESS])
def test_no_flag_helps_with_a_bad_path(caller, isolation):
    caller.link("loop", "loop"), caller.write("file"), caller.write("closed", mode=0)
    caller.write("own", "#!./own\n", 0o755), caller.write("orphan", "#!/usr/bin/none\n", 0o755)
    paths = ["loop", "file/x", "missing/../file", "closed", "x" * 300]
    questions = [(verb, path) for verb in ("read", "write") for path in paths]
    questions += [("exec", "./file"), ("exec", "./"), ("exec", "no-such-program")]
    questions += [("exec", "./own"), ("exec", "./orphan"), ("write", "missing/..")]
    flags = [isolation, "--workdir=write"]
    assert "ok" not in really(caller, questions, *flags)
    for question in questions:
        answer = why(caller, *question, *flags)
        assert (answer["allowed"], answer["fix"]) == (False, None), question


@pytest.mark.parametrize("isolation", ["--isolation=container", PROCESS])
def test_it_agrees_about_the_system_and_the_sandboxs_own_files(caller, isolation):
    paths = ["/etc/passwd", "/etc/shadow", "/usr/bin/env", "/usr", "/tmp", "/var/tmp", "/"]
    paths += ["/proc/version", "/proc/cpuinfo", "/proc/sys/kernel/osrelease", "/output", "."]
    questions = [(verb, path) for verb in ("read", "write") for path in paths]
    questions += [("read", "/dev/zero"), ("write", "/dev/null"), ("write", "new")]
    flags = [isolation, "--workdir=none"]
    for question, outcome in zip(questions, really(caller, questions, *flags), strict=True):
        answer = why(caller, *question, *flags)
        assert agrees(question[0], answer, outcome), (question, answer, outcome)


@user_only
def test_hostile_names_are_escaped_and_quoted(caller):
    path = caller.write("~/a\x1b[2J\nfix: $(b) 'c'")
    outcome = caller.holdfast("why", "read", path)
    assert "\x1b" not in outcome.out and outcome.out.count("\n") == 4
    fix = why(caller, "read", path)["fix"]
    assert caller.on_host(f'"$HF" run {fix} -- sh -c "cat ~/a*"') == CANARY
    assert not why(caller, "read", caller.write("~/\udcff"))["allowed"]


@user_only
def test_bad_questions_are_refused(caller):
    questions = [
        [],
        ["read"],
        ["open", "x"],
        ["read", ""],
        ["read", "x" * 5000],
        ["read", "a", "b"],
    ]
    questions += [["connect", to] for to in ("", "a.test:0", "a.test:x", "FETCH a.test", "[::1")]
    for question in questions:
        outcome = caller.holdfast("why", *question)
        assert (outcome.code, outcome.out) == (NOTHING_RAN, ""), question
        assert outcome.err.startswith("holdfast: ")


@user_only
def test_it_runs_nothing_and_changes_nothing(caller):
    caller.program("job", "touch ran")
    assert why(caller, "exec", "./job", "--workdir=write")["allowed"]
    assert why(caller, "write", "new", "--workdir=write")["allowed"]
    assert os.listdir(caller.project) == ["job"]


@needs_root
@user_only
@pytest.mark.parametrize(
    ("target", "flags", "allowed"),
    [
        ("a.test", [], False),
        ("a.test", allow("a.test"), True),
        ("a.test:8080", allow("a.test"), False),
        ("https://a.test/x?y", allow("GET a.test/x"), True),
        ("POST a.test/x", allow("GET a.test/x"), False),
        ("a.test", ["--network=public", "--deny=*.test"], False),
        ("8.8.8.8", ["--network=public"], True),
        ("10.1.2.3", ["--network=public"], False),
        ("localhost:5432", ["--network=public"], False),
        ("localhost:5432", allow("localhost:5432"), True),
        ("169.254.169.254:80", ["--network=public"], False),
        ("[::ffff:169.254.169.254]:80", ["--network=public"], False),
    ],
)
def test_destinations_are_judged_by_rule_and_class(caller, target, flags, allowed):
    answer = why(caller, "connect", target, *flags)
    assert answer["allowed"] is allowed and answer["rule"].startswith("network.")
    if allowed or "169.254" in target or "--deny=*.test" in flags:
        assert answer["fix"] is None
    else:
        assert why(caller, "connect", target, *flags, *shlex.split(answer["fix"]))["allowed"]


@needs_root
@user_only
def test_it_sends_nothing(caller, net):
    server = net.listen(443)
    assert why(caller, "connect", "api.test", PRIVATE, *allow("api.test"))["allowed"]
    assert not server.was_called() and not net.names.asked


@needs_root
@user_only
@pytest.mark.parametrize("seed", SEEDS)
def test_why_connect_agrees_with_the_gateway(caller, net, seed):
    pick = random.Random(seed).choice
    names, ports, paths = ["api.test", "a.api.test", "web.test"], [80, 8080], ["/", "/a", "/a/b"]

    def rule():
        host = pick([*names, "*.api.test"]) + pick(["", ":80", ":8080"])
        return pick(["", "", "GET ", "POST "]) + host + pick(["", "", "/a", "/a/**"])

    flags = [*allow(*(rule() for _ in range(5))), f"--deny={rule()}"]
    servers = {port: net.listen(port) for port in ports}
    inside = net.sandbox(*flags)
    for name, port in ((name, port) for name in names for port in ports):
        if not why(caller, "connect", f"{name}:{port}", PRIVATE, *flags)["allowed"]:
            assert inside.is_refused(name, port), (flags, name, port)
            continue
        for method, path in ((pick(["GET", "POST"]), path) for path in paths):
            answer = why(caller, "connect", f"{method} {name}:{port}{path}", PRIVATE, *flags)
            client = inside.connect(name, port)
            client.send(head(f"{method} {path} HTTP/1.1", f"Host: {name}:{port}"))
            if answer["allowed"]:
                server = servers[port].accept()
                while not server.socket.recv(1):  # made for a request that was then refused
                    server = servers[port].accept()
                server.send(reply())
            assert client.head().status == (200 if answer["allowed"] else 403), (flags, answer)
            client.close()
