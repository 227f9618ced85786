"""
What each way to a v2 cgroup costs an ordinary user at start-up. The ways take turns.

    scripts/guest -- python3 tests/guest/start_up.py
"""

import json
import random
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

import cgroups
from harness import USER, Caller

ROUNDS = 15
WAYS = {
    "delegated parent": cgroups.delegate_subtree,
    "alone in a delegated cgroup": cgroups.delegate,
    "scope, from a terminal": cgroups.open_terminal,
    "scope, from a login": cgroups.log_in,
}
# The shell that has joined the cgroup says when it is about to become holdfast.
SCRIPT = "echo ready >&2; read -r _; exec $HF run --json true"


def time_run(caller):
    job = caller.spawn("sh", "-c", SCRIPT)
    job.process.stderr.readline()
    time.sleep(0.2)  # The kernel makes a move that closely follows another far cheaper.
    started = time.perf_counter()
    outcome = job.finish("\n")
    elapsed = time.perf_counter() - started
    if json.loads(outcome.out)["enforced"]["memory"] != "cgroup":
        sys.exit(f"no cgroup from {caller.cgroup} after {elapsed:.1f} s. Is the machine busy?")
    return elapsed * 1000


def main():
    assert cgroups.IN_GUEST, "this is for scripts/guest"
    cgroups.start_systemd(USER)
    binary = Path("/var/tmp/holdfast")
    binary.write_bytes(Path("build/holdfast").read_bytes())
    binary.chmod(0o755)
    callers = {way: Caller(binary, Path(f"/var/tmp/{n}"), False) for n, way in enumerate(WAYS)}
    times = {way: [] for way in WAYS}
    for way, caller in callers.items():
        WAYS[way](caller)
    for _ in range(ROUNDS):
        for way in random.sample(list(WAYS), len(WAYS)):
            times[way].append(time_run(callers[way]))
    medians = {way: statistics.median(taken) for way, taken in times.items()}
    for way, median in medians.items():
        print(f"{way:30}{median:6.0f} ms{median / medians['delegated parent']:6.2f}x")


if __name__ == "__main__":
    main()
