"""What the tests of diff, apply, the store and the record share."""

import json
import os
import stat
from pathlib import Path

from harness import NOTHING_RAN
from trees import snapshot

RANDOM_EDITS = (Path(__file__).parent / "programs/random_edits.py").read_text()

NEW_REPOSITORY = "git init -q -b main"
COMMIT = "git add -A; git commit -q --allow-empty -m work"

# The other bytes in them are written as the surrogates that Python makes of them.
ODD_NAMES = [
    "two words",
    " edges ",
    "-rf",
    "tab\there",
    "line\nbreak",
    'quote"',
    "back\\slash",
    "100%",
    "%41",
    "*?[a]",
    "é日本",
    "not-utf8-\udcff\udcc3",
    "clear\x1b[2J",
    "turn\u202ecod.exe",
    "csi\x9b",
    "a b/c",
    "dev/null",
    "...",
    "n" * 255,
]


def succeed(caller, *arguments, **options):
    outcome = caller.holdfast(*arguments, **options)
    assert outcome.code == 0, outcome
    return outcome


def refused(caller, *arguments, **options):
    """What holdfast says of a request that it must turn down."""
    outcome = caller.holdfast(*arguments, **options)
    assert (outcome.code, outcome.out) == (NOTHING_RAN, ""), outcome
    assert outcome.err.startswith("holdfast: "), outcome
    return outcome.err


def report(caller, command, *arguments, code=0, **options):
    outcome = caller.holdfast(command, "--json", *arguments, **options)
    assert outcome.code == code, outcome
    return json.loads(outcome.out)


def paths(entries):
    return [entry["path"] for entry in entries]


def kept_ids(caller):
    """The newest first."""
    return [entry["id"] for entry in report(caller, "ls")["kept"]]


def pending(caller, *arguments, **options):
    """{path: its entry in `diff --json`}."""
    changes = report(caller, "diff", *arguments, **options)["changes"]
    return {change["path"]: change for change in changes}


def present(caller, name):
    return os.path.lexists(caller.path(name))


def copy_project(caller, name="~/copy"):
    caller.on_host(f"cp -a . {caller.path(name)}")
    return caller.path(name)


def after_direct_run(caller, script):
    """What the script would make of the project with no sandbox."""
    copy = copy_project(caller, "~/direct")
    caller.on_host(script, cwd=copy)
    return snapshot(copy)


def run_random_edits(caller, seed, *flags):
    """Makes a random project, and edits it in a sandbox. Returns what a direct run makes of it."""
    direct = caller.path("~/direct")
    caller.python_on_host(RANDOM_EDITS, "prepare", str(seed), direct)
    result = caller.started(*flags, "--", "python3", "-Sc", RANDOM_EDITS, "edit", str(seed))
    assert result.status == "completed", result.stderr
    assert result.changes, "this seed changes nothing"
    return snapshot(direct)


def as_git_sees(entries):
    """A snapshot without folders, and with no more of a mode than the owner's x."""
    return {
        path: (stat.S_IFMT(mode), bool(mode & stat.S_IXUSR), content)
        for path, (mode, content) in entries.items()
        if not stat.S_ISDIR(mode)
    }


def use_git(caller):
    caller.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n")


def assert_harmless(text):
    """Nothing in it can drive a terminal."""
    turning = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    found = {c for c in text if c < " " or "\x7f" <= c <= "\x9f" or c in turning}
    assert found <= {"\n", "\t"}, text


def start_tampered(caller, call, fault, *arguments):
    """Starts holdfast with one of strace's faults, such as "signal=KILL:when=3", in a call."""
    # The leak checker needs ptrace for itself.
    env = {"ASAN_OPTIONS": caller.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
    strace = ("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:{fault}")
    return caller.spawn(*strace, caller.binary, *arguments, env=env)


def tampered(caller, call, fault, *arguments):
    return start_tampered(caller, call, fault, *arguments).finish()


def small_disk(caller, name, size):
    return caller.own(caller.mount(name, "-t", "tmpfs", "-o", f"mode=755,size={size}", "tmpfs"))


def fill(disk):
    """Takes all the room that is left. Returns the file to delete to get it back."""
    room = os.statvfs(disk)
    assert room.f_blocks * room.f_frsize <= 64 << 20, "this is no small disk"
    (disk / "ballast").write_bytes(bytes(room.f_bavail * room.f_frsize))
    return disk / "ballast"
