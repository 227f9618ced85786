"""
`--isolation process`, where namespaces are refused as they are in Docker.

The host's files, processes and sockets are all in sight here, so every target is the test's own.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import shlex
import signal
import socket
import stat
from pathlib import Path

import harness
import machine
import pytest
from harness import CANARY, COLLEAGUE, NOTHING_RAN, needs_root, on_disk, root_only, user_only
from machine import PATIENCE, wait_until
from terminal import PROMPT, SHELL, Terminal

PROGRAMS = Path(__file__).parent / "programs"
ATTEMPTS = (PROGRAMS / "attempts.py").read_text()
WRITE = "--workdir=write"


@pytest.fixture(autouse=True)
def as_in_docker(caller, scratch, monkeypatch):
    """Has `caller.binary` refuse namespaces to holdfast, and ask `run` for process isolation."""
    if caller.switches:
        # RLIMIT_NPROC counts all of a user's processes, and so those of tests that run alongside.
        caller.uid = caller.gid = 48000 + os.getpid() % 10000
        become = ("/usr/bin/setpriv", f"--reuid={caller.uid}", f"--regid={caller.gid}")
        monkeypatch.setattr(harness, "BECOME_USER", (*become, "--clear-groups"))
        for path in (caller.folder, *caller.folder.rglob("*")):
            caller.own(path)
    launcher = (PROGRAMS / "without_namespaces.py").read_text()
    launcher = caller.write(caller.folder / "launcher.py", launcher)
    caller.binary = caller.program(
        caller.folder / "holdfast",
        '[ "$1" = run ] && shift && set -- run --isolation=process "$@"\n'
        f'exec /usr/bin/python3 -IS {launcher} {caller.binary} "$@"',
    )
    caller.env["HF"] = str(caller.binary)


def attempts(caller, lines, *flags):
    """Runs lines of Python in one sandbox. Maps each to "ok" or the name of its errno."""
    result = caller.started(*flags, "--", "python3", "-Sc", ATTEMPTS, *lines)
    assert result.status == "completed", f"{result.message} {result.stderr}"
    return dict(zip(lines, result.stdout.split(), strict=True))


def attempts_on_host(caller, lines):
    return dict(zip(lines, caller.python_on_host(ATTEMPTS, *lines).split(), strict=True))


def each(lines, outcome):
    return dict.fromkeys(lines, outcome)


def check(caller, expected, *flags):
    assert attempts(caller, list(expected), *flags) == expected


def aimed_at(target, lines):
    return [line.replace("TARGET", repr(target)) for line in lines]


def snapshot(folder):
    """Any change to an inode moves its ctime."""
    infos = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (i.st_mode, i.st_size, i.st_mtime_ns, i.st_ctime_ns) for path, i in infos.items()}


def python(code):
    return f"python3 -Sc {shlex.quote(code)}"


def leftovers(caller):
    return list(caller.state.glob("scratch/*"))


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


# TARGET is a folder that holds `file` and `spare`.
CONTENT_CHANGES = [
    "open(TARGET + '/file', 'a')",
    "open(TARGET + '/file', 'r+')",
    "os.open(TARGET + '/file', os.O_RDWR | os.O_NOFOLLOW)",
    "os.truncate(TARGET + '/file', 1)",
    "open(TARGET + '/new', 'x')",
    "os.open(TARGET, os.O_TMPFILE | os.O_WRONLY, 0o600)",
    "os.mkdir(TARGET + '/folder')",
    "os.mkfifo(TARGET + '/fifo')",
    "os.symlink('file', TARGET + '/symlink')",
    "os.link(TARGET + '/file', TARGET + '/link')",
    "os.rename(TARGET + '/file', TARGET + '/moved')",
    "os.unlink(TARGET + '/spare')",
]
# TARGET is a file.
CHANGES_BY_PATH = [
    "os.chmod(TARGET, 0o600)",
    "os.chown(TARGET, -1, os.getgid())",
    "os.utime(TARGET)",
    "os.utime(TARGET, (1, 2))",
    "os.truncate(TARGET, 1)",
    "os.chmod('/proc/self/fd/%d' % os.open(TARGET, os.O_PATH), 0o600)",
    "os.truncate('/dev/fd/%d' % os.open(TARGET, os.O_PATH), 1)",
    "c('fchownat', os.open(TARGET, os.O_PATH), b'', -1, os.getgid(), 0x1000)",
    "head, tail = os.path.split(TARGET); os.chmod(tail, 0o600, dir_fd=os.open(head, os.O_PATH))",
]
CHANGES_BY_DESCRIPTOR = [
    "os.fchmod(reading(TARGET), 0o600)",
    "os.fchown(reading(TARGET), -1, os.getgid())",
    "os.utime(reading(TARGET), (1, 2))",
]


def furnish(caller, name):
    caller.write(f"{name}/spare")
    return caller.write(f"{name}/file").parent


class TestFiles:
    def test_only_what_is_granted_can_be_read(self, caller):
        closed, shown = furnish(caller, "~/closed"), furnish(caller, "~/shown")
        lines = ["open(TARGET + '/file').read()", "os.listdir(TARGET)"]
        caller.link("link", closed)
        refused = [line for to in (str(closed), "link") for line in aimed_at(to, lines)]
        refused += [f"os.listdir({path!r})" for path in ("/", "/tmp", "/dev/shm", "..")]
        expected = each(refused, "EACCES") | each(aimed_at(str(shown), lines), "ok")
        check(caller, expected, "--read", shown)
        assert attempts_on_host(caller, refused) == each(refused, "ok")

    @pytest.mark.guest
    def test_only_write_grants_can_be_changed(self, caller):
        closed, shown, granted = (furnish(caller, f"~/{name}") for name in "abc")
        before = snapshot(closed), snapshot(shown)
        expected = each(aimed_at(str(granted), CONTENT_CHANGES), "ok")
        for folder in (closed, shown):
            expected |= each(aimed_at(str(folder), CONTENT_CHANGES), "EACCES")
        check(caller, expected, "--read", shown, "--write", granted)
        assert (snapshot(closed), snapshot(shown)) == before
        assert (granted / "moved").read_text() == CANARY[0]

    @pytest.mark.guest
    def test_opening_to_read_cannot_empty_a_file(self, caller):
        caller.write("file")
        lines = [
            "os.open('file', os.O_RDONLY | os.O_TRUNC)",
            "os.open('file', os.O_RDONLY | os.O_TRUNC | os.O_CREAT)",
            "os.open('file', os.O_ACCMODE | os.O_TRUNC)",
        ]
        check(caller, each(lines, "EACCES"))
        assert caller.content("file") == CANARY
        assert attempts_on_host(caller, lines) == each(lines, "ok")
        assert caller.content("file") == ""

    @pytest.mark.guest
    def test_nothing_can_be_moved_or_linked_into_a_write_grant(self, caller):
        closed, shown, granted = (furnish(caller, f"~/{name}") for name in "abc")
        before = snapshot(closed), snapshot(shown)
        lines = ["os.link(TARGET + '/file', 'link')", "os.rename(TARGET + '/spare', 'moved')"]
        own = aimed_at(str(granted), lines)
        others = aimed_at(str(closed), lines) + aimed_at(str(shown), lines)
        seen = attempts(caller, others + own, WRITE, "--read", shown, "--write", granted)
        assert {seen[line] for line in others} <= {"EACCES", "EXDEV"}
        assert {seen[line] for line in own} == {"ok"}
        assert (snapshot(closed), snapshot(shown)) == before

    @pytest.mark.guest
    def test_modes_owners_and_times_change_only_in_write_grants(self, caller):
        closed, shown = furnish(caller, "~/project-closed"), furnish(caller, "~/shown")
        own = caller.write("own")
        caller.link("to-own", own)
        caller.link("to-closed", closed / "file")
        caller.link("to-shown", shown)
        before = snapshot(closed), snapshot(shown)
        expected = {}
        for path in (closed / "file", "./to-closed", "../project-closed/file"):
            expected |= each(aimed_at(str(path), CHANGES_BY_PATH), "EACCES")
        everything = CHANGES_BY_PATH + CHANGES_BY_DESCRIPTOR
        for path in (shown, shown / "file", "to-shown/file"):
            expected |= each(aimed_at(str(path), everything), "EACCES")
        for path in (own, "./to-own"):
            expected |= each(aimed_at(str(path), everything), "ok")
        expected["os.utime('to-closed', (3, 4), follow_symlinks=False)"] = "ok"
        expected["os.lchown('to-closed', -1, os.getgid())"] = "ok"
        expected["os.chmod('missing', 0o600)"] = "ENOENT"
        expected["os.fchmod(999, 0o600)"] = "EBADF"
        check(caller, expected, WRITE, "--read", shown)
        assert (snapshot(closed), snapshot(shown)) == before
        assert (stat.S_IMODE(own.stat().st_mode), own.stat().st_mtime) == (0o600, 2)
        assert caller.path("to-closed").lstat().st_mtime == 4

    @pytest.mark.guest
    @on_disk
    def test_attributes_cannot_be_changed(self, caller):
        caller.write("file")
        attributes = ["os.setxattr(TARGET, 'user.a', b'1')", "os.removexattr(TARGET, 'user.a')"]
        attributes = [
            line.replace("TARGET", to)
            for to in ("'file'", "reading('file')")
            for line in attributes
        ]
        get_flags = "flags = fcntl.ioctl(reading('file'), 0x80086601, bytes(8))"
        no_dump = "fcntl.ioctl(reading('file'), 0x40086602, bytes([flags[0] | 0x40]) + flags[1:])"
        lines = [*attributes, get_flags, no_dump]
        before = snapshot(caller.project)
        check(caller, each(attributes, "ENOTSUP") | {get_flags: "ok", no_dump: "ENOTTY"})
        assert snapshot(caller.project) == before
        assert attempts_on_host(caller, lines) == each(lines, "ok")

    def test_files_behind_its_streams_cannot_be_changed(self, caller):
        source, log = caller.write("~/source"), caller.write("~/log")
        script = "cat; chmod 600 /dev/fd/0 /dev/fd/1; true > /dev/stdin; true > /dev/stdout"
        caller.shell(f"$HF run -q sh -c '{script}' < {source} >> {log}")
        assert (source.read_text(), log.read_text()) == (CANARY, CANARY * 2)
        assert {stat.S_IMODE(path.stat().st_mode) for path in (source, log)} == {0o644}
        caller.shell(f"sh -c '{script}' < {source} >> {log}")
        assert (source.read_text(), stat.S_IMODE(log.stat().st_mode)) == ("", 0o600)

    def test_a_write_grant_of_one_file_opens_nothing_beside_it(self, caller):
        folder = furnish(caller, "~/data")
        lines = ["open(TARGET, 'w')", *CHANGES_BY_PATH]
        expected = each(aimed_at(str(folder / "file"), lines), "ok")
        expected |= each(aimed_at(str(caller.write("~/data/file2")), lines), "EACCES")
        expected[f"os.chmod('{folder}', 0o700)"] = "EACCES"
        check(caller, expected, "--write", folder / "file")

    def test_no_file_becomes_setuid(self, caller):
        expected = {
            "open('a', 'w'); os.chmod('a', 0o6755)": "ok",
            "os.fchmod(os.open('b', os.O_CREAT | os.O_WRONLY), 0o6755)": "ok",
            "os.open('c', os.O_CREAT | os.O_WRONLY, 0o4755)": "EPERM",
            "os.open('d', os.O_CREAT | os.O_RDWR | os.O_EXCL, 0o2755)": "EPERM",
            "os.open('.', os.O_TMPFILE | os.O_RDWR, 0o4755)": "EPERM",
            "os.mknod('e', 0o104755)": "EPERM",
            "os.mknod('f', 0o100755)": "ok",
        }
        check(caller, expected, WRITE)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in caller.project.iterdir()}
        assert modes == each("abf", 0o755)

    def test_hidden_files_cannot_be_read(self, caller):
        hidden = [caller.write(name) for name in (".env", "deep/key.pem", "private/file")]
        caller.write("deep/plain")
        caller.link("link", ".env")
        lines = [f"open({str(path)!r})" for path in (*hidden, "link")]
        expected = each(lines, "EACCES") | {"open('deep/plain')": "ok", "os.listdir()": "ok"}
        check(caller, expected, "--hide=*.pem", "--hide=private")
        check(caller, each(lines, "ok"), "--read=.env")

    def test_the_state_folder_and_other_runs_are_closed(self, caller):
        job = caller.start(f"echo {CANARY} > $TMPDIR/file; echo $TMPDIR/file; read _", "-q")
        others = job.expect("/file\n").seen.decode().strip()
        paths = [others, str(caller.state / "audit.jsonl")]
        lines = [line for path in paths for line in aimed_at(path, ["open(TARGET)"])]
        expected = each([*lines, f"os.chmod({others!r}, 0)"], "EACCES")
        expected[f"open({str(caller.write('~/.local/state/other'))!r})"] = "ok"
        check(caller, expected, "--read", caller.state.parent)
        assert attempts_on_host(caller, lines) == each(lines, "ok")

    @root_only
    def test_root_cannot_read_what_is_private_in_etc(self, caller):
        modes = {"hf-private": 0o600, "hf/private": 0o640, "hf/public": 0o644}
        caller.add_to_system("/etc", {name: (CANARY, mode) for name, mode in modes.items()})
        expected = {f"open('/etc/{name}')": "EACCES" for name in modes}
        expected["open('/etc/hf/public')"] = "ok"
        check(caller, expected)
        assert attempts_on_host(caller, list(expected)) == each(expected, "ok")

    @root_only
    def test_root_cannot_give_a_file_away(self, caller):
        caller.ok(f"touch file; chown {COLLEAGUE}:{COLLEAGUE} file", WRITE)
        assert caller.path("file").stat()[stat.ST_UID : stat.ST_GID + 1] == (0, 0)


class TestOwnFolders:
    @pytest.mark.parametrize("flags", [(), ("--rm",)], ids=["review", "discard"])
    def test_the_project_is_read_only_with_a_notice(self, caller, flags):
        caller.write("file")
        result = caller.ok("cat file; if touch new; then exit 1; fi", *flags)
        assert (result.stdout, result.changes) == (CANARY, [])
        assert "--workdir write" in result.said

    def test_they_are_named_by_variables_and_go_with_the_run(self, caller):
        script = """
            for d in $HOME $TMPDIR $HOLDFAST_OUTPUT $HOLDFAST_WORKSPACE; do
                mkdir -p $d/a/b; touch $d/a/b/c; chmod 0 $d/a/b $d/a $d; echo $d
            done
        """
        folders = [Path(line) for line in caller.prints(script, "--workdir=read").split()]
        assert len(set(folders)) == 4
        assert all(folder.is_relative_to(caller.state) for folder in folders)
        assert leftovers(caller) == []

    def test_without_a_project_it_starts_in_the_workspace(self, caller):
        caller.ok("test $PWD = $HOLDFAST_WORKSPACE; touch a", "--workdir=none")

    def test_a_failure_in_tmp_names_tmpdir(self, caller):
        result = caller.sh("ls /tmp/")
        assert result.status == "failed" and "$TMPDIR" in result.said

    def test_input_and_output(self, caller):
        data, secret = caller.write("~/data.txt", "data"), caller.write("~/secret")
        script = f"""
            cd $HOLDFAST_OUTPUT; cp $HOLDFAST_INPUT/data.txt copy; ln -s {secret} link
            for name in data.txt new; do if echo > $HOLDFAST_INPUT/$name; then exit 1; fi; done
        """
        caller.ok(script, "--input", data, "--output", caller.path("~/out"))
        assert {p.name: p.read_text() for p in caller.path("~/out").iterdir()} == {"copy": "data"}
        assert data.read_text() == "data"

    def test_a_grant_with_a_second_path_becomes_a_link(self, caller):
        shown, granted = furnish(caller, "~/shown"), furnish(caller, "~/granted")
        flags = (f"--read={shown}:/input/a/b", f"--write={granted}:/workspace/out")
        script = "cp $HOLDFAST_INPUT/a/b/file $HOLDFAST_WORKSPACE/out/copy"
        caller.ok(script, *flags)
        assert (granted / "copy").read_text() == CANARY
        assert len(list(shown.iterdir())) == 2, "tidying up followed the link"

    def test_a_toolchain_in_the_home_runs_and_its_credentials_stay_closed(self, caller):
        tool = caller.program("~/.cargo/bin/tool", "echo it works")
        token = caller.write("~/.cargo/credentials.toml")
        caller.put_on_path("~/.cargo/bin")
        script = f"tool; $HOME/.cargo/bin/tool; cat {token} $HOME/.cargo/{token.name}; : > {tool}"
        assert caller.sh(script).stdout == "it works\n" * 2
        assert "it works" in tool.read_text()


class TestRefusedPolicies:
    def test_a_hidden_file_in_a_writable_folder(self, caller):
        hidden = caller.write(".env")
        assert f"--write {hidden}" in caller.refusal(WRITE)
        assert caller.sees(".env", WRITE, "--write", hidden)

    def test_a_read_grant_in_a_writable_folder(self, caller):
        inner, beside = caller.mkdir("~/data/inner"), caller.mkdir("~/data/beside")
        assert "read-only" in caller.refusal("--write", inner.parent, "--read", inner)
        caller.ok(f"touch {beside}/a; ! touch {inner}/a", "--write", beside, "--read", inner.parent)

    def test_the_state_folder_in_a_writable_folder(self, caller):
        inside = {"HOLDFAST_HOME": str(caller.project / "state")}
        assert "HOLDFAST_HOME" in caller.refusal(WRITE, env=inside)
        caller.ok("touch file", WRITE, env={"HOLDFAST_HOME": str(caller.home / "state")})

    def test_holdfasts_own_program_in_a_writable_folder(self, caller, scratch):
        copy = caller.write("bin/holdfast", (scratch / "holdfast").read_bytes(), 0o755)
        caller.binary = copy
        assert str(copy) in caller.refusal("--isolation=process", WRITE)
        caller.ok("true", "--isolation=process")

    def test_the_policy_in_a_writable_folder(self, caller):
        caller.write("policy.yaml", "filesystem: {workdir: write}\n")
        assert "policy.yaml" in caller.refusal("--policy=policy.yaml")
        caller.on_host("$HF run --policy <(cat policy.yaml) touch made; test -e made")

    def test_the_result_in_a_writable_folder(self, caller):
        outcome = caller.holdfast("run", WRITE, "--result=result.json", "touch", "made")
        assert outcome.code == NOTHING_RAN and "result.json" in outcome.err
        assert not caller.path("made").exists()
        assert caller.holdfast("run", WRITE, "--result=../result.json", "touch", "made").code == 0

    def test_the_certificates_in_a_writable_folder(self, caller):
        env = {"SSL_CERT_FILE": str(caller.write("trusted.pem"))}
        assert "trusted.pem" in caller.refusal(WRITE, env=env)
        caller.ok("true", "--write", caller.mkdir("~/out"), env=env)

    def test_a_second_path_outside_the_own_folders(self, caller):
        assert "/input" in caller.refusal(f"--read={caller.mkdir('~/data')}:/data")

    @pytest.mark.parametrize(
        "flag", ["--allow=a.test", "--network=public", "--publish=8080:80", "--secret=KEY@a.test"]
    )
    def test_a_network(self, caller, flag):
        assert "--isolation container" in caller.refusal(flag, env={"KEY": CANARY * 2})

    @root_only
    def test_a_write_grant_to_root_that_holds_a_setuid_file(self, caller):
        file = caller.write("deep/file", mode=0o4644)
        assert "deep/file" in caller.refusal(WRITE)
        file.chmod(0o644)
        caller.ok("true", WRITE)

    @root_only
    def test_a_write_grant_to_root_that_another_user_owns(self, caller):
        folder = caller.mkdir("~/theirs")
        os.chown(folder, COLLEAGUE, COLLEAGUE)
        assert str(COLLEAGUE) in caller.refusal("--write", folder)
        caller.ok("true", "--read", folder)


# TARGET is a process that leads its group. Signals are SIGCONT, which does a sleeper no harm.
PROCESS_CHANGES = [
    "os.kill(TARGET, 18)",
    "os.killpg(os.getpgid(TARGET), 18)",
    "c('tgkill', TARGET, TARGET, 18)",
    "c('sigqueue', TARGET, 18, None)",
    "os.setpriority(os.PRIO_PROCESS, TARGET, 19)",
    "os.sched_setaffinity(TARGET, os.sched_getaffinity(0))",
    "os.sched_setscheduler(TARGET, os.SCHED_BATCH, os.sched_param(0))",
    "os.sched_setparam(TARGET, os.sched_param(0))",
    "resource.prlimit(TARGET, resource.RLIMIT_CORE, (0, 0))",
    "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, TARGET)",
    "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, -os.getpgid(TARGET))",
    "c('ptrace', 0x4206, TARGET, None, None)",  # PTRACE_SEIZE
]
# Only Landlock can judge a signal that is sent by descriptor, and only from ABI 6.
LANDLOCK_ABI = ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1)
BY_PIDFD = "EPERM" if LANDLOCK_ABI >= 6 else "ENOSYS"
OTHER_ROUTES = {
    "import signal; signal.pidfd_send_signal(os.pidfd_open(TARGET), 18)": BY_PIDFD,
    "os.setpriority(os.PRIO_PGRP, os.getpgid(TARGET), 19)": "EPERM",
    "fcntl.fcntl(os.pipe()[0], 15, bytes((ctypes.c_int * 2)(1, TARGET)))": "EINVAL",  # F_SETOWN_EX
    "fcntl.ioctl(socket.socket(1), 0x8901, bytes(ctypes.c_int(TARGET)))": "ENOTTY",  # FIOSETOWN
    "open('/proc/%d/cmdline' % TARGET)": "EACCES",
    "open('/proc/%d/environ' % TARGET)": "EACCES",
    "open('/proc/%d/oom_score_adj' % TARGET, 'w')": "EACCES",
    "os.listdir('/proc/%d/fd' % TARGET)": "EACCES",
    "os.readlink('/proc/%d/cwd' % TARGET)": "EACCES",
    "os.open('/proc/%d/fd/0' % TARGET, os.O_RDONLY | os.O_NONBLOCK)": "EACCES",
}


def out_of_reach(pid):
    lines = aimed_at(pid, PROCESS_CHANGES)
    expected = {line: "ESRCH" if "getpgid" in line else "EPERM" for line in lines}
    return expected | dict(zip(aimed_at(pid, OTHER_ROUTES), OTHER_ROUTES.values(), strict=True))


def sleeper(caller):
    """A process like the command's in every way, down to having no capabilities."""
    plain = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if caller.is_root else ()
    return caller.spawn(*plain, "sh", "-c", "echo up; exec sleep 100").expect("up")


