"""The command's environment variables."""

import os

import pytest
from harness import CANARY, SYSTEM_PATH

THREAD_HINTS = {"GOMAXPROCS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "CARGO_BUILD_JOBS"}


def environment(caller, *flags, **variables):
    result = caller.started(*flags, "/usr/bin/env", "-0", env=variables)
    entries = [entry.split("=", 1) for entry in result.stdout.split("\0")[:-1]]
    assert len(dict(entries)) == len(entries), "a name is given twice"
    return dict(entries)


def test_the_default_is_a_short_list(caller):
    inside = environment(caller, "--cpus", "none")
    assert inside.pop("USER") == inside.pop("LOGNAME") == caller.prints("id -un")
    expected = {"PATH": SYSTEM_PATH, "HOME": str(caller.home), "LANG": "C.UTF-8", "HOLDFAST": "1"}
    assert inside == expected


def test_locale_terminal_and_time_zone_pass(caller):
    given = {"LC_TIME": "C", "LC_ALL": "C.UTF-8", "TERM": "vt100", "TZ": "Asia/Tokyo"}
    assert given.items() <= environment(caller, **given).items()


@pytest.mark.parametrize(
    "name",
    ["AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "https_proxy", "PYTHONPATH", "PATH_X", "X" * 200],
    ids=lambda name: name[:24],
)
def test_any_other_variable_passes_only_when_named(caller, name):
    assert name not in environment(caller, **{name: CANARY})
    assert environment(caller, "--env", name, **{name: CANARY})[name] == CANARY


@pytest.mark.parametrize("value", ["", "a=b", " spaced ", "two\nlines", "$HOME", "é"])
def test_a_value_is_set_as_typed(caller, value):
    assert environment(caller, "--env", f"NAME={value}")["NAME"] == value


def test_a_set_value_beats_the_callers_and_the_default(caller):
    given = {"LANG": "C", "HOME": "/tmp", "OMP_NUM_THREADS": "7"}
    flags = [f"--env={name}={value}" for name, value in given.items()]
    assert given.items() <= environment(caller, *flags).items()


def test_the_last_flag_for_a_name_wins(caller):
    assert environment(caller, "--env", "A=1", "--env", "A=2")["A"] == "2"
    assert environment(caller, "--env", "A=1", "--env", "A", A="host")["A"] == "host"
    assert environment(caller, "--env", "A", "--env", "A=1", A="host")["A"] == "1"


def test_passing_a_variable_that_is_not_set_gets_a_notice(caller):
    result = caller.ok('test -z "${ABSENT+set}"', "--env", "ABSENT")
    assert "ABSENT is not set" in result.said


def test_thread_hints_follow_the_cpu_limit(caller):
    inside = environment(caller, "--cpus", "1")
    assert {inside[name] for name in THREAD_HINTS} == {"1"}
    cores = len(os.sched_getaffinity(0))
    assert environment(caller, "--cpus", "4000")["GOMAXPROCS"] == str(cores)


def test_a_caller_without_path_or_home_gets_both(caller):
    inside = environment(caller, PATH=None, HOME=None, HOLDFAST_HOME=caller.state)
    assert "/usr/bin" in inside["PATH"].split(":")
    caller.ok("touch ~/file", env={"HOME": None, "HOLDFAST_HOME": caller.state})


def test_a_toolchain_variable_passes_only_if_its_folder_is_shown(caller):
    jdk = caller.mkdir("~/jdk")
    assert "JAVA_HOME" not in environment(caller, JAVA_HOME=jdk)
    assert environment(caller, "--read", jdk, JAVA_HOME=jdk)["JAVA_HOME"] == str(jdk)


def test_the_commands_variables_do_not_steer_holdfast(caller):
    elsewhere = caller.home / "elsewhere"
    caller.ok("touch made", "--env", f"HOLDFAST_HOME={elsewhere}")
    assert not elsewhere.exists()
    caller.write("~/tools/bin/file")
    assert not caller.sees("~/tools/bin/file", "--env", f"PATH={caller.home}/tools/bin:/usr/bin")
