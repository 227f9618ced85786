"""Each limit when it is hit, survived and not hit. Every hog ends by itself if its limit fails."""

import os
import shlex

import machine
import pytest
from cgroups import IN_GUEST, needs_cgroups
from harness import USER, Result, guest, needs_cgroup_v1, needs_root, on_disk, root_only, user_only

pytestmark = pytest.mark.delegated_too


def python(code):
    return f"python3 -Sc {shlex.quote(code)}"


def hold(mebibytes, seconds=10):
    return python(f"import time; held = b'x' * ({mebibytes} << 20); time.sleep({seconds})")


def spin(seconds):
    return python(f"import time\nwhile time.process_time() < {seconds}: pass")


def crowd(count):
    """Has this many processes alive at once, itself among them."""
    return python(f"""
import os, time
try:
    for _ in range({count} - 1):
        if os.fork() == 0: time.sleep(30); os._exit(0)
finally:
    time.sleep(0.3)  # Without a cgroup they are counted now and then.
""")


def assert_stopped_by(result, status, flag):
    assert (result.status, result.cause) == (status, "limit"), result.stderr
    assert flag in result.message
    assert result.code != 0


def assert_survived(result, target, flag):
    assert (result.status, result.code) == ("completed", 0), result.message
    assert result.denied("limit")[target]["fix"] == flag
    assert flag in result.said


def assert_not_hit(result):
    assert (result.status, result.denials) == ("completed", []), result.stderr


@pytest.fixture
def no_cgroups(caller):
    if machine.IS_ROOT:
        caller.cgroup = None
        caller.mount("/sys/fs/cgroup", "-t", "tmpfs", "-o", "ro", "tmpfs")
    elif caller.run("true").enforced["cpu"] == "cgroup":
        pytest.skip("needs root: this account has a cgroup, which only root can put out of sight")


class TestWallTime:
    def test_hit(self, caller):
        result = caller.sh("echo so far; sleep 30", "--timeout", "1s")
        assert_stopped_by(result, "timeout", "--timeout")
        assert (result.code, result.exit_code, result.stdout) == (124, None, "so far\n")
        assert result.duration_ms >= 990

    @pytest.mark.parametrize("script", ["trap '' TERM INT HUP; sleep 100", "kill -STOP $$"])
    def test_cannot_be_sat_out(self, caller, script):
        assert caller.sh(script, "--timeout", "200ms").code == 124

    def test_hit_before_the_command_has_started(self, caller):
        assert caller.sh("sleep 100", "--timeout", "1ms").code == 124

    @pytest.mark.parametrize("limit", ["1h", "none"])
    def test_not_hit(self, caller, limit):
        assert_not_hit(caller.sh("sleep 0.05", "--timeout", limit))


class TestCpuTime:
    @guest
    def test_hit(self, caller):
        result = caller.sh(spin(5), "--cpu-time", "200ms")
        assert_stopped_by(result, "cpu_limit", "--cpu-time")
        assert (result.code, result.signal) == (137, "SIGKILL")
        assert result.usage["cpu_ms"] >= 200

    def test_counts_children_that_have_ended(self, caller):
        result = caller.sh(f"for i in $(seq 60); do {spin(0.05)}; done", "--cpu-time", "300ms")
        assert result.status == "cpu_limit"

    def test_counts_orphans(self, caller):
        script = f"for i in $(seq 60); do ({spin(0.05)} &) | cat; done"
        assert caller.sh(script, "--cpu-time", "300ms").status == "cpu_limit"

    def test_waiting_does_not_count(self, caller):
        assert_not_hit(caller.sh("sleep 0.7", "--cpu-time", "500ms"))


