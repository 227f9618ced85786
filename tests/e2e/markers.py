"""The marks of tests. A conftest.py registers them by importing the hook."""

MARKERS = {
    "root_only": "the caller is root",
    "user_only": "the caller is an ordinary user",
    "needs_root": "setting the test up takes root, whoever the caller is",
    "delegated_too": "in the guest, it also runs as a user with a delegated cgroup",
    "guest": "`scripts/test guest` runs it too, on an older kernel with cgroup v2",
    "slow_guest": "the same, but only with --thorough",
    "on_disk": "the home and the project must not be on a tmpfs",
}


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
