"""What a step in a named sandbox costs, and a fork."""

import argparse
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bubblewrap import bwrap_like, bwrap_showing
from harness import Site
from timing import Case, medians, show_ratio

PYTHON = "/usr/bin/python3"  # not a version manager's shim, which would flatter us
LARGE_FILES = 50_000
LARGE_MIB = 512
FILL = """
import os, sys
files, mebibytes = map(int, sys.argv[1:])
for top in (".", os.environ["HOME"]):
    for number in range(files // 2):
        os.makedirs(f"{top}/many/{number // 100}", exist_ok=True)
        open(f"{top}/many/{number // 100}/{number}", "w").write("x")
    open(f"{top}/large", "wb").write(os.urandom(1 << 19) * mebibytes)
"""


def call(site: Site, folder: Path, *arguments: str) -> None:
    command = [site.holdfast, *arguments]
    subprocess.run(command, cwd=folder, env=site.environment, check=True, capture_output=True)


@contextmanager
def sandbox(site: Site, folder: Path, name: str, *flags: str) -> Iterator[None]:
    with site.user.acting():
        call(site, folder, "create", name, *flags)
    try:
        yield
    finally:
        with site.user.acting():
            call(site, folder, "rm", name)


def measure_steps(site: Site, rounds: int) -> None:
    project = site.folder("empty")
    with sandbox(site, project, "steps"):
        commands = [
            [site.holdfast, "exec", "steps", "--", "true"],
            [*bwrap_like(site, project), "true"],
            [*bwrap_showing(["/usr", "/bin", "/lib", "/lib64"]), "true"],
            [site.holdfast, "eval", "--in", "steps", "1+1"],
            [site.holdfast, "eval", "1+1"],
            [PYTHON, "-c", "1+1"],
        ]
        times = medians(site, [Case(project, command) for command in commands], rounds)
    step, like, minimal, cell, fresh, python = times
    show_ratio("exec / bwrap with a like root", step, like, target=0.6)
    show_ratio("exec / bwrap with /usr, /proc and /dev", step, minimal, target=0.6)
    show_ratio("eval --in / python3 -c", cell, python, target=0.25)
    show_ratio("eval in a fresh sandbox / python3 -c", fresh, python)


def save_snapshot(site: Site, project: Path, name: str, files: int, mebibytes: int) -> None:
    with site.user.acting():
        call(site, project, "exec", name, PYTHON, "-c", FILL, str(files), str(mebibytes))
        call(site, project, "snapshot", "save", name, name)


def measure_forks(site: Site, rounds: int) -> None:
    project = site.folder("empty")
    flags = ("--storage=4G", "--workdir=discard")
    with sandbox(site, project, "small", *flags), sandbox(site, project, "large", *flags):
        save_snapshot(site, project, "small", 2, 0)
        save_snapshot(site, project, "large", LARGE_FILES, LARGE_MIB)
        os.sync()
        remove = partial(call, site, project, "rm", "copy")
        commands = [["fork", name, "copy"] for name in ("large", "small")]
        commands += [["create", "copy", "--from", name, *flags] for name in ("large", "small")]
        cases = [Case(project, [site.holdfast, *command], remove) for command in commands]
        times = medians(site, cases, rounds)
    size = f"{LARGE_FILES:,} files, {LARGE_MIB} MiB / 4 files"
    show_ratio(f"fork, {size}", times[0], times[1])
    show_ratio("create --from, the same", times[2], times[3])
    with site.user.acting():
        for name in ("small", "large"):
            call(site, project, "snapshot", "rm", name)


def measure_named(site: Site, options: argparse.Namespace) -> None:
    measure_steps(site, options.starts)
    measure_forks(site, max(options.starts // 6, 1))
