"""Runs on a terminal."""

import json
import shlex
import signal
import termios

import pytest
from machine import wait_until
from terminal import PROMPT, SHELL, Terminal, Tmux

# Quotes in the commands that are typed keep an echo from being taken for their output.


def at_terminal(caller, script, *flags):
    return Terminal(caller, caller.binary, "run", *flags, "--", "bash", "-c", script)


@pytest.fixture
def shell(caller):
    terminal = Terminal(caller, *SHELL)
    terminal.expect(PROMPT)
    return terminal


def last_exit_code(shell):
    shell.expect(PROMPT)
    shell.type("echo code=$?\n")
    return int(shell.expect(r"code=(\d+)\r")[1])


def test_the_command_has_a_terminal_of_its_own(caller):
    script = "[ -t 0 -a -t 1 -a -t 2 ] && echo $(tty) $(stat -Lc %d /dev/stdin) end > /dev/tty"
    terminal = at_terminal(caller, script)
    device = terminal.expect(r"/dev/pts/0 (\d+) end\r\n")[1]
    assert int(device) != caller.path(terminal.name).stat().st_dev
    assert terminal.exit_code() == 0


def test_without_a_terminal_there_is_no_dev_tty(caller):
    assert caller.attempt("open('/dev/tty')") == "ENXIO"


def test_with_every_stream_redirected_the_callers_terminal_is_out_of_reach(caller):
    probe = "sh -c ': > /dev/tty' < /dev/null > /dev/null 2>&1; echo code=$?"
    terminal = Terminal(caller, "bash", "-c", f"{probe}; $HF run {probe}")
    assert [terminal.expect(r"code=(\d+)\r")[1] for _ in range(2)] == ["0", "2"]


def test_typing_is_echoed_once_and_can_be_edited(caller):
    terminal = at_terminal(caller, 'echo ready; read -r line; echo "[$line]"')
    terminal.expect("ready\r\n")
    terminal.await_raw()
    terminal.type("helx\x7flo\r")
    assert terminal.expect(r"(?s)(.*)\[hello\]\r\n")[1] == "helx\b \blo\r\n"


def test_ctrl_d_ends_the_input(caller):
    terminal = at_terminal(caller, "echo lines=$(wc -l)")
    terminal.await_raw()
    terminal.type("one\rtwo\r\x04")
    terminal.expect("lines=2")


def test_what_was_typed_ahead_reaches_the_command(shell):
    shell.type("$HF run sh -c 'read x; echo \"[$x]\"'\nearly\n")
    shell.expect(r"\[early\]")


def test_all_output_arrives_before_the_exit(caller):
    terminal = at_terminal(caller, "seq 20000")
    assert terminal.expect(r"(?s)\A.*\n20000\r\n")[0].count("\r\n") == 20000


def test_the_size_is_passed_on_and_followed(caller):
    script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done"
    terminal = at_terminal(caller, script)
    terminal.expect("30 100")
    terminal.resize(41, 132)
    terminal.expect("41 132")


def test_ctrl_c_interrupts_the_command(caller):
    terminal = at_terminal(caller, "echo ready; exec sleep 100", "--result", "../result")
    terminal.expect("ready")
    terminal.await_raw()
    terminal.type("\x03")
    assert terminal.exit_code() == 130
    assert json.loads(caller.content("~/result"))["status"] == "cancelled"


def test_ctrl_c_is_the_commands_to_handle(caller):
    script = "trap 'echo caught; exit 0' INT; echo ready; while :; do sleep 0.05; done"
    terminal = at_terminal(caller, script)
    terminal.expect("ready")
    terminal.await_raw()
    terminal.type("\x03")
    terminal.expect("caught")
    assert terminal.exit_code() == 0


def test_ctrl_c_in_a_pipeline_cancels_the_run(shell):
    shell.type("true | $HF run sh -c 'echo rea\"\"dy; exec sleep 100'\n")
    shell.expect("ready")
    shell.type("\x03")
    assert last_exit_code(shell) == 130


