"""System calls that fail during a launch. scripts/strain tries each one; these once went wrong."""

import json
import os
import subprocess

import pytest
from harness import CANARY, NOTHING_RAN, needs_root, user_only
from machine import wait_until

STAT = "newfstatat"
READLINK = "?readlink,readlinkat"


def failing(caller, calls, *words, options=()):
    """`holdfast WORDS`, in which these calls fail with EIO."""
    inject = f"inject={calls}:error=EIO:syscall=getpid"  # The filter would ask init about -1.
    strace = ("strace", "-o/dev/null", *options, "-e", inject)
    no_leak_check = {"ASAN_OPTIONS": f"{caller.env['ASAN_OPTIONS']}:detect_leaks=0"}  # It traces.
    return caller.spawn(*strace, caller.binary, *words, env=no_leak_check).finish()


def assert_refused(outcome):
    assert (outcome.code, outcome.out) == (NOTHING_RAN, ""), outcome
    assert "Input/output error" in outcome.err


@pytest.mark.parametrize(("calls", "name"), [(STAT, "app"), (READLINK, ".env")])
def test_a_failed_lookup_shows_no_hidden_file(caller, calls, name):
    caller.write("app/key.pem")
    caller.link(".env", caller.write("settings"))
    words = ("--hide=*.pem", "--", "sh", "-c", "echo ran; cat app/key.pem settings")
    assert caller.holdfast("run", *words).out == "ran\n"
    assert_refused(failing(caller, calls, "run", *words, options=("-P", caller.path(name))))


@pytest.mark.parametrize(
    ("calls", "name"),
    [
        ("faccessat2", ".git/modules"),
        ("read", ".git/config"),
        ("getdents64", ".git"),
        ("getdents64", ".git/hooks"),
        (READLINK, "policy.json"),
    ],
)
def test_a_failed_lookup_leaves_no_file_unguarded(caller, calls, name):
    caller.write("policy.json", "{}")
    caller.write(".git/config", "[core]\nhookspath = own-hooks\n")
    caller.link(".git/hooks/pre-push", caller.write("script"))
    caller.write(".git/modules/part/config")
    caller.write(".git/modules/part/hooks/pre-push")
    caller.write("own-hooks/pre-push")
    guarded = "policy.json .git/config script .git/modules/part/config own-hooks/pre-push"
    script = f"for file in {guarded} free; do echo {CANARY} >>$file && echo $file; done"
    words = ("--workdir=write", "--policy=policy.json", "--", "sh", "-c", script)
    assert caller.holdfast("run", *words).out == "free\n"
    assert_refused(failing(caller, calls, "run", *words, options=("-P", caller.path(name))))


def test_a_failure_before_the_exec_is_not_blamed_on_the_program(caller):
    assert_refused(failing(caller, "setpgid", "run", "--", "echo", "ran", options=("-f",)))


@pytest.mark.parametrize(("calls", "options"), [("memfd_create", ["-f"]), ("recvmsg", [])])
def test_a_sandbox_whose_creator_hears_nothing_does_not_run_on(caller, create, calls, options):
    name = f"unheard-{os.urandom(4).hex()}"

    def is_running():
        return subprocess.run(["pgrep", "-f", f"^holdfast-warden {name}"]).returncode == 0

    assert failing(caller, calls, "create", name, options=options).code == NOTHING_RAN
    wait_until(lambda: not is_running(), "its supervisor to end")
    create(name=name)
    assert is_running()


def test_a_failed_look_at_the_project_does_not_crash_a_named_supervisor(caller, create):
    options = ("-f", "-P", caller.project)
    words = ("create", "work", "--hide=*.pem")
    assert_refused(failing(caller, f"{STAT},fstat:when=1", *words, options=options))
    create("--hide=*.pem")


@pytest.mark.parametrize("answer", [1, 2])
def test_a_command_that_may_have_begun_is_not_said_to_have_not(caller, answer):
    """Init has the command before it answers, and does not wait for its answers to be read."""
    assert failing(caller, "recvmsg:when=1000", "run", "--", "true").code == 0
    outcome = failing(caller, f"recvmsg:when={answer}", "run", "--json", "--", "sleep", "30")
    result = json.loads(outcome.out)
    assert (outcome.code, result["status"], result["cause"]) == (137, "crashed", "sandbox")
    assert "Input/output error" in result["message"]


@user_only
def test_a_browser_that_may_have_begun_is_not_said_to_have_not(caller):
    program = caller.program("~/mock/chromium", "exec sleep 30")
    words = ("browser", "--json", f"--chromium={program}", f"--read={program.parent}")
    assert failing(caller, "recvmsg:when=1000", *words, "--timeout=100ms").code == 124
    outcome = failing(caller, "recvmsg:when=1", *words)
    assert (outcome.code, json.loads(outcome.out)["status"]) == (137, "crashed")


@user_only
def test_a_failed_count_does_not_loosen_the_limit_on_processes(caller):
    words = ("run", "--isolation=process", "--workdir=read", "--", "true")
    assert caller.holdfast(*words).code == 0
    outcome = failing(caller, "?vfork:when=1", *words, options=["-f"])
    assert_refused(outcome)
    assert "cannot count the user's processes" in outcome.err


@pytest.mark.parametrize("call", ["signalfd4", "recvmsg"])
def test_exec_sends_no_command_again_that_may_have_begun(caller, box, call):
    assert failing(caller, f"{call}:when=1000", "exec", "work", "--", "true").code == 0
    assert failing(caller, f"{call}:when=1", "exec", "work", "--", "sleep", "30").code == 137


@needs_root
@pytest.mark.parametrize(("when", "code"), [(2, 137), (1000, 0)], ids=["killed", "spared"])
def test_a_supervisor_that_dies_as_a_command_begins_gets_it_only_once(caller, box, when, code):
    inject = f"inject=sendmsg:signal=KILL:when={when}"  # The second gives the caller the streams.
    options = ("-o/dev/null", "-p", str(box.supervisor().pid), "-e", inject)
    tracer = caller.spawn("strace", *options, as_caller=False)
    assert b"attached" in tracer.process.stderr.readline()
    assert caller.holdfast("exec", "work", "--", "true").code == code
    tracer.end()
    assert box.prints("echo again") == "again"


@needs_root
def test_a_lost_report_of_the_end_does_not_leave_exec_waiting(caller, box):
    job = box.start("exec cat")
    leader = box.await_process("cat").status()["PPid"]
    inject = "inject=sendmsg:error=ENOMEM:syscall=getpid"
    tracer = caller.spawn("strace", "-o/dev/null", "-p", leader, "-e", inject, as_caller=False)
    assert b"attached" in tracer.process.stderr.readline()
    assert box.finish(job).signal == "SIGKILL"
    assert box.prints("echo again") == "again"


@needs_root
@user_only
def test_a_failed_measurement_ends_the_run_and_blames_no_limit(caller):
    caller.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # That cannot be done under a tracer.
    job = caller.start("echo on; sleep 20").expect("on")
    inject = "inject=getdents64:error=EIO:when=1"
    options = ("-o/dev/null", "-p", str(job.process.pid), "-e", inject)
    caller.spawn("strace", *options, as_caller=False)
    outcome = job.finish()
    assert outcome.code == 137 and "could not be measured" in outcome.err


def test_a_lost_call_is_made_again(caller, box):
    outcome = failing(caller, "sendmsg:when=1", "exec", box.name, "--", "echo", "ran")
    assert (outcome.code, outcome.out) == (0, "ran\n")
