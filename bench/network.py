"""What the gateway costs, against a direct connection to the same nginx."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bubblewrap import bwrap_like, bwrap_showing
from harness import Site
from nginx import ADDRESS, HOST, LARGE_BYTES, serving
from timing import Case, medians, show_ratio

REQUESTS = 300
STALL_MS = 35  # A delayed acknowledgement takes 40.

PRIVATE = f"--allow-private={ADDRESS}/32"
PLAIN = [PRIVATE, f"--allow={HOST}"]
WILDCARD = [PRIVATE, f"--allow=*.{HOST.partition('.')[2]}"]
JUDGED = [PRIVATE, f"--allow={HOST}/**"]
SECRET = [PRIVATE, f"--secret=TOKEN@{HOST}"]
TOKEN = {"TOKEN": "a-token-for-the-benchmark-0123456789"}


@dataclass(frozen=True)
class Bench:
    site: Site
    project: Path
    authority: Path
    rounds: int

    def output(self, flags: list[str] | None, command: list[str]) -> list[float]:
        """The numbers that a client prints, run in a sandbox with these flags or else directly."""
        launcher = [] if flags is None else self.site.sandboxed(*flags, "--")
        environment = self.site.environment | TOKEN | {"SSL_CERT_FILE": str(self.authority)}
        with self.site.user.acting():
            printed = subprocess.check_output(
                [*launcher, *command], cwd=self.project, env=environment, stdin=subprocess.DEVNULL
            )
        return [float(word) for word in printed.split()]

    def in_turns(self, ways: list[list[str] | None], command: list[str]) -> list[list[float]]:
        samples: list[list[float]] = [[] for _ in ways]
        for _ in range(self.rounds):
            for index in random.sample(range(len(ways)), len(ways)):
                samples[index] += self.output(ways[index], command)
        return samples

    def compare(
        self, command: list[str], ways: dict[str, list[str]], target: float | None, scale: int = 1
    ) -> None:
        """The target is for the first way."""
        samples = self.in_turns([None, *ways.values()], command)
        direct, *others = (statistics.median(times) for times in samples)
        for label, ours in zip(ways, others, strict=True):
            show_ratio(f"{label} / direct", ours * scale, direct * scale, target)
            target = None


def curl(url: str, *flags: str) -> list[str]:
    return ["curl", "-fsS", "-o", os.devnull, "-w", "%{time_total}\n", *flags, url]


def python_client(scheme: str, manner: str, count: int = REQUESTS) -> list[str]:
    return ["python3", "client.py", f"{scheme}://{HOST}/small", str(count), manner]


def measure_downloads(bench: Bench) -> None:
    size = f"{LARGE_BYTES >> 20} MiB"
    bench.compare(curl(f"http://{HOST}/large"), {f"{size}, HTTP": PLAIN}, 1.5, scale=1000)
    ways = {f"{size}, HTTPS": PLAIN, "  with a request rule": JUDGED, "  with a secret": SECRET}
    bench.compare(curl(f"https://{HOST}/large"), ways, 1.5, scale=1000)


def measure_requests(bench: Bench) -> None:
    ways = {"new connection, HTTP, Python": PLAIN, "  by a wildcard rule": WILDCARD}
    bench.compare(python_client("http", "new"), ways, 2.0)
    closing = curl(f"http://{HOST}/small?[1-{REQUESTS}]", "-H", "Connection: close")
    bench.compare(closing, {"new connection, HTTP, curl": PLAIN}, 2.0, scale=1000)
    for manner, target in (("new", 2.0), ("kept", None)):
        label = f"{manner} connection, HTTPS, Python"
        ways = {label: PLAIN, "  with a request rule": JUDGED, "  with a secret": SECRET}
        bench.compare(python_client("https", manner, REQUESTS // 3), ways, target)


def count_stalls(bench: Bench) -> None:
    times = [
        elapsed
        for scheme, flags in (("http", PLAIN), ("https", PLAIN), ("https", SECRET))
        for manner in ("new", "kept", "split")
        for elapsed in bench.output(flags, python_client(scheme, manner))
    ]
    stalls = sum(elapsed >= STALL_MS for elapsed in times)
    label = f"requests of {STALL_MS} ms or more"
    print(f"  {label:<44}{stalls:9} of {len(times):,}; the slowest took {max(times):.1f} ms")


def count_lost_requests(bench: Bench, starts: int) -> None:
    """bash connects sooner after the start than any other client would."""
    script = (
        f"exec 3<>/dev/tcp/{HOST}/80 && printf 'GET /small HTTP/1.0\\r\\n\\r\\n' >&3"
        ' && read -r _ status _ <&3; echo "${status:-0}"'
    )
    lost = sum(bench.output(PLAIN, ["bash", "-c", script]) != [200] for _ in range(starts))
    print(f"  {'first requests lost':<44}{lost:9} of {starts:,} starts")


def measure_start_up(bench: Bench, starts: int) -> None:
    site = bench.site
    launchers = [
        bwrap_like(site, bench.project),
        bwrap_showing(["/usr", "/bin", "/lib", "/lib64"]),
        site.sandboxed(*PLAIN, "--"),
        site.sandboxed(*JUDGED, "--"),
    ]
    cases = [Case(bench.project, [*launcher, "true"]) for launcher in launchers]
    like, minimal, plain, judged = medians(site, cases, starts)
    show_ratio("start-up with a rule / bwrap, a like root", plain, like, target=2.0)
    show_ratio("start-up with a rule / bwrap, /usr alone", plain, minimal)
    show_ratio("start-up with a CA / bwrap, a like root", judged, like)


def measure_network(site: Site, options: argparse.Namespace) -> None:
    if os.getuid() != 0:
        print(f"  {'the gateway':<44}only root can give nginx a network of its own")
        return
    project = site.folder("clients")
    shutil.copyfile(Path(__file__).with_name("client.py"), project / "client.py")
    with serving(site.folder("nginx")) as authority:
        bench = Bench(site, project, authority, options.transfers)
        measure_start_up(bench, options.starts)
        measure_downloads(bench)
        measure_requests(bench)
        count_stalls(bench)
        count_lost_requests(bench, options.first_requests)