@pytest.mark.parametrize("ending", ["exit", "crash", "timeout", "cancel"])
def test_the_terminals_settings_are_restored(caller, ending):
    script = {"exit": "exit", "crash": "kill -KILL $$"}.get(ending, "sleep 100")
    timeout = "500ms" if ending == "timeout" else "none"
    terminal = at_terminal(caller, f"stty raw -echo; echo ready; {script}", "--timeout", timeout)
    if ending == "cancel":
        terminal.expect("ready")
        terminal.job.signal(signal.SIGTERM)
    terminal.exit_code()
    assert terminal.settings() == terminal.first_settings


def test_the_command_starts_with_the_callers_settings(shell):
    shell.type("stty erase ^H; $HF run stty -a\n")
    shell.expect(r"erase = \^H")


def test_a_notice_starts_on_a_restored_terminal(caller):
    at_terminal(caller, "touch made").expect(r"1 file changed[^\r\n]*\r\n")


@pytest.mark.parametrize("pipe", ["", "true | "], ids=["interactive", "in-a-pipeline"])
def test_ctrl_z_stops_the_whole_sandbox_and_fg_resumes_it(shell, caller, pipe):
    flag = caller.mkdir("~/flags") / "go"
    code = f"""
import os, subprocess, time
subprocess.Popen(["sleep", "100"], start_new_session=True); print("rea" "dy", flush=True)
while not os.path.exists("{flag}"): time.sleep(0.02)
raise SystemExit(7)
"""
    caller.write("wait.py", code)
    shell.type(f"{pipe}$HF run --write ~/flags python3 -S wait.py\n")
    shell.expect("ready")
    if not pipe:
        shell.await_raw()
    sleeper = shell.job.descendants()[-1]
    shell.type("\x1a")
    shell.expect("Stopped")
    assert shell.settings() == shell.first_settings
    wait_until(sleeper.is_stopped, "the command's child to stop")
    shell.expect(PROMPT)
    shell.type("fg\n")
    wait_until(lambda: not sleeper.is_stopped(), "the command's child to go on")
    flag.touch()
    assert last_exit_code(shell) == 7


def test_keys_reach_the_command_again_after_fg(shell):
    shell.type('$HF run sh -c \'echo rea""dy; read x; echo "[$x]"\'\n')
    shell.expect("ready")
    shell.await_raw()
    shell.type("\x1a")
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    shell.type("fg\n")
    shell.await_raw()
    shell.type("back\r")
    shell.expect(r"\[back\]")


def test_the_timeout_holds_while_the_run_is_stopped(shell):
    shell.type("$HF run --timeout 1s sh -c 'echo rea\"\"dy; kill -STOP $$'\n")
    shell.expect("(?s)ready.*ran for more than")


def test_a_background_job_leaves_the_terminal_to_the_shell(shell):
    shell.type('$HF run sh -c \'echo rea""dy; read x; echo "[$x]"\' &\n')
    shell.expect("ready")
    assert shell.settings() == shell.first_settings
    shell.type("echo the she''ll\n")
    shell.expect("the shell")
    shell.type("fg\n")
    shell.await_raw()
    shell.type("mine\r")
    shell.expect(r"\[mine\]")


def test_a_background_job_runs_to_its_end(shell):
    shell.type("$HF run sh -c 'exit 5' & wait $!\n")
    assert last_exit_code(shell) == 5


def test_closing_the_terminal_ends_the_sandbox(caller):
    terminal = at_terminal(caller, "echo ready; sleep 100")
    terminal.expect("ready")
    family = terminal.job.descendants()
    terminal.hang_up()
    assert terminal.exit_code() != 0
    assert all(process.has_ended() for process in family)


def test_a_redirected_stream_is_no_terminal_and_keeps_its_bytes(caller):
    script = shlex.quote("[ -t 0 -a ! -t 1 -a -t 2 ] && echo out && echo err >&2")
    terminal = Terminal(caller, "bash", "-c", f"$HF run sh -c {script} > ~/out")
    assert terminal.expect(r"err\r*\n")[0] == "err\r\n"
    assert terminal.exit_code() == 0
    assert caller.path("~/out").read_bytes() == b"out\n"


