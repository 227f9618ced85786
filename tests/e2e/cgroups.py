"""cgroup v2 and systemd, as the guest of scripts/guest has them. Nothing here is for the host."""

import contextlib
import functools
import itertools
import os
import subprocess
from pathlib import Path

import machine
import pytest
from machine import PATIENCE, wait_until

IN_GUEST = os.environ.get("HOLDFAST_TEST_GUEST") == "1"
TOP = Path("/sys/fs/cgroup")
# Delegated to root, with the tests themselves in a child of it.
SERVICE = TOP / "system.slice/command.service"
CONTROLLERS = "+memory +pids +cpu"
NUMBERS = itertools.count()

guest_only = pytest.mark.skipif(not IN_GUEST, reason="runs in `scripts/test guest`")
needs_cgroups = pytest.mark.skipif(
    not IN_GUEST and not machine.own_v1_cgroups(), reason="needs cgroups that it may write to"
)

LIMITED = ("memory", "processes", "cpu")
IN_CGROUP = ["cgroup"] * 3
WITHOUT = ["sampled", "rlimit", "affinity"]


def means(result):
    assert result.status == "completed", result.message
    return [result.enforced[name] for name in LIMITED]


def sandbox_folder(job):
    return folder_of(job.descendants()[-1].pid)


def new_name():
    return f"t{os.getpid()}n{next(NUMBERS)}"


def folder_of(pid):
    return TOP / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def children(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


def remove(folder):
    (folder / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "an empty cgroup")
    for path, _, _ in os.walk(folder, topdown=False):
        os.rmdir(path)


def hand_over(caller, folder):
    """Makes a cgroup, and delegates it as the kernel's documentation says."""
    folder.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        caller.own(folder / name)
    return folder


def delegate(caller, parent=SERVICE):
    """A new cgroup of the caller's, in which its processes start from now on."""
    caller.cgroup = hand_over(caller, parent / new_name())
    caller.cleanup.callback(remove, caller.cgroup)
    return caller.cgroup


def delegate_subtree(caller, parent=SERVICE):
    """The same, but they start in its child "main", beside another process."""
    folder = delegate(caller, parent)
    caller.cgroup = hand_over(caller, folder / "main")
    caller.spawn("sh", "-c", "echo up; exec cat").expect("up")
    return folder


def systemctl(*arguments):
    subprocess.run(["systemctl", *arguments], check=True, timeout=PATIENCE)


def start_systemd(uid):
    """The system's bus, and this user's systemd and bus."""
    systemctl("start", "dbus.service", f"user@{uid}.service")
    # The first call starts the user's bus, which under emulation takes longer than holdfast waits.
    ping = ["busctl", "--user", "--quiet", "call", "org.freedesktop.systemd1", "/"]
    ping += ["org.freedesktop.DBus.Peer", "Ping"]
    subprocess.run(ping, user=uid, group=uid, env=user_bus(uid), check=True, timeout=PATIENCE)


def user_bus(uid):
    return {"XDG_RUNTIME_DIR": f"/run/user/{uid}"}


def as_root(caller):
    return functools.partial(caller.spawn, as_caller=False)


def hold_unit(caller, start, *options):
    """Has the caller's processes start in a new unit, which holds another process already."""
    job = start("systemd-run", "--quiet", *options, "sh", "-c", "echo up; exec cat").expect("up")
    caller.cgroup = folder_of(job.pid)
    return caller.cgroup


def log_in(caller, *options):
    """Makes the scope that logind would."""
    caller.env.update(user_bus(caller.uid))
    names = (f"--slice=user-{caller.uid}.slice", f"--unit=session-{new_name()}.scope")
    return hold_unit(caller, as_root(caller), "--scope", *names, *options)


def open_terminal(caller, *options):
    """Makes the scope that a desktop's terminal would, with the user's systemd."""
    log_in(caller)
    return hold_unit(caller, caller.spawn, "--user", "--scope", *options)


def holdfast_scopes():
    with contextlib.suppress(FileNotFoundError):  # One went in the middle of the search.
        return list(TOP.glob("user.slice/**/holdfast-*.scope"))
    return holdfast_scopes()
