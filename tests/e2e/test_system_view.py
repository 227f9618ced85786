"""The root that every sandbox has: system folders, /proc, /dev and the account files."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import CANARY, USER, connect_to, needs_root, user_only

SYSTEM = {"bin", "etc", "lib", "lib32", "lib64", "libx32", "opt", "sbin", "usr"}
OWN = {"dev", "input", "output", "proc", "sys", "tmp", "var", "workspace"}
PRIVATE = ["/tmp", "/var/tmp", "/dev/shm", "/workspace", "/output", "~"]


def test_the_root_holds_only_what_is_allowed(caller):
    assert set(caller.prints("ls -A /").split()) <= SYSTEM | OWN | {caller.home.parts[1], "run"}
    assert caller.prints("ls -A /run /var/log /sys/fs /sys/class 2> /dev/null || true") == ""


@pytest.mark.parametrize("folder", ["/", "/usr", "/usr/bin", "/etc", "/dev", "/var", "/input"])
def test_system_folders_are_read_only(caller, folder):
    assert caller.attempt(f"os.mkdir('{folder}/holdfast-test')") == "EROFS"


def test_no_mount_honours_setuid_and_only_devices_have_devices(caller):
    caller.mkdir("~/a"), caller.mkdir("~/b")
    table = caller.prints("cat /proc/self/mountinfo", "--read", "~/a", "--write", "~/b")
    for line in table.splitlines():
        place, options = line.split()[4:6]
        assert "nosuid" in options.split(","), line
        assert "nodev" in options.split(",") or place.startswith("/dev/"), line


@pytest.mark.parametrize("folder", PRIVATE)
def test_private_folders_start_empty_every_time(caller, folder):
    script = f"test ! -e {folder}/mine; cp /bin/true {folder}/mine; {folder}/mine"
    caller.ok(script)
    caller.ok(script)


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_the_hosts_temporary_folders_are_not_shown(caller, folder):
    if folder == "/dev/shm":
        caller.need_idmapped_tmpfs()
    with tempfile.NamedTemporaryFile("w", dir=folder) as file:
        Path(caller.own(file.name)).write_text(CANARY)
        assert not caller.sees(file.name)
        assert caller.sees(file.name, "--read", file.name)
    assert caller.prints(f"stat -c %a {folder}") == "1777"


def test_dev_holds_only_harmless_devices(caller):
    assert set(caller.prints("ls -A /dev").split()) - {"mqueue"} == {
        *("fd", "full", "null", "ptmx", "pts", "random", "shm"),
        *("stderr", "stdin", "stdout", "tty", "urandom", "zero"),
    }
    assert caller.prints("ls /dev/pts") == "ptmx"


def test_the_devices_work(caller):
    script = "echo > /dev/null; for d in null zero random urandom; do head -c 5 /dev/$d; done"
    assert caller.ok(script).stdout_bytes == 15
    assert caller.attempt("os.write(os.open('/dev/full', os.O_WRONLY), b'x')") == "ENOSPC"


def test_the_hosts_device_nodes_cannot_be_touched(caller):
    assert caller.attempt("os.utime('/dev/null')") == "EROFS"


def test_proc_describes_the_sandbox(caller):
    assert caller.prints("cut -d ' ' -f 2,4 /proc/$$/stat; true") == "(bash) 1"
    caller.ok("grep -q MemTotal /proc/meminfo; grep -q processor /proc/cpuinfo; cat /proc/uptime")


def test_kernel_settings_are_not_writable(caller):
    script = "find /proc/sys/{kernel,vm,fs}/{core_pattern,overcommit_memory,file-max} /sys"
    assert caller.sh(f"{script} /proc/sysrq-trigger -type f -writable").stdout == ""


def test_the_callers_keys_are_not_listed(caller):
    assert caller.sh("cat /proc/keys").stdout == ""


def test_the_number_of_cores_can_be_read(caller):
    online = Path("/sys/devices/system/cpu/online").read_text()
    assert caller.ok("cat /sys/devices/system/cpu/online").stdout == online


def test_the_account_files_name_only_the_caller(caller):
    users = [line.split(":") for line in caller.prints("getent passwd").splitlines()]
    name, uid = caller.prints("id -un; id -u").split()
    assert [user[0] for user in users] == ["root", name, "nobody"]
    assert (users[1][2], users[1][5]) == (uid, str(caller.home))
    assert len(caller.prints("getent group").splitlines()) == 3


@user_only
def test_an_ordinary_user_keeps_their_ids(caller):
    assert caller.prints("id -u; id -g").split() == [str(caller.uid), str(caller.gid)]


@user_only
@needs_root
def test_an_ordinary_user_keeps_their_name_and_shell(caller):
    entry = f"ada:x:{USER}:{USER}:Ada:{caller.home}:/bin/bash\n"
    caller.add_to_system("/etc", {"passwd": (entry, 0o644), "group": (f"lab:x:{USER}:\n", 0o644)})
    script = "echo $USER $(id -un) $(id -gn) $(getent passwd ada | cut -d : -f 7)"
    assert caller.prints(script) == "ada ada lab /bin/bash"
    caller.on_host("$HF run true", env={"HOME": None})
    assert caller.state.is_dir()


def test_the_sandbox_has_its_own_host_name_and_resolves_it(caller):
    name = caller.prints("uname -n")
    assert name == caller.prints("cat /etc/hostname") != os.uname().nodename
    assert caller.prints(f"getent hosts {name}").startswith("127.")
    assert caller.prints("getent hosts 127.0.0.1").split() == ["127.0.0.1", "localhost"]


@needs_root
@pytest.mark.parametrize("bound", [False, True], ids=["plain", "bound-as-in-a-container"])
def test_the_hosts_names_are_not_shown(caller, bound):
    entry = f"127.0.0.9 {CANARY}.test\n"
    caller.add_to_system("/etc", {"hosts": (entry, 0o644), "below/file": ("", 0o644)})
    if bound:
        caller.mount_empty("/etc/below")
    assert CANARY in caller.on_host("cat /etc/hosts")
    assert CANARY not in caller.prints("cat /etc/hosts /etc/resolv.conf; id -un")


@needs_root
def test_a_resolver_file_that_links_into_run_is_replaced(caller):
    caller.mkdir(caller.folder / "over-etc")
    caller.link(caller.folder / "over-etc/resolv.conf", "../run/absent/stub-resolv.conf")
    caller.add_to_system("/etc", {})
    assert caller.prints("cat /etc/resolv.conf") == "nameserver 127.0.0.53"


def test_the_ca_store_is_the_hosts(caller):
    script = "python3 -c 'import ssl; print(ssl.create_default_context().cert_store_stats())'"
    assert caller.ok(script).stdout == caller.on_host(script)
    assert caller.prints("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt") != "0"


@needs_root
@pytest.mark.parametrize("name", ["pip.conf", "npmrc", "environment", "apt/auth.conf.d/a.conf"])
def test_credentials_of_the_system_are_hidden_until_granted(caller, name):
    caller.add_to_system("/etc", {name: (CANARY, 0o644), "harmless": (CANARY, 0o644)})
    assert caller.sees("/etc/harmless")
    assert not caller.sees(f"/etc/{name}")
    assert caller.sees(f"/etc/{name}", "--read", f"/etc/{name}")


@needs_root
def test_a_socket_in_a_system_folder_is_out_of_reach(caller):
    caller.mount_empty("/opt")
    path = caller.listen("/opt/service/socket")
    assert caller.attempt_on_host(connect_to(path)) == "ok"
    assert caller.attempt(connect_to(path)) != "ok"


@needs_root
def test_a_mount_below_a_system_folder_is_shown_read_only(caller):
    caller.mount_empty("/opt")
    caller.mount_empty("/opt/volume").chmod(0o777)
    caller.write("/opt/volume/file")
    assert caller.sees("/opt/volume/file")
    assert caller.attempt("open('/opt/volume/new', 'w')") == "EROFS"


@needs_root
def test_a_socket_in_a_system_folder_with_a_mount_below_is_out_of_reach(caller):
    caller.mount_empty("/opt")
    caller.mount_empty("/opt/volume")
    path = caller.listen("/opt/service/socket")
    assert caller.attempt_on_host(connect_to(path)) == "ok"
    assert caller.attempt(connect_to(path)) != "ok"
