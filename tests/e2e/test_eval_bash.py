"""Bash cells."""

import pytest
from evaluating import Notebook
from harness import user_only

pytestmark = user_only


@pytest.fixture
def notebook(caller):
    return Notebook(caller, "bash")


def test_variables_functions_and_the_folder_last(notebook):
    notebook.ok(
        "x=1; declare -A map=([a]=b); greet() { echo hello; }; cd /tmp; IFS=:; read() { :; }"
    )
    result = notebook.ok('cat; echo "$x ${map[a]} $(greet) $PWD"')
    assert (result.stdout, result.value) == ("1 b hello /tmp\n", None)


def test_errors_have_the_users_lines(notebook):
    missing = notebook.run("true\nno-such-program")
    assert (missing.code, missing.error["name"]) == (127, "ExitStatus")
    assert "line 2: no-such-program: command not found" in missing.stderr
    assert "<cell 1>, line 2" in missing.error["traceback"]
    assert "line 2: syntax error" in notebook.run("true\nif then").stderr
    notebook.ok("false; true")


def test_leaving_a_cell_keeps_the_shell(notebook):
    notebook.ok("x=1; leave() { exit 3; echo no; }; fail() { false; echo no; }")
    for code, status in [("leave", 3), ("set -euo pipefail; fail", 1), ("return 4", 4)]:
        result = notebook.run(f"{code}; echo no")
        assert (result.code, result.stdout, result.state_kept) == (status, "", True)
    notebook.ok("break")
    assert notebook.ok('(exit 5); echo "$? $x"').stdout == "5 1\n"


def test_an_interrupt_stops_loops_at_any_depth(notebook):
    notebook.ok("nap() { while :; do sleep 30; echo no; done; }")
    assert notebook.interrupted("x=1; while :; do :; done; echo no").stdout == ""
    assert notebook.interrupted("while :; do nap; echo no; done").stdout == ""
    assert notebook.ok("echo $x").stdout == "1\n"
