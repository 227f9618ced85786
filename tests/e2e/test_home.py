"""The caller's home, the folders that are not shared unasked, and the state folder."""

import os
import stat
import tempfile

import pytest
from harness import CANARY, COLLEAGUE, needs_root
from trees import kept_sets, snapshot


@pytest.mark.parametrize(
    "name", [".ssh/id_ed25519", ".aws/credentials", ".bash_history", "other-project/main.c"]
)
def test_the_home_is_closed_until_granted(caller, name):
    path = caller.write(f"~/{name}", mode=0o600)
    assert not caller.sees(path)
    assert caller.sees(path, "--read", path)


def test_the_home_holds_nothing_but_the_way_to_the_project(caller):
    caller.write("~/notes")
    assert caller.prints("ls -A ~") == "project"


def test_writes_to_the_home_stay_in_the_sandbox(caller):
    caller.write("~/.profile")
    result = caller.ok("echo changed > ~/.profile; mkdir ~/.cache")
    assert result.changes == []
    assert caller.content("~/.profile") == CANARY
    assert not caller.path("~/.cache").exists()


def test_a_link_in_the_project_does_not_lead_into_the_home(caller):
    caller.link("absolute", caller.write("~/secret"))
    caller.link("relative", "../secret")
    assert not caller.sees("absolute") and not caller.sees("relative")
    assert caller.sees("absolute", "--read", "~/secret")


@pytest.mark.parametrize(
    ("folder", "reason"),
    [
        ("~", "your home"),
        ("~/..", "above your home"),
        ("/", "above your home"),
        ("/tmp", "every program"),
        ("/etc", "system folder"),
        ("/proc", "system folder"),
    ],
)
def test_some_folders_are_not_shared_unasked(caller, folder, reason):
    secret = caller.write("~/secret")
    result = caller.sh(f"pwd; cat {secret}", cwd=folder)
    assert result.stdout == "/workspace\n"
    assert reason in result.said and "--workdir" in result.said


@pytest.mark.parametrize("mode", ["review", "discard", "read", "write"])
def test_a_typed_workdir_shares_the_home(caller, mode):
    caller.write("~/secret")
    assert (
        caller.prints("pwd; cat secret", "--workdir", mode, cwd="~") == f"{caller.home}\n{CANARY}"
    )


def test_rm_does_not_share_the_home(caller):
    assert not caller.sees(caller.write("~/secret"), "--rm", cwd="~")


def test_a_policy_file_does_not_share_the_home(caller):
    policy = caller.write("~/policy.yaml", "filesystem: {workdir: review}")
    assert not caller.sees(caller.write("~/secret"), "--policy", policy, cwd="~")


def test_changes_to_a_shared_home_are_kept_aside(caller):
    caller.write("~/notes")
    result = caller.ok("echo new > notes", "--workdir", "review", cwd="~")
    assert result.changed == {"notes": "modified"}
    assert caller.content("~/notes") == CANARY


def test_a_home_that_is_named_through_a_link_is_still_the_home(caller):
    env = {"HOME": caller.link(caller.folder / "alias", "home")}
    assert not caller.sees(caller.write("~/secret"), cwd="~", env=env)
    caller.ok(f"touch ~/made; test -e {env['HOME']}/made", env=env)


@pytest.mark.parametrize(
    "home", ["/", "/no/such/home", "/tmp", "/usr", "/dev/null", "", "relative"]
)
def test_an_odd_home_still_gives_a_writable_one(caller, home):
    caller.ok("touch ~/made; id -un", env={"HOME": home, "HOLDFAST_HOME": caller.state})


@pytest.mark.parametrize("parent", ["/tmp", "/var/tmp", "/dev/shm"])
def test_a_project_in_a_temporary_folder_is_shared(caller, parent):
    with tempfile.TemporaryDirectory(dir=parent) as project:
        caller.own(project)
        caller.write(f"{project}/file")
        result = caller.ok(f"cat file; touch new {parent}/beside", cwd=project)
        assert (result.stdout, result.changed) == (CANARY, {"new": "added"})


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, ".local/state/holdfast"),
        ({"XDG_STATE_HOME": "xdg"}, "xdg/holdfast"),
        ({"XDG_STATE_HOME": "xdg", "HOLDFAST_HOME": "own/state"}, "own/state"),
    ],
)
def test_where_the_state_folder_is(caller, variables, place):
    caller.ok("touch made", env={name: caller.home / rest for name, rest in variables.items()})
    assert len(kept_sets(caller.home / place)) == 1
    assert stat.S_IMODE((caller.home / place).stat().st_mode) == 0o700


def test_an_open_state_folder_is_closed_to_others(caller):
    caller.mkdir(caller.state)
    caller.ok("true")
    assert stat.S_IMODE(caller.state.stat().st_mode) == 0o700


@needs_root
def test_a_state_folder_of_another_owner_is_refused(caller):
    caller.mkdir(caller.state).chmod(0o777)
    caller.ok("true")
    caller.state.chmod(0o777)
    os.chown(caller.state, COLLEAGUE, COLLEAGUE)
    assert "HOLDFAST_HOME" in caller.refusal()


@pytest.mark.parametrize(
    "flags", ["--read=~", "--write=~", "--write=~/.local", "--write=~:/mnt", "--workdir=review"]
)
def test_the_state_folder_is_neither_seen_nor_changed(caller, flags):
    caller.ok(f"echo {CANARY} > made")
    before = snapshot(caller.state / "changes")
    script = """
        cd /mnt/.local || cd ~/.local
        ls state && echo reached
        grep -r canary state; touch state/holdfast/changes/planted
        mv state/holdfast state/moved; mv state moved; rm -rf state moved
    """
    result = caller.sh(script, flags, cwd="~")
    assert "reached" in result.stdout and CANARY not in result.stdout
    assert before.items() <= snapshot(caller.state / "changes").items()
    assert not (caller.state / "changes/planted").exists()
    assert not [path for path in result.changed if "holdfast" in path]


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_the_state_folder_cannot_be_granted(caller, flag):
    caller.ok("touch made")
    assert "state folder" in caller.refusal(flag, caller.state)
    assert "state folder" in caller.refusal(flag, caller.state / "changes")


@pytest.mark.parametrize("flag", ["--copy=auto", "--copy=always", "--storage=2G"])
def test_a_state_folder_inside_the_project_is_left_out(caller, flag):
    env = {"HOLDFAST_HOME": "state"}
    result = caller.ok("test ! -e state/scratch; touch made", flag, env=env)
    assert result.changed == {"made": "added"}
    assert len(kept_sets(caller.project / "state")) == 1


def test_a_link_on_the_way_to_the_state_folder_cannot_be_replaced(caller):
    link = caller.link("~/shared/state", caller.mkdir("~/real-state"))
    script = f"rm {link} || mv {link} {link}.old; touch ~/shared/other"
    caller.sh(script, "--write", "~/shared", env={"HOLDFAST_HOME": link})
    assert link.is_symlink() and caller.path("~/shared/other").exists()
