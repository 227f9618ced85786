"""The ways in which the current folder is shared."""

import os

import pytest
from harness import (
    CANARY,
    both_layers,
    guest,
    needs_layers_in_memory,
    needs_root,
    on_disk,
    user_only,
)
from trees import KeptSet, kept_sets, snapshot

EDIT = "echo new > edited; rm removed; touch added; cat edited"
EDITS = {"added": "added", "edited": "modified", "removed": "deleted"}


@pytest.fixture
def before(caller):
    for name in ("edited", "removed", "untouched"):
        caller.write(name)
    return snapshot(caller.project)


@on_disk
@pytest.mark.parametrize("flags", [[], ["--workdir=review"], ["--copy=always"], ["--storage=2G"]])
@guest
def test_review_keeps_the_changes_aside(caller, before, flags):
    result = caller.ok(f"pwd; {EDIT}", *flags)
    assert (result.stdout, result.changed) == (f"{caller.project}\nnew\n", EDITS)
    assert snapshot(caller.project) == before
    assert KeptSet(caller.state, result).content("edited") == b"new\n"
    assert list(caller.state.glob("scratch/*")) == []


@both_layers
@pytest.mark.parametrize("flag", ["--rm", "--workdir=discard"])
def test_discard_lists_the_changes_and_keeps_none(caller, before, flag, layer):
    result = caller.ok(EDIT, flag, layer)
    assert (result.changed, result.notices) == (EDITS, [])
    assert snapshot(caller.project) == before
    assert kept_sets(caller.state) == []


@on_disk
@guest
def test_write_changes_the_real_folder(caller, before):
    assert caller.ok(EDIT, "--workdir", "write").changes == []
    assert set(snapshot(caller.project)) == {"added", "edited", "untouched"}
    assert caller.content("edited") == "new\n"


@guest
def test_read_changes_nothing(caller, before):
    result = caller.sh(EDIT, "--workdir", "read")
    assert result.stdout == CANARY
    assert result.stderr.count("Read-only file system") == 3
    assert snapshot(caller.project) == before


def test_none_starts_in_an_empty_workspace(caller, before):
    assert caller.prints("pwd; ls -A", "--workdir", "none") == "/workspace"
    assert not caller.sees("untouched", "--workdir", "none")


def test_a_write_grant_of_the_folder_itself_goes_through(caller):
    caller.ok("touch real", "--write", ".")
    assert caller.path("real").exists()


def test_every_run_starts_from_the_real_folder(caller, before):
    caller.ok(EDIT)
    assert caller.prints("ls; cat edited") == f"edited\nremoved\nuntouched\n{CANARY}"


@both_layers
def test_the_project_is_untouched_while_the_command_runs(caller, before, layer):
    changed_at = caller.project.stat().st_ctime_ns
    caller.pause(EDIT, "", layer)
    assert snapshot(caller.project) == before
    assert caller.project.stat().st_ctime_ns == changed_at


@both_layers
def test_modes_and_times_are_those_of_the_real_files(caller, layer):
    os.utime(caller.write("d/file", mode=0o640), ns=(1, 1_234_567_890_123_456_789))
    caller.link("link", "d/file"), caller.write("d/key")
    caller.path("d").chmod(0o750), caller.project.chmod(0o710)
    script = "stat -c '%n %A %y' . d d/file link"
    assert caller.ok(script, layer).stdout == caller.on_host(script)
    assert caller.prints("stat -c %a d", layer, "--hide", "d/key") == "750"


@pytest.mark.parametrize("mode", ["review", "write", "read"])
def test_the_files_are_the_commands_own(caller, mode):
    caller.write("private", mode=0o600), caller.project.chmod(0o700), caller.home.chmod(0o700)
    assert (
        caller.prints("test -O . -a -G . -a -O private; cat private", "--workdir", mode) == CANARY
    )


@pytest.mark.parametrize("name", ["a b", "a:b,c=d", "back\\slash", "a\nb", "é\udcff%41"], ids=ascii)
def test_a_project_with_an_odd_name(caller, name):
    folder = caller.write(f"~/{name}/file").parent
    result = caller.ok("cat file; touch new", cwd=folder)
    assert (result.stdout, result.changed) == (CANARY, {"new": "added"})


def test_a_project_entered_through_a_link(caller, before):
    assert caller.on_host("ln -s project ~/alias; cd ~/alias; $HF run cat untouched") == CANARY


def test_a_current_folder_that_has_been_removed(caller):
    outcome = caller.shell("mkdir gone; cd gone; rmdir ../gone; $HF run echo ran")
    assert (outcome.code, outcome.out) == (125, "")
    assert "current folder" in outcome.err


@both_layers
def test_a_folder_without_write_permission_stays_so(caller, layer):
    caller.write("file"), caller.project.chmod(0o555)
    assert caller.prints("cat file; ! touch new", layer) == CANARY


@user_only
@both_layers
def test_a_closed_folder_in_the_project_is_left_alone(caller, layer):
    caller.write("closed/file").parent.chmod(0)
    assert caller.ok("touch new", layer).changed == {"new": "added"}


@pytest.mark.parametrize(
    ("script", "flags"), [("exit 3", []), ("kill -KILL $$", []), ("sleep 30", ["--timeout=1s"])]
)
def test_changes_are_kept_however_the_command_ends(caller, script, flags):
    result = caller.sh(f"echo partial > work; {script}", *flags)
    assert KeptSet(caller.state, result).content("work") == b"partial\n"


@both_layers
def test_the_callers_own_edits_during_the_run_are_no_changes(caller, before, layer):
    job = caller.pause("cat edited > /dev/null", "touch mine", layer)
    caller.write("edited", "by the caller"), caller.write("new"), caller.path("removed").unlink()
    assert caller.resume(job).changed == {"mine": "added"}


@both_layers
def test_work_is_kept_though_the_project_is_moved_during_the_run(caller, before, layer):
    job = caller.pause("echo work > mine", "", layer)
    caller.project.rename(caller.home / "moved")
    result = caller.resume(job)
    assert result.changed == {"mine": "added"}
    assert KeptSet(caller.state, result).content("mine") == b"work\n"


@needs_root
@needs_layers_in_memory
def test_changes_that_cannot_be_saved_fail_the_run(caller):
    caller.own(caller.mount(caller.state, "-t", "tmpfs", "-o", "size=64k,mode=700", "tmpfs"))
    outcome = caller.start("head -c 1M /dev/urandom > big", "--quiet").finish()
    assert outcome.code != 0 and "changes were lost" in outcome.err
    assert kept_sets(caller.state) == []
    caller.ok("echo small > small")