class TestProcesses:
    @pytest.mark.guest
    def test_other_processes_are_out_of_reach(self, caller):
        expected = out_of_reach(sleeper(caller).pid)
        check(caller, expected | {"os.kill(-1, 0)": "EPERM"})
        controls = [line for line in expected if "ptrace" not in line]  # Yama may forbid that.
        if caller.switches:  # The test's own account made the pipe.
            controls = [line for line in controls if "/fd/0" not in line]
        assert attempts_on_host(caller, controls) == each(controls, "ok")

    @pytest.mark.guest
    def test_its_own_are_in_reach(self, caller):
        start = "child = os.posix_spawn('/bin/sleep', ['sleep', '100'], {}, setsid=True)"
        lines = [start, *(line.replace("TARGET", "child") for line in PROCESS_CHANGES)]
        check(caller, each([*lines, "os.kill(child, 9)", "os.kill(0, 18)", "os.nice(1)"], "ok"))

    @pytest.mark.guest
    def test_init_the_keeper_and_holdfast_are_out_of_reach(self, caller):
        code = f"import sys; print('up', flush=True); sys.argv[1:] = eval(input())\n{ATTEMPTS}"
        job = caller.spawn(caller.binary, "run", "python3", "-Sc", code).expect("up\n")
        keeper, init, _ = job.descendants()
        expected = out_of_reach(job.pid) | out_of_reach(keeper.pid) | out_of_reach(init.pid)
        outcome = job.finish(f"{list(expected)}\n")
        seen = dict(zip(expected, outcome.out.split()[1:], strict=True))
        assert [line for line in seen if seen[line] == "ok"] == []
        assert outcome.code == 0

    def test_asking_to_be_undumpable_changes_nothing(self, caller):
        file, door = caller.write("file"), caller.listen("door")
        lines = aimed_at(str(file), CHANGES_BY_PATH + CHANGES_BY_DESCRIPTOR)
        lines += [harness.connect_to(door), f"os.kill({sleeper(caller).pid}, 0)"]
        own = ["c('prctl', 4, 0, 0, 0, 0)", "os.chmod(os.environ['TMPDIR'], 0o700)"]
        seen = attempts(caller, own + lines)
        assert [line for line in seen if seen[line] == "ok"] == own
        assert attempts_on_host(caller, lines) == each(lines, "ok")

    def test_a_refusal_is_reported(self, caller):
        result = caller.sh(f"kill -0 {sleeper(caller).pid}")
        assert "kill (a process outside the sandbox)" in result.said

    def test_what_the_whole_machine_shares_is_not_available(self, caller):
        lines = [
            "c('inotify_init')",
            "c('shmctl', ctypes.CDLL(None).shmget(0, 4096, 0o600), 0, None)",
            "os.openpty()",
            "os.listdir('/proc')",
        ]
        assert "ok" not in attempts(caller, lines).values()
        assert attempts_on_host(caller, lines) == each(lines, "ok")