class TestMemory:
    LIMIT = "--memory=128M"

    @guest
    def test_hit(self, caller):
        result = caller.sh(hold(300), self.LIMIT)
        assert_stopped_by(result, "memory_limit", "--memory")
        assert (result.code, result.signal) == (137, "SIGKILL")
        assert "128 MiB" in result.message

    def test_hit_by_processes_that_each_fit(self, caller):
        script = f"for i in 1 2 3 4; do {hold(50)} & done; wait -n"
        assert caller.sh(script, self.LIMIT).status == "memory_limit"

    @guest
    def test_survived(self, caller):
        assert_survived(caller.sh(f"{hold(300)}; true", self.LIMIT), "memory", "--memory")

    def test_not_hit(self, caller):
        assert_not_hit(caller.sh(hold(50, 0.2), self.LIMIT))

    @pytest.mark.parametrize(
        "code",
        [
            "held = mmap.mmap(-1, 300 << 20)\nfor _ in range(300): held.write(block)",
            "held = os.memfd_create('')\nfor _ in range(300): os.write(held, block)",
            "libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p\n"
            "for _ in range(30):\n"
            "    at = libc.shmat(libc.shmget(0, 10 << 20, 0o600), None, 0)\n"
            "    ctypes.memset(at, 1, 10 << 20); libc.shmdt(ctypes.c_void_p(at))",
            "open('/dev/shm/file', 'wb').writelines([block] * 60); held = block * 90",
            "ctypes.CDLL(None).prctl(4, 0); held = block * 300",
        ],
        ids=["shared-map", "memfd", "system-v", "files", "undumpable"],
    )
    def test_counts_every_kind(self, caller, code):
        program = f"import ctypes, mmap, os, time\nblock = b'x' * (1 << 20)\n{code}\ntime.sleep(5)"
        result = caller.run(self.LIMIT, "--workdir=none", "python3", "-Sc", program)
        assert result.status == "memory_limit", result.stderr

    def test_pages_shared_after_a_fork_count_once(self, caller):
        code = """
            import os, time
            held = b"x" * (50 << 20)
            for _ in range(5):
                if os.fork() == 0: break
            time.sleep(0.3)
        """
        assert_not_hit(caller.py(code, self.LIMIT))

    def test_address_space_does_not_count(self, caller):
        code = (
            "import mmap, time; held = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0); time.sleep(.1)"
        )
        assert_not_hit(caller.py(code, self.LIMIT))

    @on_disk
    def test_cached_files_do_not_count(self, caller):
        result = caller.sh("head -c 200M /dev/zero > big; exit 3", self.LIMIT, "--workdir=write")
        assert (result.status, result.denials) == ("failed", [])

    @guest
    def test_a_kill_of_the_commands_own_is_not_blamed_on_it(self, caller):
        code = "import os; held = b'x' * (70 << 20); os.kill(os.getpid(), 9)"
        assert caller.py(code, self.LIMIT).status == "crashed"

    def test_changes_are_kept_when_it_is_hit(self, caller):
        assert caller.sh(f"touch made; {hold(300)}", self.LIMIT).changed == {"made": "added"}


class TestProcesses:
    @guest
    def test_hit(self, caller):
        result = caller.sh(f"exec {crowd(11)}", "--processes", "10")
        assert_stopped_by(result, "process_limit", "--processes")

    @guest
    def test_exactly_as_many_as_the_limit_may_run(self, caller):
        assert caller.sh(f"exec {crowd(10)}", "--processes", "10").status == "completed"

    def test_threads_count(self, caller):
        code = """
            import threading, time
            try:
                for _ in range(50):
                    threading.Thread(target=time.sleep, args=[30], daemon=True).start()
            finally:
                time.sleep(0.3)
        """
        assert caller.py(code, "--processes", "10").status == "process_limit"

    @guest
    def test_survived(self, caller):
        code = """
            import os, time
            for _ in range(30):
                try:
                    if os.fork() == 0: time.sleep(30); os._exit(0)
                except BlockingIOError: pass
            time.sleep(0.3)
        """
        assert_survived(caller.py(code, "--processes", "10"), "processes", "--processes")

    def test_those_that_have_ended_do_not_count(self, caller):
        assert_not_hit(caller.sh("for i in $(seq 100); do /bin/true; done", "--processes", "10"))

    def test_the_callers_other_processes_do_not_count(self, caller):
        for _ in range(12):
            caller.spawn("cat")
        assert_not_hit(caller.sh(f"exec {crowd(5)}", "--processes", "10"))

    def test_cannot_be_raised_from_inside(self, caller):
        script = f"ulimit -u unlimited; ulimit -u 1000; ulimit -Su hard; exec {crowd(30)}"
        assert caller.sh(script, "--processes", "10").status == "process_limit"

    def test_a_failure_of_the_commands_own_is_not_blamed_on_it(self, caller):
        assert caller.sh("exit 3", "--processes", "1").status == "failed"
        assert caller.sh("echo cannot fork >&2; exit 1", "--processes", "10").status == "failed"

    @pytest.mark.skipif(IN_GUEST, reason="emulation cannot start 512 programs in time")
    def test_there_is_one_by_default(self, caller):
        caller.program("crowd", "for i in $(seq 600); do sleep 30 & done")
        assert caller.run("./crowd").status == "process_limit"


