"""The peer for start-up."""

import os
from pathlib import Path

from harness import Site

# What src/view/system.c and src/view/own.c put in a sandbox.
SYSTEM_FOLDERS = ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/sbin", "/usr"]
SYSTEM_DATA = [
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
    "/var/cache/fontconfig",
    "/var/lib/alternatives",
    "/var/lib/ca-certificates",
    "/var/lib/ghc",
    "/var/lib/texmf",
]
PRIVATE_FOLDERS = ["/dev/shm", "/tmp", "/var/tmp", "/output", "/workspace"]
OWN_FILES = ["group", "hostname", "hosts", "nsswitch.conf", "passwd", "resolv.conf"]


def bwrap_showing(paths: list[str]) -> list[str]:
    command = ["bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
    for path in filter(os.path.exists, paths):
        is_link = os.path.islink(path)
        command += ["--symlink", os.readlink(path), path] if is_link else ["--ro-bind", path, path]
    return command


def bwrap_like(site: Site, project: Path) -> list[str]:
    """The sandbox's folders and devices, but no overlay, limit, Landlock or filter."""
    command = bwrap_showing(SYSTEM_FOLDERS + SYSTEM_DATA)
    for path in [*PRIVATE_FOLDERS, site.environment["HOME"]]:
        command += ["--tmpfs", path]
    for path in (f"/etc/{name}" for name in OWN_FILES):
        if os.path.isfile(path) and not os.path.islink(path):
            command += ["--ro-bind", path, path]
    return [*command, "--dir", "/input", "--bind", str(project), str(project)]