def test_json_on_a_terminal_captures_the_output(caller):
    terminal = at_terminal(caller, "echo out", "--json")
    assert json.loads(terminal.expect(r"\{.*\}\r\n")[0])["stdout"] == "out\n"


def test_on_a_terminal_there_is_no_default_timeout(caller):
    terminal = Terminal(caller, caller.binary, "policy", "show")
    assert terminal.expect(r"timeout_seconds: (\S+)\r")[1].strip('"') == "none"


def test_the_terminal_takes_none_of_the_commands_processes(caller):
    assert at_terminal(caller, "/bin/true; exit", "--processes=2").exit_code() == 0


@pytest.mark.parametrize(
    "request_number",
    [termios.TIOCSTI, termios.TIOCSTI | 1 << 32, termios.TIOCLINUX],
    ids=["TIOCSTI", "TIOCSTI-with-high-bits", "TIOCLINUX"],
)
def test_the_command_cannot_type_into_a_terminal(caller, request_number):
    code = f"""
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for request in ({termios.TIOCGWINSZ}, {request_number}):
    failed = libc.ioctl(0, ctypes.c_ulong(request), ctypes.create_string_buffer(8))
    print(errno.errorcode[ctypes.get_errno()] if failed else "ok")
"""
    terminal = at_terminal(caller, f"python3 -Sc {shlex.quote(code)}", "--result", "../result")
    terminal.expect("ok\r\nEPERM\r\n")
    terminal.exit_code()
    assert json.loads(caller.content("~/result"))["denials"][0]["target"].startswith("ioctl")


class TestInTmux:
    def test_bash_has_job_control(self, caller):
        tmux = Tmux(caller)
        tmux.enter("$HF run --env 'PS1=box> ' bash --norc")
        tmux.await_prompt("box>")
        tmux.enter("sh -c 'echo slee\"\"ping; exec sleep 100'")
        tmux.expect("^sleeping")
        tmux.press("C-z")
        tmux.expect("Stopped")
        tmux.await_prompt("box>")
        tmux.enter("echo inside=$HOLDFAST; exec sh -c 'exit 3'")
        tmux.await_prompt(PROMPT)
        tmux.enter("echo code=$?")
        tmux.expect("(?s)^inside=1$.*^code=3$")
        assert "no job control" not in tmux.screen()

    def test_vim_edits_resizes_and_suspends(self, caller):
        caller.write("notes", "first line\n")
        tmux = Tmux(caller)
        tmux.enter("$HF run --workdir write vim -u NONE -N notes")
        tmux.expect("^first line")
        tmux.press("o", "second line", "Escape", "0")
        tmux.expect(r"(?s)^second line$(?!.*INSERT)")
        tmux.press("C-z")
        tmux.expect("Stopped")
        tmux.await_prompt(PROMPT)
        tmux.call("resize-window", "-x", "70", "-y", "20")
        tmux.enter("fg")
        tmux.expect("^second line")
        # A message would be wiped by the redraw, if the resize came after it.
        tmux.enter(r":set laststatus=2 statusline=size\ %{&columns}\ %{&lines}")
        tmux.expect("^size 70 20")
        tmux.enter(":wq")
        tmux.await_prompt(PROMPT)
        assert caller.content("notes") == "first line\nsecond line\n"

    def test_the_python_prompt_has_history_and_ctrl_c(self, caller):
        tmux = Tmux(caller)
        tmux.enter("$HF run python3 -q")
        tmux.await_prompt(">>>")
        tmux.enter("6 * 7")
        tmux.expect(r"^42\n>>>")
        tmux.press("Up", "0", "Enter")
        tmux.expect(r"^420\n>>>")
        tmux.enter("for _ in iter(lambda: print(end='busy\\r', flush=True), 1): pass")
        tmux.press("Enter")
        tmux.expect("^busy")
        tmux.press("C-c")
        tmux.expect("KeyboardInterrupt")
        tmux.await_prompt(">>>")
        tmux.press("C-d")
        tmux.await_prompt(PROMPT)
