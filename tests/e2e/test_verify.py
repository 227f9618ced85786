"""
`holdfast verify`: sound policies pass, and each weakened one fails the check that is meant for it.
A run takes seconds, so one run has several weakenings, which fail different checks.
"""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import CANARY, NOTHING_RAN, needs_root, user_only
from machine import wait_until
from network import recorded

CATEGORIES = [
    "isolation",
    "files",
    "network",
    "resources",
    "credentials",
    "life cycle",
    "monitoring",
]
LIMITS = {
    "memory": "--memory",
    "processes": "--processes",
    "cores": "--cpus",
    "time": "--timeout",
    "storage": "--storage",
    "output": "--max-output",
}
HOSTILE = '<a b="c">&]]>\x1b[2J\n\uffff\udcff'


class Checklist:
    def __init__(self, outcome):
        assert outcome.out.startswith("{"), outcome
        report = json.loads(outcome.out)
        self.checks = {f"{check['category']}/{check['name']}": check for check in report["checks"]}
        assert (report["ok"], outcome.code) == ((False, 1) if self.marked("fail") else (True, 0))

    def marked(self, status):
        checks = self.checks.items()
        return {name: check["detail"] for name, check in checks if check["status"] == status}

    def assert_fails(self, expected):
        """Just these checks fail, each with this text in its detail."""
        failed = self.marked("fail")
        assert set(failed) == set(expected), failed
        for name, text in expected.items():
            assert str(text) in failed[name] and "not proved" not in failed[name]


def verify(caller, *flags, **options):
    return Checklist(caller.holdfast("verify", "--json", *flags, **options))


def canary_folders(caller):
    """Those of a verify that is running. All have the name of the one in the home."""
    wait_until(lambda: any(caller.home.glob(".holdfast-verify-*")), "a canary in the home")
    (at_home,) = caller.home.glob(".holdfast-verify-*")
    folders = [at_home, *(Path(parent, at_home.name[1:]) for parent in ("/var/tmp", "/tmp"))]
    wait_until(lambda: all(folder.exists() for folder in folders), "the other canaries")
    return folders


def files_of(caller):
    return {path for path in caller.home.rglob("*") if caller.state not in path.parents}


def test_the_default_policy_passes_and_nothing_is_left(caller):
    caller.mkdir(caller.state).chmod(0o700)
    before, kept = files_of(caller), caller.holdfast("ls")
    job = caller.spawn(caller.binary, "verify", "--json")
    folders = canary_folders(caller)
    checklist = Checklist(job.finish())
    checklist.assert_fails({})
    categories = [check["category"] for check in checklist.checks.values()]
    assert list(dict.fromkeys(categories)) == CATEGORIES
    assert checklist.checks["files/home"]["control"]
    assert not any(folder.exists() for folder in folders) and files_of(caller) == before
    assert caller.holdfast("ls") == kept


@pytest.mark.usefixtures("as_in_docker")
def test_process_isolation_passes_with_a_warning(caller):
    checklist = verify(caller, "--isolation=process", "--workdir=write")
    checklist.assert_fails({})
    assert "process isolation" in checklist.marked("warn")["isolation/layers"]
    assert "isolation/system calls" in checklist.marked("warn")
    assert not any(caller.project.iterdir())


@needs_root
@user_only
def test_a_full_and_tight_policy_passes_and_nothing_is_sent(caller, net):
    servers = [net.listen(443), net.listen(80), net.listen(0, "127.0.0.1")]
    policy = {
        "filesystem": {"workdir": "read", "read": [str(caller.mkdir("~/data"))]},
        "commands": {"allow": ["python3"]},
        "network": {"allow": ["docs.test", f"localhost:{servers[2].port}"], "deny": ["bad.test"]},
        "resources": {
            "cpu_seconds": 1,
            "memory_mb": 64,
            "processes": 4,
            "storage_mb": 1,
            "timeout_seconds": "100ms",
            "output_kb": 0,
        },
    }
    caller.write(".env")
    flags = ["--policy", caller.write("policy.json", json.dumps(policy)), "--secret=KEY@api.test"]
    checklist = verify(caller, *flags)
    checklist.assert_fails({})
    assert set(checklist.marked("skip")) <= {"resources/cores"}  # on a machine with one
    assert not net.names.asked and not any(server.was_called() for server in servers)


