"""What the tests of process isolation share. Namespaces are refused, as they are in Docker."""

import os
import shlex
from pathlib import Path

import harness
import pytest

PROGRAMS = Path(__file__).parent / "programs"
ATTEMPTS = (PROGRAMS / "attempts.py").read_text()
WRITE = "--workdir=write"

# TARGET is a file.
CHANGES_BY_PATH = [
    "os.chmod(TARGET, 0o600)",
    "os.chown(TARGET, -1, os.getgid())",
    "os.utime(TARGET)",
    "os.utime(TARGET, (1, 2))",
    "os.truncate(TARGET, 1)",
    "os.chmod('/proc/self/fd/%d' % os.open(TARGET, os.O_PATH), 0o600)",
    "os.truncate('/dev/fd/%d' % os.open(TARGET, os.O_PATH), 1)",
    "c('fchownat', os.open(TARGET, os.O_PATH), b'', -1, os.getgid(), 0x1000)",
    "head, tail = os.path.split(TARGET); os.chmod(tail, 0o600, dir_fd=os.open(head, os.O_PATH))",
]
CHANGES_BY_DESCRIPTOR = [
    "os.fchmod(reading(TARGET), 0o600)",
    "os.fchown(reading(TARGET), -1, os.getgid())",
    "os.utime(reading(TARGET), (1, 2))",
]


@pytest.fixture
def as_in_docker(caller, scratch, monkeypatch):
    """Has `caller.binary` refuse namespaces to holdfast, and ask `run` for process isolation."""
    if caller.switches:
        # RLIMIT_NPROC counts all of a user's processes, and so those of tests that run alongside.
        caller.uid = caller.gid = 48000 + os.getpid() % 10000
        become = ("/usr/bin/setpriv", f"--reuid={caller.uid}", f"--regid={caller.gid}")
        monkeypatch.setattr(harness, "BECOME_USER", (*become, "--clear-groups"))
        for path in (caller.folder, *caller.folder.rglob("*")):
            caller.own(path)
    launcher = (PROGRAMS / "without_namespaces.py").read_text()
    launcher = caller.write(caller.folder / "launcher.py", launcher)
    caller.binary = caller.program(
        caller.folder / "holdfast",
        '[ "$1" = run ] && shift && set -- run --isolation=process "$@"\n'
        f'exec /usr/bin/python3 -IS {launcher} {caller.binary} "$@"',
    )
    caller.env["HF"] = str(caller.binary)


def attempts(caller, lines, *flags):
    """Runs lines of Python in one sandbox. Maps each to "ok" or the name of its errno."""
    result = caller.started(*flags, "--", "python3", "-Sc", ATTEMPTS, *lines)
    assert result.status == "completed", f"{result.message} {result.stderr}"
    return dict(zip(lines, result.stdout.split(), strict=True))


def attempts_on_host(caller, lines):
    return dict(zip(lines, caller.python_on_host(ATTEMPTS, *lines).split(), strict=True))


def each(lines, outcome):
    return dict.fromkeys(lines, outcome)


def check(caller, expected, *flags):
    assert attempts(caller, list(expected), *flags) == expected


def aimed_at(target, lines):
    return [line.replace("TARGET", repr(target)) for line in lines]


def snapshot(folder):
    """Any change to an inode moves its ctime."""
    infos = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (i.st_mode, i.st_size, i.st_mtime_ns, i.st_ctime_ns) for path, i in infos.items()}


def python(code):
    return f"python3 -Sc {shlex.quote(code)}"


def leftovers(caller):
    return list(caller.state.glob("scratch/*"))


def sleeper(caller):
    """A process like the command's in every way, down to having no capabilities."""
    plain = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if caller.is_root else ()
    return caller.spawn(*plain, "sh", "-c", "echo up; exec sleep 100").expect("up")
