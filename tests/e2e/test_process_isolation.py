"""`--isolation process`: choosing it, terminals and ordinary programs."""

import json
from pathlib import Path

import pytest
from harness import NOTHING_RAN, needs_root, on_disk, user_only
from machine import wait_until
from terminal import PROMPT, SHELL, Terminal
from without_namespaces import PROGRAMS, WRITE

pytestmark = pytest.mark.usefixtures("as_in_docker")


class TestChoosing:
    def test_it_is_never_chosen_silently(self, caller):
        assert "--isolation process" in caller.refusal("--isolation=container")

    def test_the_result_and_the_record_name_it(self, caller):
        result = caller.ok("true")
        assert result.isolation == "process"
        enforced = [result.enforced.get(name) for name in ("files", "syscalls", "network")]
        assert enforced == ["landlock", "seccomp", "seccomp"]
        assert result.enforced.get("identity") == ("root" if caller.is_root else None)
        assert "guards" not in result.enforced
        created = json.loads((caller.state / "audit.jsonl").read_text().splitlines()[0])
        assert created["isolation"] == "process"

    def test_a_policy_can_choose_it_where_namespaces_work(self, caller, scratch):
        caller.binary = scratch / "holdfast"
        policy = caller.write("~/policy.yaml", "isolation: process\n")
        result = caller.ok(f"! cat {caller.write('~/secret')}", "--policy", policy)
        assert result.isolation == "process" and "Permission denied" in result.stderr

    def test_without_landlock_nothing_runs(self, caller):
        older = (PROGRAMS / "older_kernel.py").read_text()
        command = (caller.binary, "run", "echo", "it ran")
        outcome = caller.spawn("python3", "-Sc", older, "landlock", *command).finish()
        assert (outcome.code, outcome.out) == (NOTHING_RAN, "")
        assert "Landlock" in outcome.err

    def test_the_command_has_no_capability_and_only_its_streams(self, caller):
        code = "import os; print(os.listdir('/proc/self/fd'), open('/proc/self/status').read())"
        out = caller.py(code).stdout
        assert out.startswith("['0', '1', '2', '3']")
        for line in ("CapPrm:\t" + "0" * 16, "CapEff:\t" + "0" * 16, "NoNewPrivs:\t1"):
            assert line in out


class TestTerminal:
    def test_a_shell_has_job_control(self, caller):
        terminal = Terminal(caller, caller.binary, "run", "--env=PS1=in> ", "--", *SHELL)
        terminal.expect("in> ")
        terminal.await_raw()
        terminal.type("sh -c 'echo rea\"\"dy > /dev/tty; read x; exit $x'\r")
        terminal.expect("ready")
        terminal.type("\x1a")
        terminal.expect("(?s)Stopped.*in> ")
        terminal.type("kill -0 %1 && fg; exit $?\r7\r")
        assert terminal.exit_code() == 7
        assert terminal.settings() == terminal.first_settings

    def test_ctrl_z_stops_everything_and_ctrl_c_ends_it(self, caller):
        shell = Terminal(caller, *SHELL)
        shell.expect(PROMPT)
        shell.type("$HF run sh -c 'setsid sleep 100 & echo rea\"\"dy; exec sleep 100'\n")
        shell.expect("ready")
        shell.await_raw()
        daemon = shell.job.descendants()[-1]
        shell.type("\x1a")
        shell.expect(f"(?s)Stopped.*{PROMPT}")
        wait_until(daemon.is_stopped, "the command's child to stop")
        shell.type("fg; echo code=$?\n")
        wait_until(lambda: not daemon.is_stopped(), "the command's child to go on")
        shell.await_raw()
        shell.type("\x03")
        shell.expect(PROMPT)
        assert daemon.has_ended()

    def test_the_callers_terminal_is_out_of_reach(self, caller):
        shell = Terminal(caller, *SHELL)
        shell.expect(PROMPT)
        probe = f"sh -c ': > {shell.name}'; echo code=$?"
        shell.type(f"{probe}; $HF run {probe}\n")
        assert [shell.expect(r"code=(\d+)\r")[1] for _ in range(2)] == ["0", "2"]


def needs(program):
    return pytest.mark.skipif(not Path("/usr/bin", program).exists(), reason=f"needs {program}")


class TestPrograms:
    def test_git_commits_and_the_lack_of_guards_is_named(self, caller):
        caller.on_host("git init -q; echo a > file")
        script = "git add file; git -c user.name=a -c user.email=a@a.test commit -qm first"
        result = caller.ok(script, WRITE)
        assert result.enforced["guards"] == "none" and ".git/" in result.said
        assert caller.on_host("git log --format=%s") == "first\n"

    def test_make_cc_and_tar(self, caller):
        caller.write("main.c", "int main(void) { return 0; }\n")
        script = """
            make -s -j2 main; ln -s main link; touch -d @1000 main; tar czf $TMPDIR/a.tgz .
            cd $HOME; mkdir a; tar xpf $TMPDIR/a.tgz -C a; cp -a a b; b/link; stat -c '%a %Y' b/main
            echo out > /dev/stdout; cat <(echo substituted); sed -i s/0/1/ b/main.c
        """
        result = caller.ok(script, WRITE)
        assert (result.stdout, result.stderr) == ("755 1000\nout\nsubstituted\n", "")

    @on_disk  # for a home whose path is as long as real ones are
    def test_python_multiprocessing(self, caller):
        code = """
            import multiprocessing as mp
            from multiprocessing.shared_memory import SharedMemory
            with mp.Pool(2) as pool, mp.Manager() as manager:
                print(manager.list(pool.map(abs, [-1, -2])))
            memory = SharedMemory(create=True, size=1); memory.buf[0] = 7
            again = SharedMemory(memory.name); print(again.buf[0]); memory.unlink()
        """
        result = caller.py(code)
        assert (result.stdout, result.stderr) == ("[1, 2]\n7\n", ""), result.stderr

    @needs("node")
    def test_node(self, caller):
        code = """
            const net = require("net"), path = require("os").tmpdir() + "/s";
            const text = require("child_process").execSync("echo hello");
            const server = net.createServer(peer => { peer.end(text); server.close(); });
            server.listen(path, () => net.connect(path).pipe(process.stdout));
        """
        result = caller.started("--", "node", "-e", code)
        assert (result.stdout, result.stderr) == ("hello\n", "")

    @needs("javac")
    @user_only
    def test_java(self, caller):
        source = """
            public class Main { public static void main(String[] arguments) throws Exception {
                java.io.File.createTempFile("made", null);
                System.exit(new ProcessBuilder("echo", "hello").inheritIO().start().waitFor());
            } }
        """
        caller.write("Main.java", source)
        result = caller.started("--", "java", "-XX:TieredStopAtLevel=1", "Main.java")
        assert (result.status, result.stdout) == ("completed", "hello\n"), result.stderr

    @needs("strace")
    def test_strace(self, caller):
        assert "+++ exited with 0 +++" in caller.ok("strace -f -e trace=none true").stderr


@needs_root
@user_only
def test_a_proc_that_hides_processes_runs_nothing(caller):
    caller.ok("true")
    caller.mount("/proc", "-t", "proc", "-o", "hidepid=2", "proc")
    assert "hidepid" in caller.refusal()