def listener(caller, family, kind, address):
    handle = caller.cleanup.enter_context(socket.socket(family, kind))
    handle.bind(address)
    if kind == socket.SOCK_STREAM:
        handle.listen()
    return handle.getsockname()


class TestSockets:
    @pytest.mark.guest
    def test_the_hosts_unix_sockets_need_a_grant_by_name(self, caller):
        paths = [caller.listen(name) for name in ("~/closed", "~/shown/socket", "in-project")]
        granted, writable = caller.listen("~/granted"), caller.mkdir("~/out")
        paths.append(caller.link("~/out/link", paths[0]))
        abstract = listener(caller, socket.AF_UNIX, socket.SOCK_STREAM, f"\0{caller.folder}")
        refused = [harness.connect_to(path) for path in paths]
        refused.append(f"socket.socket(socket.AF_UNIX).connect({abstract!r})")
        refused.append(f"socket.socket(socket.AF_UNIX).bind({abstract + b'2'!r})")
        refused.append("socket.socket(socket.AF_UNIX).bind('new')")
        expected = each(refused, "EACCES") | {harness.connect_to(granted): "ok"}
        check(caller, expected, "--read", paths[1].parent, "--read", granted, "--write", writable)
        assert attempts_on_host(caller, refused) == each(refused, "ok")

    def test_no_datagram_reaches_a_unix_socket(self, caller):
        path = listener(caller, socket.AF_UNIX, socket.SOCK_DGRAM, str(caller.home / "log"))
        caller.own(path)
        lines = [
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {path!r})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_RAW).sendto(b'x', {path!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {path!r})",
        ]
        check(caller, each(lines, "EPROTONOSUPPORT"))
        assert attempts_on_host(caller, lines) == each(lines, "ok")

    @needs_root
    def test_there_is_no_ip_networking(self, caller):
        tcp = listener(caller, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        udp = listener(caller, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        lines = [
            f"socket.socket().connect({tcp})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})",
            "socket.socket().bind(('127.0.0.1', 0))",
        ]
        check(caller, each(lines, "ENETUNREACH"))
        assert attempts_on_host(caller, lines) == each(lines, "ok")
        assert "not even a loopback" in caller.sh(f": > /dev/tcp/127.0.0.1/{tcp[1]}").said

    def test_its_own_unix_sockets_work(self, caller):
        lines = [
            "os.chdir(os.environ['TMPDIR']); os.umask(0o077)",
            "server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen()",
            "assert server.getsockname() == 's' and os.stat('s').st_mode & 0o777 == 0o700",
            "client = socket.socket(socket.AF_UNIX); client.connect('s'); client.send(b'x')",
            "assert server.accept()[0].recv(1) == b'x'",
            "assert os.get_blocking(client.fileno()) and not client.get_inheritable()",
        ]
        taken = {"socket.socket(socket.AF_UNIX).bind('s')": "EADDRINUSE"}
        check(caller, each(lines, "ok") | taken)

    def test_a_blocking_connect_waits_for_a_busy_server(self, caller):
        code = """
            import os, socket, time
            os.chdir(os.environ["TMPDIR"])
            server = socket.socket(socket.AF_UNIX); server.bind("s"); server.listen(0)
            if os.fork() == 0:
                time.sleep(0.1)
                while True: server.accept()
            for _ in range(4): socket.socket(socket.AF_UNIX).connect("s")
        """
        result = caller.py(code)
        assert result.status == "completed", result.stderr

    def test_shared_memory_is_its_own(self, caller):
        if machine.IS_ROOT:
            caller.mount("/dev/shm", "-t", "tmpfs", "tmpfs")
        theirs = caller.write(f"/dev/shm/hf-test-{os.getpid()}")
        caller.cleanup.callback(theirs.unlink)
        name = f"/{theirs.name}".encode()
        expected = {
            f"open('{theirs}')": "EACCES",
            f"open('{theirs}', 'r+')": "EACCES",
            f"c('shm_open', {name}, os.O_RDWR, 0)": "ENOENT",
            f"c('shm_open', {name}, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)": "ok",
            f"c('shm_unlink', {name})": "ok",
            f"os.unlink('{theirs}')": "ENOENT",
        }
        check(caller, expected)
        assert theirs.read_text() == CANARY


HOLD = python("import time; held = b'x' * (200 << 20); time.sleep(10)")
SPIN = python("import time\nwhile time.process_time() < 5: pass")


def crowd(count):
    return "exec " + python(f"""
import os, time
try:
    for _ in range({count} - 1):
        if os.fork() == 0: time.sleep(30); os._exit(0)
finally:
    time.sleep(0.3)  # Without a cgroup they are counted now and then.
""")


@pytest.fixture(params=["as-found", "no-cgroups"])
def cgroups(request, caller):
    """Whether the run has them."""
    if request.param == "as-found":
        if caller.switches:
            pytest.skip("this account has no cgroup, so the other case covers it")
    elif machine.IS_ROOT:
        caller.mount("/sys/fs/cgroup", "-t", "tmpfs", "-o", "ro", "tmpfs")
    else:
        pytest.skip("needs root: only root can put cgroups out of sight")
    return request.param == "as-found"


class TestLimits:
    @pytest.mark.guest
    def test_memory(self, caller, cgroups):
        result = caller.sh(HOLD, "--memory=96M")
        assert (result.status, result.cause) == ("memory_limit", "limit")
        assert cgroups or result.enforced["memory"] == "sampled"

    def test_cpu_time_of_an_orphan(self, caller, cgroups):
        result = caller.sh(f"(setsid {SPIN} &) | cat", "--cpu-time=200ms")
        assert (result.status, result.cause) == ("cpu_limit", "limit")

    @pytest.mark.guest
    @needs_root
    def test_processes(self, caller, cgroups):
        for _ in range(6):
            caller.spawn("cat")
        assert caller.sh(crowd(5), "--processes=5").status == "completed"
        result = caller.sh(crowd(6), "--processes=5")
        assert (result.status, result.cause) == ("process_limit", "limit")
        fallback = "sampled" if caller.is_root else "rlimit"
        assert cgroups or result.enforced["processes"] == fallback

    def test_cores(self, caller, cgroups):
        cores = os.sched_getaffinity(0)
        code = f"import os; os.sched_setaffinity(0, {cores}); print(len(os.sched_getaffinity(0)))"
        result = caller.py(code, "--cpus=1")
        assert (result.enforced["cpu"], result.stdout) in [
            ("affinity", "1\n"),
            ("cgroup", f"{len(cores)}\n"),
        ]

    @pytest.mark.parametrize("script", ["exec 3> $HOME/f", "exec 3> $TMPDIR/f; rm $TMPDIR/f"])
    def test_storage(self, caller, script):
        result = caller.sh(f"{script}; head -c 8M /dev/zero >&3; sleep 10", "--storage=4M")
        assert (result.status, result.enforced["storage"]) == ("storage_limit", "sampled")
        assert leftovers(caller) == []

    def test_the_callers_other_processes_are_neither_counted_nor_ended(self, caller):
        code = "held = b'x' * (100 << 20); print('up', flush=True); input()"
        other = caller.spawn("python3", "-Sc", code).expect("up")
        assert caller.ok("sleep 0.2", "--memory=64M").denials == []
        assert other.finish("\n").code == 0


# A child, a daemon in a session of its own, one that ignores signals, one that is stopped, and a
# chain in which each process forks and exits at once. All hold the lock.
FAMILY = """
exec 9< {lock}; flock 9
sleep 100 &
(setsid sleep 100 &)
(trap '' TERM INT HUP QUIT; exec sleep 100) &
sleep 100 & kill -STOP $!
perl -MPOSIX -e '$end = time + 10; while (time < $end) {{ exit if fork; setsid }}'
"""


class Family:
    def __init__(self, caller, *flags):
        self.caller = caller
        self.lock = caller.write("lock")
        self.bystander = sleeper(caller)
        self.job = caller.pause(FAMILY.format(lock=self.lock), "", *flags)
        self.keeper, self.init = self.job.descendants()[:2]
        assert flags or not self.has_ended()

    def has_ended(self):
        with self.lock.open() as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def result(self):
        self.job.process.wait(PATIENCE)
        assert self.has_ended()
        assert self.bystander.process.poll() is None
        assert leftovers(self.caller) == []
        return self.caller.resume(self.job)


class TestTermination:
    @pytest.mark.guest
    def test_an_exit_ends_every_process(self, caller):
        family = Family(caller)
        family.job.send("\n")
        assert family.result().status == "completed"
        assert family.keeper.has_ended() and family.init.has_ended()

    def test_a_timeout_ends_every_process(self, caller):
        result = Family(caller, "--timeout=1s").result()
        assert (result.status, result.code) == ("timeout", 124)

    def test_a_signal_ends_every_process(self, caller):
        family = Family(caller)
        family.job.signal(signal.SIGTERM)
        result = family.result()
        assert (result.status, result.code) == ("cancelled", 143)

    @pytest.mark.guest
    @pytest.mark.parametrize("victim", ["init", "keeper"])
    def test_killing_one_reaper_ends_every_process(self, caller, victim):
        family = Family(caller)
        getattr(family, victim).kill()
        result = family.result()
        assert (result.status, result.cause) == ("crashed", "sandbox")

    @pytest.mark.guest
    def test_killing_holdfast_ends_every_process_and_a_later_run_tidies_up(self, caller):
        family = Family(caller)
        family.job.signal(signal.SIGKILL)
        wait_until(family.keeper.has_ended, "the keeper to end")
        assert family.has_ended() and family.init.has_ended()
        caller.ok("true")
        assert leftovers(caller) == []

    def test_killing_holdfast_and_init_together_ends_every_process(self, caller):
        family = Family(caller)
        family.job.signal(signal.SIGKILL)
        family.init.kill()
        wait_until(family.keeper.has_ended, "the keeper to end")
        assert family.has_ended()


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