@pytest.fixture(params=["tmpfs", "sampled"])
def storage(request):
    """Flags for 16 MiB of storage, in memory or in the state folder."""
    return ["--storage=16M", *(["--copy=always"] if request.param == "sampled" else [])]


class TestStorage:
    @pytest.mark.parametrize("place", [".", "/tmp", "/var/tmp", "/dev/shm", "~", "/output"])
    def test_hit(self, caller, storage, place):
        result = caller.sh(f"head -c 40M /dev/zero > {place}/big && sleep 10", "--rm", *storage)
        assert_stopped_by(result, "storage_limit", "--storage")

    @on_disk
    @guest
    def test_covers_all_places_together(self, caller, storage):
        script = (
            "for d in . /tmp ~ /dev/shm; do head -c 6M /dev/zero > $d/f || exit; done; sleep 10"
        )
        assert caller.sh(script, *storage).status == "storage_limit"

    def test_counts_files_without_a_name(self, caller, storage):
        script = "exec 3> /tmp/f; rm /tmp/f; head -c 40M /dev/zero >&3 && sleep 10"
        assert caller.sh(script, *storage).status == "storage_limit"

    @on_disk
    def test_counts_empty_files(self, caller, storage):
        script = "cd /tmp; seq 5000 | xargs touch && sleep 10"
        assert caller.sh(script, *storage, "--storage=1M").status == "storage_limit"

    def test_counts_what_is_in_a_closed_folder(self, caller, storage):
        script = "mkdir d; exec 3> d/f; chmod 0 d; head -c 40M /dev/zero >&3 && sleep 10"
        assert caller.sh(script, "--rm", *storage).status == "storage_limit"

    def test_not_hit(self, caller, storage):
        caller.write("existing", bytes(20 << 20))
        script = (
            "for i in 1 2 3 4 5; do head -c 6M /dev/zero > f; rm f; done; truncate -s 1T sparse"
        )
        assert_not_hit(caller.sh(script, *storage))

    def test_write_grants_do_not_count(self, caller, storage):
        script = "head -c 30M /dev/zero > ~/out/big"
        assert_not_hit(caller.sh(script, *storage, "--write", caller.mkdir("~/out")))

    def test_a_full_device_is_not_blamed_on_it(self, caller, storage):
        assert caller.sh("echo > /dev/full", *storage).status == "failed"

    def test_survived(self, caller):
        script = "head -c 40M /dev/zero > /tmp/big; true"
        assert_survived(
            caller.sh(script, "--storage=16M", "--workdir=none"), "storage", "--storage"
        )

    def test_hit_by_a_command_that_tidies_up(self, caller):
        script = "head -c 40M /dev/zero > /tmp/big || { sleep 0.3; rm /tmp/big; exit 1; }"
        assert caller.sh(script, "--storage=16M", "--workdir=none").status == "storage_limit"

    def test_hit_by_reserving_space(self, caller):
        result = caller.sh("fallocate -l 40M /tmp/big", "--storage=16M", "--workdir=none")
        assert result.status == "storage_limit"

    def test_is_half_the_memory_by_default(self, caller):
        result = caller.sh("head -c 100M /dev/zero > /tmp/big", "--memory=160M", "--workdir=none")
        assert result.status == "storage_limit" and "80 MiB" in result.message

    @on_disk
    def test_on_disk_it_may_exceed_the_memory(self, caller):
        result = caller.sh("head -c 150M /dev/zero > /tmp/big", "--memory=100M", "--storage=1G")
        assert_not_hit(result)
        assert result.enforced["storage"] == "sampled"


