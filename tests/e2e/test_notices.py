"""What holdfast says to a person, after the command."""

import pytest

HOSTILE = "a\x1b[2J\r\n\u202e\x9b\udcffz"
ESCAPED = r"a\x1b[2J\x0d\x0a\u202e\u009b\xffz"


def test_a_run_that_leaves_nothing_is_silent(caller):
    assert caller.start("touch /tmp/a ~/b /dev/shm/c").finish().err == ""


def test_notices_follow_the_commands_own_output(caller):
    lines = caller.start("touch a b; echo last words >&2").finish().err.splitlines()
    assert lines[0] == "last words"
    assert lines[1].startswith("holdfast: 2 files changed")
    assert len(lines) == 2


@pytest.mark.parametrize("flag", ["--quiet", "-q"])
def test_quiet_leaves_notices_out(caller, flag):
    assert caller.start("touch a; echo own >&2", flag).finish().err == "own\n"


def test_quiet_does_not_hide_why_nothing_ran(caller):
    assert "/no/such" in caller.refusal("--quiet", "--read", "/no/such")


def test_a_limit_is_announced_with_its_flag(caller):
    outcome = caller.start("sleep 30", "--timeout", "50ms").finish()
    assert outcome.err.startswith("holdfast: stopped: ")
    assert "50 ms" in outcome.err and "--timeout" in outcome.err


def test_changes_of_earlier_runs_are_mentioned_in_their_own_project(caller):
    caller.ok("touch one")
    assert "1 earlier run " in caller.ok("touch two").said
    assert "2 earlier runs" in caller.ok("true").said
    assert caller.ok("true", cwd=caller.mkdir("~/other")).notices == []


def test_files_left_in_output_are_mentioned(caller):
    assert "/output" in caller.ok("touch /output/chart").said
    kept = caller.mkdir("~/kept")
    assert caller.ok("touch /output/chart", "--write", f"{kept}:/output").notices == []
    assert (kept / "chart").exists()


def test_files_left_in_workspace_are_mentioned_if_the_command_started_there(caller):
    assert "/workspace" in caller.ok("touch made", "--workdir", "none").said
    assert caller.ok("true", "--workdir", "none").notices == []
    assert caller.ok("touch /workspace/made").notices == []


@pytest.mark.parametrize("script", ["cat {}", "cat ~/data/table.csv", "cat ../data/table.csv"])
def test_a_path_outside_gets_a_hint_that_works(caller, script):
    path = caller.write("~/data/table.csv")
    assert f"--read {path}" in caller.sh(script.format(path)).said
    caller.ok(script.format(path), "--read", path)


def test_a_hidden_path_gets_a_hint(caller):
    path = caller.write(".env")
    said = caller.sh("cat .env").said
    assert "hidden" in said and f"--read {path}" in said


def test_a_read_only_path_gets_a_hint(caller):
    path = caller.write("~/data/table.csv")
    assert f"--write {path}" in caller.sh(f"echo > {path}", "--read", path.parent).said


def test_a_program_outside_gets_a_hint(caller):
    path = caller.program("~/tools/mine", "true")
    assert f"--read {path}" in caller.run(path).said


def test_output_alone_cannot_ask_whether_a_host_path_exists(caller):
    path = caller.write("~/data/table.csv")
    caller.program("probe", f"cat {path}")
    assert caller.run("./probe").notices == []


def test_no_hint_is_given_for_success_or_for_the_state_folder(caller):
    assert caller.sh(f"cat {caller.write('~/file')}; true").notices == []
    assert caller.sh(f"ls {caller.state}").notices == []


def test_a_hostile_program_name_is_escaped(caller):
    assert ESCAPED in caller.holdfast("run", HOSTILE).err
    assert ESCAPED in caller.run(HOSTILE).message


@pytest.mark.parametrize("flag", ["--read", "--policy", "--memory", "--workdir"])
def test_a_hostile_value_is_escaped(caller, flag):
    assert ESCAPED in caller.refusal(flag, HOSTILE)


def test_a_hostile_file_name_is_escaped_in_a_hint(caller):
    path = caller.write(f"~/{HOSTILE}")
    caller.link("innocent", path)
    outcome = caller.holdfast("run", "cat", "innocent")
    assert ESCAPED in outcome.err and "\x1b" not in outcome.err
