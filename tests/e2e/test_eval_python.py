"""Python cells."""

import re

import pytest
from evaluating import Notebook
from harness import user_only

pytestmark = user_only


@pytest.fixture
def notebook(caller):
    return Notebook(caller, "python")


def frames(error):
    return re.findall(r'File "(.*)", line (\d+)', error["traceback"])


def test_values(notebook):
    assert notebook.value("x = 20") is None
    assert notebook.value("x + 1") == "21"
    assert notebook.value("_ * 2") == "42"
    assert notebook.value("'é;' # ;") == "'é;'"
    for silent in ("'é'; x ; # hidden", "None", "if x: x", "# nothing"):
        assert notebook.value(silent) is None
    long = notebook.value("'é' * 2**20")
    assert long.endswith("é\n[cut at 1 MiB]") and len(long.encode()) <= 2**20


def test_errors_have_only_the_users_lines(notebook):
    notebook.ok("def half(n):\n    return n / 0")
    error = notebook.error("\n\nhalf(1)")
    assert (error["name"], error["message"]) == ("ZeroDivisionError", "division by zero")
    assert frames(error) == [("<cell 2>", "2"), ("<cell 1>", "2")]
    assert "return n / 0" in error["traceback"]
    for number, code in enumerate(["print('ran')\n1 +", "print('ran')\nreturn"], 3):
        result = notebook.run(code)
        assert (result.error["name"], result.stdout) == ("SyntaxError", "")
        assert frames(result.error) == [(f"<cell {number}>", "2")]
    assert notebook.error("input()")["name"] == "EOFError"
    assert notebook.error(r"raise ValueError('a\0b')")["message"] == r"a\x00b"


def test_await_and_interrupts(notebook):
    assert notebook.value("import asyncio, time\nawait asyncio.sleep(0, 5)") == "5"
    assert notebook.value("asyncio.run(asyncio.sleep(0, 6))") == "6"
    assert frames(notebook.error("await asyncio.sleep(0)\n1 / 0")) == [("<cell 3>", "2")]
    assert frames(notebook.interrupted("n = 1\ntime.sleep(30)").error) == [("<cell 4>", "2")]
    notebook.interrupted("try: await asyncio.sleep(30)\nfinally: n += 1")
    assert notebook.value("await asyncio.sleep(0, n)") == "2"


def test_cells_are_the_main_module(notebook):
    code = """
        import dataclasses, inspect, multiprocessing, pickle
        @dataclasses.dataclass
        class Point:
            x: int
        def double(point): return point.x * 2
        with multiprocessing.get_context("fork").Pool(1) as pool:
            doubled = pool.map(double, [pickle.loads(pickle.dumps(Point(4)))])
        __name__, doubled, inspect.getsource(double)[:10], Point.__annotations__["x"]
    """
    assert notebook.value(code) == "('__main__', [8], 'def double', <class 'int'>)"


def test_the_projects_modules_do_not_shadow_the_drivers(caller):
    for name in ("ast", "token", "traceback", "linecache", "signal"):
        caller.write(f"{name}.py", "mine = True")
    notebook = Notebook(caller, "python")
    assert notebook.value("import ast, linecache, token\nast.mine and token.mine") == "True"
    assert "    1 / 0\n" in notebook.error("1 / 0")["traceback"]
    assert notebook.value("import token\ntoken.mine") == "True"


def test_the_driver_outlasts_unruly_code(notebook):
    exited = notebook.run("import os, sys\nx = 1\nexit(3)")
    assert (exited.code, exited.error, exited.state_kept) == (3, None, True)
    forked = notebook.ok("pid = os.fork()\nif pid: os.wait()\nelse: print('child')\nbool(pid)")
    assert (forked.value, forked.stdout) == ("True", "child\n")
    assert notebook.ok("print(1); os.system('echo 2'); print(3, end='')").stdout == "1\n2\n3"
    notebook.ok("class Bad(Exception):\n  def __repr__(self): raise self\n  __str__ = __repr__")
    assert notebook.error("Bad()")["name"] == "Bad"
    assert notebook.value("sys.stdout = object(); os.closerange(3, 100); x") == "1"


def test_displays(notebook):
    notebook.ok("""
        class Rich:
            def __init__(self, text): self.text = text
            def __repr__(self): return "rich"
            def _repr_markdown_(self): return self.text
            def _repr_html_(self): return None
    """)
    shown = notebook.ok("display(Rich('a'), 1)\nRich('b')")
    assert shown.displays == [{"mime": "text/markdown", "data": text} for text in "ab"]
    assert (shown.stdout, shown.value) == ("rich\n1\n", "rich")
    assert notebook.ok("Rich").displays == []
    huge = notebook.ok("Rich('a' * 9 * 2**20)")
    assert huge.displays == [] and "8 MiB" in huge.stderr
