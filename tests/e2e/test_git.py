"""The caller's git identity, and linked worktrees."""

import pytest
from harness import CANARY, both_layers
from trees import snapshot

IDENTITY = "[user]\n\tname = Ada Lovelace\n\temail = ada@example.test\n"
WHO = "git config user.name; git config user.email"


def test_only_name_and_address_come_along(caller):
    caller.write("~/.gitconfig", f"{IDENTITY}\tsigningkey = {CANARY}\n[github]\ntoken = {CANARY}\n")
    assert caller.prints("git config --global --list").splitlines() == [
        "user.name=Ada Lovelace",
        "user.email=ada@example.test",
    ]
    assert not caller.sees("~/.gitconfig")
    assert caller.sees("~/.gitconfig", "--read", "~/.gitconfig")


def test_without_an_identity_there_is_no_file(caller):
    caller.ok("test ! -e ~/.gitconfig")


def test_the_global_settings_can_be_changed_inside(caller):
    caller.write("~/.gitconfig", IDENTITY)
    assert caller.prints("git config --global user.name Bob; git config user.name") == "Bob"
    assert caller.content("~/.gitconfig") == IDENTITY


@pytest.mark.parametrize(
    "files",
    [
        {".config/git/config": IDENTITY},
        {".config/git/config": IDENTITY, ".gitconfig": "[user]\nname = Later\n"},
        {".gitconfig": "[include]\npath = ~/inner\n", "inner": IDENTITY},
        {
            ".gitconfig": "[include]\npath = d/one\n",
            "d/one": "[include]\npath = two",
            "d/two": IDENTITY,
        },
        {
            ".gitconfig": f'{IDENTITY}[includeIf "gitdir:~/project/"]\npath = w',
            "w": "[user]\nemail=w",
        },
        {
            ".gitconfig": f'{IDENTITY}[includeIf "gitdir:~/other/"]\npath = w',
            "w": "[user]\nemail=w",
        },
        {
            ".gitconfig": f'{IDENTITY}[includeIf "gitdir/i:PROJECT/"]\npath = w',
            "w": "[user]\nemail=w",
        },
        {".gitconfig": '[USER] Name = "A \\"B\\" \\\\ ; C" # remark\r\nEMAIL = é@\\\nx.test\r\n'},
        {".gitconfig": f'\ufeff{IDENTITY}[user "other"]\nname = Wrong\n'},
    ],
    ids="xdg both include nested gitdir other-gitdir any-case quoting subsection".split(),
)
def test_the_identity_is_the_one_git_finds(caller, files):
    caller.on_host("git init -q")
    for name, text in files.items():
        caller.write(f"~/{name}", text)
    assert caller.ok(WHO).stdout == caller.on_host(WHO)


@pytest.mark.parametrize(
    "text", ["[include]\npath = .gitconfig\n", "[user\nname", '[user]\nname = "\\', "\0\xff["]
)
def test_a_broken_configuration_does_not_stop_the_run(caller, text):
    caller.write("~/.gitconfig", text)
    caller.ok("true")


@both_layers
def test_a_commit_stays_in_the_sandbox(caller, layer):
    caller.write("~/.gitconfig", IDENTITY)
    caller.on_host("git init -q; echo 1 > file; git add file; git commit -qm one")
    before = snapshot(caller.project)
    script = "git status -s; echo 2 > file; git commit -qam two; git log --format='%s %an'"
    assert caller.prints(script, layer) == "two Ada Lovelace\none Ada Lovelace"
    assert snapshot(caller.project) == before


class TestLinkedWorktree:
    @pytest.fixture(autouse=True)
    def repository(self, caller):
        caller.write("~/.gitconfig", IDENTITY)
        caller.write("~/main/untracked")
        caller.on_host("""
            cd ~/main; git init -q; git commit -q --allow-empty -m one
            git worktree add -q -b side ~/project
        """)
        caller.write("~/main/.git/description")

    def test_brings_its_git_folder_and_no_more(self, caller):
        assert caller.prints("git log --format=%s") == "one"
        assert not caller.sees("~/main/untracked")

    @both_layers
    def test_keeps_a_commit_aside(self, caller, layer):
        before = snapshot(caller.path("~/main"))
        result = caller.ok("touch new; git add new; git commit -qm two", layer)
        assert result.changed["new"] == "added"
        assert result.changed[f"{caller.home}/main/.git/refs/heads/side"] == "modified"
        assert snapshot(caller.path("~/main")) == before

    def test_commits_for_real_under_write(self, caller):
        caller.ok("git commit -q --allow-empty -m two", "--workdir", "write")
        assert caller.on_host("git log -1 --format=%s") == "two\n"

    def test_cannot_commit_under_read(self, caller):
        result = caller.sh("git log --format=%s; git commit --allow-empty -m two", "--workdir=read")
        assert (result.stdout, result.status) == ("one\n", "failed")

    @pytest.mark.parametrize(
        "name",
        [
            ".git",
            "../main/.git/config",
            "../main/.git/hooks/pre-commit",
            "../main/.git/worktrees/project/commondir",
            "../main/.git/worktrees/project/gitdir",
        ],
    )
    def test_cannot_be_redirected_under_write(self, caller, name):
        assert caller.attempt(f"open('{name}', 'a')", "--workdir", "write") == "EROFS"
        assert caller.attempt(f"open('{name}', 'a')") == "ok"

    def test_works_with_a_relative_pointer(self, caller):
        caller.write(".git", "gitdir: ../main/.git/worktrees/project\n")
        assert caller.prints("git log --format=%s") == "one"

    def test_works_with_a_link_on_the_way(self, caller):
        caller.link("~/alias", "main")
        caller.write(".git", f"gitdir: {caller.home}/alias/.git/worktrees/project\n")
        assert caller.prints("git log --format=%s") == "one"

    @pytest.mark.parametrize("target", ["main/.git/worktrees/project", "main/.git"])
    def test_brings_nothing_to_a_folder_it_does_not_point_back_at(self, caller, target):
        caller.write("~/stranger/.git", f"gitdir: {caller.home}/{target}\n")
        assert caller.sees("~/main/.git/description")
        assert not caller.sees("~/main/.git/description", cwd="~/stranger")

    def test_an_entry_forged_in_the_project_brings_nothing(self, caller):
        caller.write("~/stranger/.git", "gitdir: fake/worktrees/x\n")
        caller.write("~/stranger/fake/worktrees/x/gitdir", f"{caller.home}/stranger/.git\n")
        caller.write("~/stranger/fake/worktrees/x/commondir", f"{caller.home}/main/.git\n")
        caller.link("~/stranger/fake/objects", "~/main/.git/objects")
        assert not caller.sees("~/main/.git/description", cwd="~/stranger")


@pytest.mark.parametrize("name", [".git", "~/.gitconfig"])
def test_a_fifo_in_place_of_a_git_file_does_not_hang_the_run(caller, name):
    caller.on_host(f"mkfifo {name}")
    caller.ok("true")
