"""Projects with files of other owners and groups, which an overlay cannot copy up by itself."""

import os

import pytest
from harness import (
    CANARY,
    COLLEAGUE,
    TEAM,
    USER,
    both_layers,
    guest,
    needs_root,
    root_only,
    user_only,
)
from trees import snapshot

pytestmark = needs_root

EDIT = "echo more >> src/edited; rm src/removed; touch src/added; mv docs manual"
EDITS = {
    "src/edited": "modified",
    "src/removed": "deleted",
    "src/added": "added",
    "docs/page": "deleted",
    "manual/page": "added",
}


def hand_over(top, owner, group):
    """Makes a tree as a team has it: writable by the group, which new files inherit."""
    for path in (top, *top.rglob("*")):
        os.chown(path, owner, group)
        path.chmod(0o2775 if path.is_dir() else 0o664)


@pytest.fixture(autouse=True)
def files(caller):
    for name in ("src/edited", "src/removed", "docs/page", "untouched"):
        caller.write(name)


@both_layers
@pytest.mark.parametrize("owner", [USER, COLLEAGUE], ids=["own", "a-colleagues"])
def test_a_project_shared_with_a_group(caller, owner, layer):
    hand_over(caller.project, owner, TEAM)
    before = snapshot(caller.project)
    assert caller.ok(EDIT, layer).changed == EDITS
    assert snapshot(caller.project) == before


def test_a_few_files_of_a_colleague_in_a_project_of_ones_own(caller):
    hand_over(caller.path("src"), COLLEAGUE, TEAM)
    hand_over(caller.path("docs"), COLLEAGUE, TEAM)
    assert caller.ok(EDIT).changed == EDITS


def test_a_shared_project_that_is_only_read_has_no_changes(caller):
    hand_over(caller.project, COLLEAGUE, TEAM)
    assert caller.ok("grep -r .").changes == []


@guest
def test_a_shared_project_keeps_its_secrets_hidden(caller):
    caller.write(".env"), caller.write("src/key")
    hand_over(caller.project, COLLEAGUE, TEAM)
    assert caller.sh("cat .env src/key", "--hide", "src/key").stdout == ""


def test_a_project_that_only_its_group_may_enter(caller):
    hand_over(caller.project, COLLEAGUE, TEAM)
    for path in (caller.project, *caller.project.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o007)
    assert caller.ok(EDIT).changed == EDITS


def test_under_write_new_files_get_the_group(caller):
    hand_over(caller.project, COLLEAGUE, TEAM)
    caller.ok(EDIT, "--workdir", "write")
    assert caller.path("src/added").stat().st_gid == TEAM
    assert caller.path("src/edited").stat().st_uid == COLLEAGUE


def test_git_trusts_a_shared_repository_that_the_caller_owns(caller):
    caller.on_host("git init -q --shared; git add .")
    hand_over(caller.project, caller.uid, TEAM)
    caller.ok("echo more >> untouched; git -c user.name=a -c user.email=a@b commit -qam one")


def test_a_foreign_file_deep_in_a_large_project_works_or_gets_a_hint_that_does(caller):
    for number in range(40):
        caller.write(f"{number}/file")
    deep = caller.write("z/y/x/w/v/file", mode=0o664)
    os.chown(deep, COLLEAGUE, TEAM)
    result = caller.sh(f"echo more >> {deep}")
    assert result.status == "completed" or "--copy always" in result.said
    assert caller.ok(f"echo more >> {deep}", "--copy=always").changed == {
        "z/y/x/w/v/file": "modified"
    }


@user_only
@both_layers
def test_what_the_caller_may_not_read_stays_closed_and_is_no_change(caller, layer):
    for path in (caller.write("theirs", mode=0o600), caller.write("closed/file").parent):
        os.chown(path, COLLEAGUE, COLLEAGUE)
    caller.path("closed").chmod(0o700)
    result = caller.sh("cat theirs closed/file untouched", layer)
    assert (result.stdout, result.changes) == (CANARY, [])


@root_only
@both_layers
def test_root_in_a_private_project_of_a_user(caller, layer):
    for path in (caller.project, *caller.project.rglob("*")):
        os.chown(path, USER, USER)
        path.chmod(0o700)
    assert caller.ok(EDIT, layer).changed == EDITS
