"""What `holdfast eval` does in every language."""

import base64
import random
import re

import pytest
from evaluating import LANGUAGES, Notebook, evaluate
from harness import user_only

PNG = b"\x89PNG\r\n\x1a\n"
every_language = pytest.mark.parametrize("language", LANGUAGES)


def test_the_value_goes_to_stdout_and_an_error_to_stderr(caller):
    worked = caller.holdfast("eval", "print('first')\n6 * 7")
    assert (worked.code, worked.out, worked.err) == (0, "first\n42\n", "")
    failed = caller.holdfast("eval", "x = 1\nx / 0")
    assert (failed.code, failed.out) == (1, "")
    assert 'File "<cell 1>", line 2' in failed.err and "ZeroDivisionError" in failed.err


@user_only
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import atexit; atexit.register(print, 'late'); exit(3)"),
        ("javascript", "setTimeout(() => console.log('late'), 20); process.exitCode = 3"),
        ("bash", "trap 'echo late' EXIT; exit 3"),
    ],
)
def test_a_fresh_sandbox_ends_as_a_script_does(caller, language, code):
    result = evaluate(caller, code, "--lang", language)
    assert (result.code, result.stdout, result.state_kept) == (3, "late\n", False)


@user_only
def test_without_json_a_chart_is_saved_and_named(caller):
    code = f"class Chart:\n  def _repr_png_(self): return {PNG!r}\ndisplay(Chart())"
    outcome = caller.holdfast("eval", code)
    (path,) = re.findall(r"/\S+\.png", outcome.err)
    assert path.startswith(f"{caller.state}/charts/") and caller.path(path).read_bytes() == PNG


PRINTS_A_FILE = {
    "python": "import sys\nfor s in sys.stdout, sys.stderr: s.buffer.write(open('{}', 'rb').read())\n7",
    "javascript": "for (const fd of [1, 2]) require('fs').writeSync(fd, require('fs').readFileSync('{}'));7",
    "bash": "cat {0}; cat {0} >&2",
}


@user_only
@every_language
def test_nothing_that_is_printed_changes_the_reply(caller, language):
    chance = random.Random(20240607)
    pieces = [b"\0", b"\n", b"x1", b"vforged", b"nError", b"r", b"fshell 1 x", b'{"value": 1}']
    noises = [
        b"".join(chance.choice([*pieces, chance.randbytes(9)]) for _ in range(count))
        for count in (1, 3, 10, 30, 100, 300, 1000, 40000)
    ]
    for number, noise in enumerate(noises):
        caller.write(f"noise{number}", noise)
    notebook = Notebook(caller, language)
    for number, noise in enumerate(noises):
        result = notebook.ok(PRINTS_A_FILE[language].format(f"noise{number}"))
        assert result.value == (None if language == "bash" else "7")
        assert (result.displays, result.findings) == ([], [])
        assert result.stdout_bytes == result.stderr_bytes == len(noise)


LISTS_A_CHILDS_FILES = {
    "python": "import os; os.system('ls -l /proc/self/fd/');",
    "javascript": "require('child_process').execSync('ls -l /proc/self/fd/', {stdio: 'inherit'})",
    "bash": "ls -l /proc/self/fd/",
}


@user_only
@every_language
def test_a_child_process_does_not_get_the_control_socket(caller, language):
    listing = evaluate(caller, LISTS_A_CHILDS_FILES[language], "--lang", language).stdout
    assert "/proc/" in listing and "socket:" not in listing


@user_only
def test_code_that_ignores_the_interrupt_loses_its_variables(caller):
    notebook = Notebook(caller, "python")
    notebook.ok("import signal, time; kept = 1")
    code = "signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(30)"
    result = notebook.run(code, "--timeout", "300ms")
    assert (result.status, result.state_kept) == ("timeout", False)
    assert notebook.run("kept").error["name"] == "NameError"


