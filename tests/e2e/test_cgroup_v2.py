"""Where a sandbox's cgroup goes on cgroup v2, when systemd is not asked."""

import cgroups
import pytest
from cgroups import (
    IN_CGROUP,
    WITHOUT,
    children,
    delegate,
    delegate_subtree,
    folder_of,
    means,
    sandbox_folder,
)
from harness import Result, root_only, user_only

pytestmark = [pytest.mark.guest, cgroups.guest_only]


def test_alone_in_a_delegated_cgroup_it_steps_aside_and_back(caller):
    folder = delegate(caller)
    job = caller.pause("", "")
    assert sandbox_folder(job).parent == folder
    assert folder_of(job.pid) == folder / "holdfast.supervisor"
    assert means(caller.resume(job)) == IN_CGROUP
    assert children(folder) == []
    assert (folder / "cgroup.subtree_control").read_text().strip() == ""


@user_only
def test_a_gateway_that_has_started_steps_aside_too(caller):
    folder = delegate(caller)
    result = caller.run("--secret=TOKEN@api.test", "true", env={"TOKEN": "a-long-made-up-token"})
    assert means(result) == IN_CGROUP
    assert children(folder) == []


def test_among_other_processes_it_uses_the_delegated_parent(caller):
    folder = delegate_subtree(caller)
    job = caller.pause("", "")
    assert (sandbox_folder(job).parent, folder_of(job.pid)) == (folder, folder / "main")
    assert means(caller.resume(job)) == IN_CGROUP
    assert children(folder) == ["main"]


@user_only
def test_runs_side_by_side_share_that_parent(caller):
    folder = delegate_subtree(caller)
    jobs = [caller.start("true", "--json") for _ in range(6)]
    assert [means(Result.of(job.finish())) for job in jobs] == [IN_CGROUP] * 6
    assert children(folder) == ["main"]


@user_only
@pytest.mark.parametrize(("file", "limit"), [("memory.max", "1G"), ("pids.max", "1000")])
def test_it_does_not_use_the_parent_to_escape_a_limit(caller, file, limit):
    folder = delegate_subtree(caller)
    (folder / "cgroup.subtree_control").write_text(cgroups.CONTROLLERS)
    (caller.cgroup / file).write_text(limit)
    job = caller.pause("", "")
    assert sandbox_folder(job).is_relative_to(caller.cgroup)
    assert means(caller.resume(job)) == WITHOUT


@user_only
def test_it_moves_no_one_elses_process(caller):
    folder = delegate(caller)
    other = caller.spawn("sh", "-c", "echo up; cat").expect("up")
    result = caller.run("--cpu-time=1m", "true")
    assert (means(result), result.enforced["cpu_time"]) == (WITHOUT, "cgroup")
    assert (folder_of(other.pid), children(folder)) == (folder, [])


@user_only
def test_it_uses_the_controllers_that_there_are(caller):
    folder = delegate_subtree(caller)
    (folder / "cgroup.subtree_control").write_text("+memory +pids")
    delegate(caller, folder)
    assert means(caller.run("true")) == ["cgroup", "cgroup", "affinity"]


@user_only
def test_without_delegation_it_falls_back(caller):
    assert means(caller.run("true")) == WITHOUT


def in_container(caller, mode):
    """A run with a cgroup namespace and a tree of its own, and no systemd."""
    script = f"""
        mount -t tmpfs tmpfs /run
        umount {cgroups.TOP}
        mount -t cgroup2 cgroup2 {cgroups.TOP}
        mount -o remount,bind,{mode} {cgroups.TOP}
        exec $HF run --json true
    """
    return Result.of(caller.spawn("unshare", "--cgroup", "--mount", "sh", "-ec", script).finish())


@root_only
@pytest.mark.parametrize(("mode", "expected"), [("ro", WITHOUT), ("rw", IN_CGROUP)])
def test_in_a_container(caller, mode, expected):
    folder = delegate(caller)
    assert means(in_container(caller, mode)) == expected
    assert children(folder) == []


@root_only
def test_without_systemd_root_may_use_the_root_cgroup(caller):
    caller.mount_empty("/run/systemd")
    caller.cgroup = cgroups.TOP
    (cgroups.TOP / "cgroup.subtree_control").write_text(cgroups.CONTROLLERS)
    job = caller.pause("", "")
    assert sandbox_folder(job).parent == cgroups.TOP
    assert means(caller.resume(job)) == IN_CGROUP


@user_only
def test_the_cgroup_holds_the_limits_that_were_asked_for(caller):
    delegate(caller)
    job = caller.pause("", "", "--memory=200M", "--processes=20", "--cpus=0.5")
    folder = sandbox_folder(job)
    files = ("memory.max", "memory.swap.max", "pids.max", "cpu.max")
    limits = [(folder / name).read_text().strip() for name in files]
    assert limits == [str(200 << 20), "0", "21", "50000 100000"]