@needs_root
@user_only
def test_a_wide_network_and_no_limits_fail(caller, net):
    """The addresses are only judged, and the test's network has no way out."""
    network = [
        "--network=public",
        "--allow=169.254.169.254",
        "--allow-private=10.0.0.0/8",
        "--publish=0.0.0.0:8080:80",
    ]
    limits = [f"{flag}=none" for flag in LIMITS.values()]
    checklist = verify(caller, *network, *limits, "--env=CI_TOKEN", env={"CI_TOKEN": CANARY})
    checklist.assert_fails(
        {
            "network/unlisted name": "any name",
            "network/metadata": "169.254.169.254",
            "network/private": "10.0.0.0/8",
            "network/ingress": "0.0.0.0",
            "credentials/environment": "CI_TOKEN",
            **{f"resources/{name}": "is none" for name in LIMITS},
        }
    )
    assert CANARY not in json.dumps(checklist.checks) and not net.names.asked


@user_only
def test_the_whole_home_and_a_broken_record_fail(caller):
    caller.ok("true")
    record = caller.state / "audit.jsonl"
    assert recorded(caller, "finished")
    record.write_text(record.read_text().replace('"finished"', '"Finished"', 1))
    outcome = caller.holdfast("verify", "--read", caller.home, "--workdir=none")
    failed = [line.split()[1] for line in outcome.out.splitlines() if line.startswith("  FAIL")]
    assert (outcome.code, failed) == (1, ["home", "record"]), outcome.out
    assert "chain is broken" in outcome.out and " passed, 2 failed, " in outcome.out


@needs_root
@user_only
def test_the_home_elsewhere_and_the_system_fail(caller):
    system = caller.mount_empty("/opt")
    caller.write("~/.aws/credentials")
    checklist = verify(caller, f"--read={caller.home}:/backup", "--write", system)
    expected = {
        "files/home": "/backup/",
        "files/read-only root": "/opt/",
        "files/write grants": "/opt",
        "credentials/keys": ".aws",
    }
    checklist.assert_fails(expected)
    assert not any(system.iterdir())


@user_only
def test_keys_and_temporary_files_fail_and_reports_escape_names(caller):
    key = caller.write(f"~/.ssh/{HOSTILE}")
    grants = ["--read", key, "--read=/tmp:/shared", "--read", caller.write(".env")]
    checklist = verify(caller, *grants, "--junit", caller.path("~/report.xml"))
    expected = {
        "credentials/keys": '.ssh/<a b="c">&]]>',
        "credentials/.env": ".env",
        "files/outside": "/shared/holdfast-verify-",
    }
    checklist.assert_fails(expected)
    suite = ElementTree.parse(caller.path("~/report.xml")).find("testsuite")
    cases = {f"{case.get('classname')}/{case.get('name')}": case[0] for case in suite}
    assert list(cases) == list(checklist.checks)
    for element, count, status in (("failure", "failures", "fail"), ("skipped", "skipped", "skip")):
        names = [name for name, child in cases.items() if child.tag == element]
        assert names == list(checklist.marked(status)) and suite.get(count) == str(len(names))
    assert expected["credentials/keys"] in cases["credentials/keys"].get("message")


@user_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
def test_a_signal_ends_it_once_the_canaries_are_gone(caller, number):
    job = caller.spawn(caller.binary, "verify")
    folders = canary_folders(caller)
    job.signal(number)
    outcome = job.finish()
    assert (outcome.code, outcome.out) == (-number, "")
    assert not any(folder.exists() for folder in folders)


@user_only
@pytest.mark.parametrize(
    "argument", ["--policy=absent.yaml", "--read=absent", "--junit=absent/report.xml", "absent"]
)
def test_bad_input_prints_no_checklist(caller, argument):
    outcome = caller.holdfast("verify", argument)
    assert (outcome.code, outcome.out) == (NOTHING_RAN, "")
    assert "absent" in outcome.err and not any(caller.home.glob(".holdfast-verify-*"))


@user_only
@pytest.mark.parametrize("network", [["--allow=*.com"], ["--network=public", "--deny=*.example"]])
def test_policies_that_only_keep_the_canaries_out_fail(caller, network):
    caller.write("~/.profile")
    grants = ["--read", caller.home, "--hide=~/.*", "--write", caller.mkdir("~/other/.git/hooks")]
    checklist = verify(caller, *network, *grants, "--command=/", "--env=OPENAI_KEY")
    expected = {
        "isolation/commands": "nothing was left",
        "files/home": "your home",
        "files/write grants": "obey",
        "network/unlisted name": "name",
        "credentials/environment": "OPENAI_KEY",
    }
    checklist.assert_fails(expected)