class TestCores:
    def test_without_a_cgroup_the_limit_is_a_set_of_cores(self, caller, no_cgroups):
        result = caller.ok("env -u OMP_NUM_THREADS nproc", "--cpus", "1")
        assert (result.stdout, result.enforced["cpu"]) == ("1\n", "affinity")

    def test_that_set_cannot_be_widened(self, caller, no_cgroups):
        cores = os.sched_getaffinity(0)
        code = f"import os; os.sched_setaffinity(0, {cores}); print(len(os.sched_getaffinity(0)))"
        assert caller.py(code, "--cpus", "1").stdout == "1\n"
        assert caller.py(code, "--cpus", "none").stdout == f"{len(cores)}\n"

    def test_a_process_may_choose_among_its_cores(self, caller):
        core = max(os.sched_getaffinity(0))
        script = f"taskset -c {core} grep Cpus_allowed_list /proc/self/status"
        assert caller.prints(script, "--cpus", "4000").split()[1] == str(core)

    def test_a_fraction_is_refused_without_a_cgroup(self, caller, no_cgroups):
        assert "--cpus" in caller.refusal("--cpus", "0.5")
        assert "--cpus" in caller.refusal("--cpus", "1.5")

    @root_only
    @needs_cgroups
    @guest
    def test_a_fraction_is_enforced_with_one(self, caller):
        result = caller.ok(spin(0.3), "--cpus", "0.25")
        assert result.enforced["cpu"] == "cgroup"
        assert result.duration_ms >= 800  # It cannot have been done sooner; load only adds to it.


LIMITED = ("memory", "processes", "cpu", "cpu_time")


class TestEnforced:
    def test_without_a_cgroup(self, caller, no_cgroups):
        enforced = caller.run("--cpu-time=1m", "--workdir=none", "true").enforced
        assert enforced.pop("files") in ("mounts+landlock", "mounts")
        assert enforced == {
            "memory": "sampled",
            "processes": "rlimit",
            "cpu": "affinity",
            "cpu_time": "sampled",
            "storage": "tmpfs",
            "syscalls": "seccomp",
            "network": "namespace",
        }

    @root_only
    @pytest.mark.parametrize(
        ("script", "flag", "status"),
        [
            (hold(300), "--memory=128M", "memory_limit"),
            (crowd(30), "--processes=10", "process_limit"),
            (spin(5), "--cpu-time=200ms", "cpu_limit"),
        ],
        ids=["memory", "processes", "cpu-time"],
    )
    def test_root_without_a_cgroup_is_limited_too(self, caller, no_cgroups, script, flag, status):
        assert caller.sh(script, flag).status == status

    @root_only
    @needs_cgroups
    @guest
    def test_root_gets_cgroups(self, caller):
        enforced = caller.run("--cpu-time=1m", "true").enforced
        assert {enforced[name] for name in LIMITED} == {"cgroup"}

    @user_only
    @needs_root
    @needs_cgroup_v1
    def test_a_user_gets_a_cgroup_that_was_handed_over(self, caller):
        folder = machine.own_v1_cgroups()["memory"] / f"e2e-{os.getpid()}"
        folder.mkdir()
        caller.cleanup.callback(folder.rmdir)
        for path in (folder, folder / "tasks"):
            os.chown(path, USER, USER)
        script = f"echo $$ > {folder}/tasks; exec $HF run --json --memory 128M {hold(300)}"
        result = Result.of(caller.shell(script))
        assert result.status == "memory_limit"
        assert (result.enforced["memory"], result.enforced["processes"]) == ("cgroup", "rlimit")

    def test_a_limit_of_none(self, caller):
        flags = [f"--{name}=none" for name in ("memory", "processes", "cpus", "storage", "timeout")]
        enforced = caller.ok("touch made", *flags).enforced
        assert {enforced[name] for name in (*LIMITED, "storage")} == {"none"}
