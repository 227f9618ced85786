"""Commands in a named sandbox: streams, signals, terminals and limits, alone and side by side."""

import signal

import pytest
from harness import CANARY, NOTHING_RAN, guest, root_only, user_only
from machine import wait_until
from named import WAS_STOPPED, await_end, python, stored
from reviewing import succeed
from terminal import PROMPT, SHELL, Terminal

HOLD = python("import time; held = b'x' * (200 << 20); time.sleep(10)")
SPIN = python("import time\nwhile time.process_time() < 5: pass")
CROWD = python("""
    import os, time
    children = []
    try:
        for _ in range(60):
            children.append(os.fork() or time.sleep(30) or os._exit(0))
    finally:
        time.sleep(0.2)  # Without a cgroup they are counted now and then.
        for child in children:
            os.kill(child, 9); os.waitpid(child, 0)
""")
DAEMONS = "(setsid sleep 601 &); (trap '' TERM HUP; exec sleep 602) & "


@user_only
class TestStreams:
    def test_results(self, box):
        result = box.sh("echo out; echo err >&2; exit 7")
        assert (result.code, result.stdout, result.stderr) == (7, "out\n", "err\n")
        assert (box.sh("kill -SEGV $$").code, box.run("absent").code) == (139, 127)
        assert box.run("/etc/passwd").code == 126

    def test_input_and_output_pass_unchanged(self, caller, box):
        caller.write("~/data", bytes(range(256)) * 8000)
        caller.on_host("$HF exec work cat < ~/data | $HF exec work cat | cmp - ~/data")

    def test_a_reader_that_leaves_ends_the_command(self, caller, box):
        assert caller.on_host("$HF exec work yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141\n"
        assert caller.on_host("yes | $HF exec work head -1") == "y\n"

    def test_a_reader_that_stalls_holds_up_no_other_command(self, box):
        job = box.start("yes").expect("y\n")
        box.ok("true")
        job.signal(signal.SIGSTOP)
        box.ok("true")

    def test_options_hold_for_one_command(self, caller, create):
        caller.mkdir("sub")
        box = create("--env=A=policy")
        look = "echo $(pwd -P) $A $B"
        flags = ("--cwd=sub", "--env=A=own", "--env=B")
        assert box.prints(look, *flags, env={"B": "b"}) == f"{caller.project}/sub own b"
        assert box.prints(look, env={"B": "b"}) == f"{caller.project} policy"
        assert box.prints("pwd", "--cwd=/tmp") == "/tmp"
        assert box.run("--cwd=absent", "true").code == NOTHING_RAN

    def test_a_command_can_lower_limits_and_not_raise_them(self, create):
        box = create("--timeout=30", "--max-output=4K")
        for flag in ("--timeout=31", "--timeout=none", "--max-output=5K"):
            result = box.run(flag, "touch", "/tmp/ran")
            assert (result.status, result.code) == ("rejected", NOTHING_RAN), flag
        assert box.prints("ls /tmp", "--timeout=30", "--max-output=4K") == ""
        assert not box.ok("seq 500").truncated and box.ok("seq 5000").truncated
        assert box.ok("seq 500", "--max-output=1K").truncated

    def test_what_the_background_prints_is_dropped(self, box):
        box.ok(
            "mkfifo /tmp/go /tmp/done; (cat /tmp/go; seq 99999; seq 9 >&2; echo $? >/tmp/done) &"
        )
        result = box.ok("echo > /tmp/go; cat /tmp/done", "--timeout=20")
        assert (result.stdout, result.stderr) == ("0\n", "")

    def test_a_background_process_that_never_stops_printing(self, box):
        box.ok("yes &")
        assert box.prints("echo mine") == "mine"
        assert not box.await_process("yes").has_ended()

    def test_a_background_server_answers_later_commands(self, box):
        server = """
            import os, socket
            door = socket.create_server(("127.0.0.1", 8000))
            os.fork() or door.accept()[0].send(b"hello")
        """
        box.ok(python(server))
        assert box.prints("cat < /dev/tcp/127.0.0.1/8000") == "hello"


@user_only
class TestSideBySide:
    def test_48_and_no_more(self, caller, box):
        jobs = [box.start(f"echo up; read -r line; echo $line; exit {n}") for n in range(48)]
        for job in jobs:
            job.expect("up\n")
        result = box.run("true")
        assert result.status == "rejected" and "48" in result.message
        for number, job in enumerate(jobs):
            job.send(f"line {number}\n")
        for number, job in enumerate(jobs):
            result = box.finish(job)
            assert (result.code, result.stdout) == (number, f"up\nline {number}\n")
        succeed(caller, "log", "--verify")

    def test_usage_is_the_commands_own(self, box):
        bystander = box.bystander()
        busy = "import time; held = b'x' * (60 << 20)\nwhile time.process_time() < 0.2: pass"
        usage = box.ok(python(busy)).usage
        assert usage["cpu_ms"] >= 180 and usage["memory_peak_bytes"] >= 60 << 20
        quiet = box.assert_unharmed(bystander).usage
        assert quiet["cpu_ms"] < usage["cpu_ms"] and quiet["memory_peak_bytes"] < 60 << 20

    def test_a_signal_to_its_group_reaches_no_other_command(self, box):
        bystander = box.bystander()
        assert box.sh("kill -KILL 0").code == 137
        box.assert_unharmed(bystander)

    @pytest.mark.parametrize("name", ["KILL", "STOP"])
    def test_a_signal_to_its_parent_does_not_lift_the_timeout(self, box, name):
        job = box.start(f"echo up; read -r _; kill -{name} $PPID; sleep 30", "--timeout=500ms")
        job.expect("up")
        sleeper = box.processes()[-1]
        assert box.finish(job, "\n").code in (124, 137)
        await_end([sleeper])
        assert WAS_STOPPED not in box.ok("true").said


@user_only
class TestSignals:
    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    def test_cancel_that_command_alone(self, box, number):
        bystander = box.bystander()
        job = box.start("echo up; exec sleep 100").expect("up")
        job.signal(number)
        result = box.finish(job)
        assert (result.status, result.code) == ("cancelled", 128 + number)
        box.assert_unharmed(bystander)

    def test_are_the_commands_to_handle(self, box):
        job = box.start("trap 'echo caught' USR1; echo up; until read -rt 0.05; do :; done")
        job.expect("up").signal(signal.SIGUSR1)
        box.assert_unharmed(job.expect("caught"))

    def test_a_killed_caller_takes_its_command_along(self, box):
        earlier = box.leave_sleeper()
        job = box.start(f"{DAEMONS} wait")
        daemons = [box.await_process(f"sleep {seconds}") for seconds in (601, 602)]
        job.signal(signal.SIGKILL)
        await_end(daemons)
        box.ok("true")
        assert not earlier.has_ended()

    def test_what_the_creator_ignored_is_not_ignored_for_good(self, caller, create):
        caller.on_host("trap '' INT HUP; $HF create work")
        assert caller.on_host("$HF exec work grep SigIgn /proc/self/status").split()[1] == "0" * 16


@user_only
class TestTerminal:
    def test_typing_and_size(self, caller, box):
        script = "trap 'stty size' WINCH; stty size; until read -rt 0.05 x; do :; done; echo [$x]"
        terminal = Terminal(caller, *box.command(script))
        terminal.expect("30 100")
        terminal.await_raw()
        terminal.resize(41, 132)
        terminal.expect("41 132")
        terminal.type("helx\x7flo\r")
        terminal.expect(r"\[hello\]")
        assert terminal.exit_code() == 0 and terminal.settings() == terminal.first_settings

    @pytest.mark.parametrize("ending", ["ctrl-c", "killed supervisor"])
    def test_is_restored(self, caller, box, ending):
        terminal = Terminal(caller, *box.command("echo ready; exec sleep 100"))
        terminal.expect("ready")
        terminal.await_raw()
        terminal.type("\x03") if ending == "ctrl-c" else box.kill()
        assert terminal.exit_code() == (130 if ending == "ctrl-c" else 137)
        assert terminal.settings() == terminal.first_settings

    @pytest.mark.parametrize("pipe", ["", "true | "], ids=["interactive", "in-a-pipeline"])
    def test_ctrl_z_stops_that_command_and_fg_resumes_it(self, caller, box, pipe):
        earlier = box.leave_sleeper()
        shell = Terminal(caller, *SHELL)
        shell.type(f"{pipe}$HF exec work sh -c 'echo rea\"\"dy; exec sleep 100'\n")
        shell.expect("ready")
        sleeper = box.await_process("sleep 100")
        if not pipe:
            shell.await_raw()
        shell.type("\x1a")
        shell.expect(f"(?s)Stopped.*{PROMPT}")
        wait_until(sleeper.is_stopped, "the command to stop")
        box.ok("true")
        assert not earlier.is_stopped()
        shell.type("fg; echo code=$?\n")
        wait_until(lambda: not sleeper.is_stopped(), "the command to go on")
        sleeper.kill()
        shell.expect("code=137")

    def test_a_background_process_outlasts_it(self, caller, box):
        script = "mkfifo /tmp/go /tmp/done; (cat /tmp/go; echo hi; echo $? > /tmp/done) & exit"
        assert Terminal(caller, *box.command(script)).exit_code() == 0
        assert box.prints("echo > /tmp/go; cat /tmp/done", "--timeout=5") == "0"


@root_only
class TestLimits:
    """Every hog ends by itself if its limit fails."""

    @pytest.fixture(autouse=True, params=["cgroups", "no cgroups"])
    def means(self, request, caller):
        if request.param == "no cgroups":
            caller.mount("/sys/fs/cgroup", "-t", "tmpfs", "-o", "ro", "tmpfs")

    def hit(self, box, script, *flags):
        """The result of a hog, which a command and a background process must survive."""
        sleeper, bystander = box.leave_sleeper(), box.bystander()
        result = box.sh(script, *flags)
        assert result.cause == "limit", result
        box.assert_unharmed(bystander)
        after = box.ok("true")
        assert (after.denials, sleeper.has_ended()) == ([], False)
        return result

    def test_time(self, box):
        result = self.hit(box, f"{DAEMONS} echo so far; wait", "--timeout=300ms")
        assert (result.status, result.code, result.stdout) == ("timeout", 124, "so far\n")
        assert box.prints("grep -lx sleep /proc/[0-9]*/comm | wc -l") == "1"

    def test_cpu_time(self, create):
        assert self.hit(create("--cpu-time=200ms"), f"({SPIN} &) | cat").status == "cpu_limit"

    @guest
    def test_memory(self, create):
        result = self.hit(create("--memory=96M"), HOLD)
        assert (result.status, result.code) == ("memory_limit", 137)

    def test_processes(self, create):
        assert self.hit(create("--processes=20"), CROWD).status == "process_limit"

    def test_storage(self, create):
        box = create("--storage=8M")
        sleeper = box.leave_sleeper()
        assert box.sh("head -c 20M /dev/zero > /tmp/big && sleep 10").status == "storage_limit"
        box.ok("sleep 0.1; ls /tmp/big")
        assert box.sh("head -c 9M /dev/zero > more && sleep 10").status == "storage_limit"
        box.ok("rm -f /tmp/big more")
        box.ok("head -c 4M /dev/zero > fits; sleep 0.1")
        assert not sleeper.has_ended()


@user_only
class TestLimitsOverTime:
    def test_the_policys_timeout_is_for_each_command_and_not_the_background(self, create):
        box = create("--timeout=400ms")
        sleeper = box.leave_sleeper()
        assert box.sh("sleep 30").status == "timeout"
        box.ok("true")
        assert not sleeper.has_ended()

    def test_cpu_time_does_not_add_up(self, create):
        box = create("--cpu-time=250ms")
        for _ in range(3):
            box.ok(SPIN.replace("< 5", "< 0.1"))

    @pytest.mark.parametrize(
        "hog", [HOLD, "head -c 30M /dev/zero > /tmp/big; sleep 10"], ids=["memory", "storage"]
    )
    def test_a_hog_in_the_background_is_ended(self, caller, create, hog):
        gate = caller.mkdir("~/gate")
        box = create("--memory=96M", "--storage=8M", f"--write={gate}")
        box.ok(f"(until [ -e {gate}/open ]; do sleep 0.02; done; {hog} && touch /tmp/survived) &")
        caller.write(gate / "open")
        wait_until(lambda: len(box.processes()) <= 2, "the hog to end")
        assert WAS_STOPPED not in box.ok("test ! -e /tmp/survived").said

    def test_a_sandbox_that_is_full_of_processes_can_be_stopped(self, create):
        box = create("--processes=8")
        fill = "import os, time\nfor _ in range(30): os.fork() or time.sleep(30) or os._exit(0)"
        box.sh(python(fill))
        result = box.run("sh", "-c", "true | true | true")
        assert result.status == "process_limit", result
        box.do("stop")
        box.ok("true | true | true")

    def test_files_of_a_snapshot_take_no_storage(self, box, create):
        box.ok("head -c 12M /dev/zero > /tmp/big")
        box.save("base")
        small = create("--from=base", "--storage=4M", name="small")
        small.ok("head -c 1M /tmp/big > /tmp/part; sleep 0.1")

    def test_stopping_does_not_renew_the_storage(self, create):
        box = create("--storage=8M")
        box.ok("head -c 6M /dev/zero > /tmp/first")
        box.do("stop")
        assert box.sh("head -c 6M /dev/zero > /tmp/next && sleep 3").status == "storage_limit"


@pytest.mark.usefixtures("as_in_docker")
class TestProcessIsolation:
    FLAGS = ("--isolation=process", "--workdir=write")

    def test_commands_side_by_side(self, caller, create):
        caller.write("~/private")
        box = create(*self.FLAGS)
        sleeper = box.leave_sleeper()
        job = box.start("echo up; read -r _; chmod 600 $TMPDIR/note && cat $TMPDIR/note")
        job.expect("up")
        result = box.ok("echo kept > $TMPDIR/note; chmod 640 $TMPDIR/note; touch made")
        assert result.isolation == "process" and caller.path("made").exists()
        assert CANARY not in box.sh(f"cat {caller.path('~/private')}").stdout
        assert box.sh(f"{DAEMONS} wait", "--timeout=200ms").status == "timeout"
        assert box.assert_unharmed(job).stdout == "up\nkept\n"
        assert not sleeper.has_ended()
        box.kill()
        assert box.prints("cat $TMPDIR/note") == "kept"

    @user_only
    def test_copies_and_forks(self, caller, create):
        box = create(*self.FLAGS)
        home = box.prints("echo $HOME")
        succeed(caller, "cp", "-", box.at(f"{home}/note"), feed="first")
        box.leave_sleeper()
        twin = box.fork("twin")
        assert twin.prints("cat ~/note; echo second > ~/note") == "first"
        assert twin.sh(f"cat {home}/note").code != 0
        assert succeed(caller, "cp", box.at(f"{home}/note"), "-").out == "first"
        assert caller.holdfast("cp", box.at(caller.write("~/private")), "-").code == NOTHING_RAN
        box.do("rm")
        twin.do("rm")
        assert stored(caller, "files") == stored(caller, "scratch") == []
