"""JavaScript cells."""

import re

import pytest
from evaluating import Notebook
from harness import user_only

pytestmark = user_only


@pytest.fixture
def notebook(caller):
    return Notebook(caller, "javascript")


def frames(error):
    return re.findall(r"^ +at (.*)", error["traceback"], re.MULTILINE)


def test_values_and_declarations(notebook):
    assert notebook.value("const a = [1]; a.push(2); let b = 1; class Map {}") is None
    assert (
        notebook.value("const a = 'again'\nfunction f() { return b }\n[a, f()]") == "[ 'again', 1 ]"
    )
    assert notebook.value("for (const n of [1, 2])\n  b += n") is None
    assert notebook.value("{b, text: `${b}!`}") == "{ b: 4, text: '4!' }"
    assert notebook.value("await new Promise((done) => setTimeout(done, 1, 5n))") == "5n"
    assert notebook.value("Promise.resolve(null)") == "null"
    for _ in range(2):
        assert notebook.value("await new Promise((f) => process.stdin.on('end', f).resume()); 1")
    shown = notebook.ok("display('image/png', Buffer.from('a')); display('text/html', '<p>')")
    assert [each["data"] for each in shown.displays] == ["YQ==", "<p>"] and shown.value is None


def test_modules_come_from_the_current_folder(caller):
    caller.write("old.js", "exports.n = 1")
    caller.write("new.mjs", "export const n = 2; export default 3")
    code = """
        import three, {n as two} from "./new.mjs"
        require("./old").n + (await import("./new.mjs")).n + two + three
    """
    assert Notebook(caller, "javascript").value(code) == "8"


def test_errors_have_only_the_users_lines(notebook):
    notebook.ok("function fail() {\n  throw new RangeError('no')\n}")
    error = notebook.error("1\nfail()")
    assert (error["name"], error["message"]) == ("RangeError", "no")
    assert frames(error) == ["fail (<cell 1>:2:9)", "<cell 2>:2:1"]
    assert frames(notebook.error("1 +\n)")) == ["<cell 3>:2:1"]
    assert notebook.error("throw 'text'")["message"] == "text"
    assert notebook.error("await new Promise(() => setTimeout(fail))")["name"] == "RangeError"
    assert notebook.error("Promise.reject(new URIError()); 1")["name"] == "URIError"
    exited = notebook.run("process.exit(3); console.log('not reached')")
    assert (exited.code, exited.stdout, exited.state_kept) == (3, "", True)


def test_interrupts_keep_variables_and_timers(notebook):
    notebook.ok("let ticks = 0; setInterval(() => ticks++, 5); undefined")
    notebook.interrupted("while (true) console.log('busy')")
    notebook.interrupted("await new Promise(() => {})")
    assert notebook.ok("console.log(ticks > 5)").stdout == "true\n"
