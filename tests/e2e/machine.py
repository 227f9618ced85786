"""The test process's dealings with the kernel: namespaces, mounts, cgroups and processes."""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import select
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

IS_ROOT = os.geteuid() == 0

# How long any wait may last. It is reached only when a test is failing anyway.
PATIENCE = 60

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
V1_CONTROLLERS = ("memory", "pids", "cpu", "cpuacct")


def wait_until(condition, what):
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def isolate():
    """Gives this process mounts of its own and a network with nothing but loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    mount("--make-rprivate", "/")
    with socket.socket(socket.AF_UNIX) as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", 1))


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def unmount(place):
    subprocess.run(["umount", "--no-mtab", "--lazy", place], check=True)


def kernel_version():
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def tmpfs_has_user_attributes():
    with open(os.memfd_create("probe"), "rb") as probe:
        try:
            os.setxattr(probe.fileno(), "user.probe", b"")
        except OSError:
            return False
    return True


def remove_tree(path):
    """Unlike shutil.rmtree, copes with any depth and with folders that are closed."""
    if not IS_ROOT:
        subprocess.run(["chmod", "-R", "u+rwx", path], check=False)
    subprocess.run(["rm", "-rf", "--one-file-system", path], check=True)


def own_v1_cgroups():
    """This process's folder for each v1 controller that holdfast uses, or {} if one is missing."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in set(names.split(",")) & set(V1_CONTROLLERS):
            folder = Path(f"/sys/fs/cgroup/{name}{path}").resolve()
            if os.access(folder / "tasks", os.W_OK):
                found[name] = folder
    return found if len(found) == len(V1_CONTROLLERS) else {}


class Process:
    """A process of the host, held by a pidfd so that its number cannot be mistaken."""

    def __init__(self, pid):
        self.pid = pid
        self.handle = os.fdopen(os.pidfd_open(pid), "rb", buffering=0)

    def __del__(self):
        if hasattr(self, "handle"):
            self.handle.close()

    def read(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_bytes().decode(errors="replace")

    def status(self):
        lines = (line.partition(":") for line in self.read("status").splitlines())
        return {name: value.strip() for name, _, value in lines}

    def is_stopped(self):
        return self.status()["State"].startswith("T")

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.handle.fileno(), signal.SIGKILL)

    def has_ended(self):
        return bool(select.select([self.handle], [], [], 0)[0])


def descendants(ancestor):
    """The living processes below `ancestor`, parents first."""
    children = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            after_name = Path(f"/proc/{entry}/stat").read_bytes().rpartition(b")")[2]
            state, parent = after_name.split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(entry))
    pids = list(children.get(ancestor, []))
    found = []
    for pid in pids:
        pids.extend(children.get(pid, []))
        try:
            found.append(Process(pid))
        except OSError as error:  # Older kernels say EINVAL of one that is being reaped.
            if error.errno not in (errno.ESRCH, errno.EINVAL):
                raise
    return found