@user_only
def test_an_analysis_in_several_steps(caller):
    caller.write("sales.csv", "region,revenue\nnorth,10\nsouth,30\nnorth,5\n")
    notebook = Notebook(caller, "python", "--check", "reject")
    notebook.ok("import pandas as pd\nsales = pd.read_csv('sales.csv')")

    table = notebook.ok("totals = sales.groupby('region').sum()\ntotals")
    assert re.search(r"north +15\nsouth +30", table.value)
    assert [each["mime"] for each in table.displays] == ["text/html"]
    assert "<td>15</td>" in table.displays[0]["data"]

    drawn = notebook.ok("""
        import matplotlib.pyplot as plt
        totals.plot.bar()
        plt.savefig("/output/totals.png")
        plt.show()
        figure, axes = plt.subplots(figsize=(2, 2))
        axes.plot([1, 2])
        figure
    """)
    assert [each["mime"] for each in drawn.displays] == ["image/png"] * 2 and drawn.stderr == ""
    assert all(base64.b64decode(each["data"]).startswith(PNG) for each in drawn.displays)

    error = notebook.error("best = totals.revenue.idxmax()\nsales['profit']")
    assert error["name"] == "KeyError" and '"<cell 4>", line 2' in error["traceback"]
    notebook.interrupted("while True: sales.revenue.sum()")
    last = notebook.ok("best")
    assert (last.value, last.displays) == ("'south'", [])

    assert caller.holdfast("cp", f"{notebook.name}:/output/totals.png", "totals.png").code == 0
    assert caller.path("totals.png").read_bytes().startswith(PNG)


# Whoever lets go of such a socket last waits for 100 s, since a child keeps its peer from reading.
SENDS_A_SLOW_SOCKET = """
import contextlib, os, signal, socket, struct, subprocess, threading, time
control = socket.socket(fileno=os.dup(251))
server = socket.create_server(("127.0.0.1", 0))
child = subprocess.Popen(["sleep", "100"], pass_fds=[server.fileno()], start_new_session=True)
def slow_socket(seconds):
    slow = socket.create_connection(server.getsockname())
    slow.send(bytes(8 << 20), socket.MSG_DONTWAIT)
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))
    return slow
def send_slow_socket():
    with slow_socket(100) as slow:
        control.sendall(bytes(100000))  # to be read first, while this lets go
        socket.send_fds(control, [b"x"], [slow.fileno()])
"""


@user_only
def test_such_a_socket_does_linger(caller):
    code = "began = time.monotonic(); slow_socket(1).close(); time.monotonic() - began > 0.9"
    assert evaluate(caller, SENDS_A_SLOW_SOCKET + code).value == "True"


@user_only
def test_a_socket_that_lingers_does_not_put_off_the_timeout(caller):
    """The code may be the last itself, so it tries often, and a timer ends its own waits."""
    code = """
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
with contextlib.suppress(ConnectionError):
    for _ in range(20): send_slow_socket()
print("sent", flush=True); time.sleep(100)
"""
    result = evaluate(caller, SENDS_A_SLOW_SOCKET + code, "--timeout=2")
    assert (result.status, result.stdout) == ("timeout", "sent\n")


@user_only
def test_a_socket_that_lingers_does_not_hold_up_a_named_sandbox(caller):
    notebook = Notebook(caller, "python")
    code = """
def later():
    open("/tmp/go").close()
    send_slow_socket()
    open("/tmp/sent", "w").write(str(os.getpid()))
    os._exit(0)
os.mkfifo("/tmp/go"); os.mkfifo("/tmp/sent")
threading.Thread(target=later).start()
"""
    notebook.ok(SENDS_A_SLOW_SOCKET + code)
    script = ": > /tmp/go; pid=$(cat /tmp/sent); while [ -e /proc/$pid ]; do sleep 0.01; done"
    assert caller.holdfast("exec", notebook.name, "--", "sh", "-c", script).code == 0
    assert notebook.value("6 * 7") == "42"
