"""
End-to-end tests: the built program, called as people call it.

    /usr/bin/python3 -m pytest tests/e2e

$HOLDFAST names the program, build/holdfast by default. Under root, the tests run in mount and
network namespaces of their own, each once as root and once as an ordinary user. Under any other
account they run as that account, and those that need root are skipped. With
$HOLDFAST_TEST_ONE_ACCOUNT, each test runs as just one of the two: 0 chooses by its name, and 1
chooses the other. $HOLDFAST_TEST_PART, such as 0/2 or 1/2, takes a part of them.
"""

import itertools
import os
import shutil
import signal
import tempfile
import zlib
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "without_namespaces",
    "doc_examples",
    "doc_scenes",
    "evaluating",
    "harness",
    "inside",
    "named",
    "network",
    "replicas",
    "serving",
    "terminal",
    "trees",
    "wire",
)

import cgroups  # noqa: E402
import machine  # noqa: E402
from certificates import Certificates  # noqa: E402
from harness import Caller, programs_beside  # noqa: E402
from markers import MARKERS, pytest_configure  # noqa: E402, F401
from named import box, create  # noqa: E402, F401
from network import Network  # noqa: E402
from package_registry import registry  # noqa: E402, F401
from postgres import cluster, db  # noqa: E402, F401
from serving import serve, server  # noqa: E402, F401
from tiers import kernel, tier, vm  # noqa: E402, F401
from without_namespaces import as_in_docker  # noqa: E402, F401

NUMBERS = itertools.count()


def pytest_generate_tests(metafunc):
    if "caller" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    if marked("root_only"):
        accounts = ["root"]
    elif marked("user_only") or not machine.IS_ROOT:
        accounts = ["user"]
    else:
        accounts = ["root", "user"]
    # Which cgroup an account gets is what the guest is for.
    is_about_cgroups = marked("delegated_too") or "cgroup" in metafunc.module.__name__
    choice = os.environ.get("HOLDFAST_TEST_ONE_ACCOUNT")
    if choice and not (cgroups.IN_GUEST and is_about_cgroups):
        number = zlib.crc32(metafunc.definition.name.encode()) + int(choice)
        accounts = [accounts[number % len(accounts)]]
    if marked("delegated_too") and cgroups.IN_GUEST and len(accounts) > 1:
        accounts.append("delegated")
    metafunc.parametrize("caller", accounts, indirect=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    index, count = map(int, os.environ.get("HOLDFAST_TEST_PART", "0/1").split("/"))
    items[:] = items[index::count]


def pytest_runtest_setup(item):
    for name in ("root_only", "needs_root"):
        if item.get_closest_marker(name) and not machine.IS_ROOT:
            pytest.skip(f"needs root: {MARKERS[name]}")


@pytest.fixture(scope="session")
def scratch():
    """A folder on disk that every account can enter, with the program in it."""
    built = Path(os.environ.get("HOLDFAST") or Path(__file__).parents[2] / "build/holdfast")
    if not built.is_file():
        pytest.exit(f"{built} does not exist. Run scripts/build, or set HOLDFAST.", 2)
    # Processes that the tests start must not inherit what nohup or a shell's & has turned off.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="hf-", dir="/var/tmp")).resolve()
    try:
        folder.chmod(0o755)
        for program in [*programs_beside(built), *built.parent.glob("holdfast-kernel")]:
            copy = folder / ("holdfast" if program == built else program.name)
            shutil.copyfile(program, copy)
            copy.chmod(0o755)
        if machine.IS_ROOT:
            machine.isolate()
        yield folder
    finally:
        machine.remove_tree(folder)


@pytest.fixture(scope="session")
def homes(scratch):
    """
    Where callers live. Root can have a tmpfs, which makes the suite far quicker, and can have it
    outside /var/tmp, as real homes are. Old kernels lack what a project needs of a tmpfs.
    """
    if not machine.IS_ROOT or not machine.tmpfs_has_user_attributes():
        return scratch
    for place in map(Path, ("/media", "/srv", "/mnt")):
        if place.is_dir() and not place.is_symlink() and not any(place.iterdir()):
            machine.mount("-t", "tmpfs", "-o", "mode=755,size=1G", "tmpfs", place)
            return place
    return scratch


@pytest.fixture
def caller(request, scratch, homes):
    parent = scratch if request.node.get_closest_marker("on_disk") else homes
    caller = Caller(scratch / "holdfast", parent / f"t{next(NUMBERS)}", request.param == "root")
    if request.param == "delegated":
        cgroups.delegate_subtree(caller)
    yield caller
    caller.close()


@pytest.fixture(scope="session")
def certificates(scratch):
    return Certificates(scratch / "certificates")


@pytest.fixture
def net(caller, certificates):
    """Names and servers for a sandbox to reach. Mark the test with needs_root."""
    assert machine.IS_ROOT, "without root, the tests have no network of their own"
    return Network(caller, certificates)
