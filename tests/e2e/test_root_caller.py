"""When root calls holdfast, the command is an unprivileged user."""

import os

import pytest
from harness import CANARY, COLLEAGUE, USER, guest, root_only

pytestmark = root_only

NOBODY = "65534"


def test_the_command_is_not_root_inside(caller):
    assert "0" not in caller.prints("id -u; id -G").split()


def test_no_process_of_the_sandbox_is_root_or_nobody_on_the_host(caller):
    job = caller.pause("", "", extra_groups=[0, COLLEAGUE])
    for process in job.descendants():
        status = process.status()
        assert not {"0", NOBODY} & {*status["Uid"].split(), *status["Gid"].split()}
        assert status["Groups"] == ""


@pytest.mark.parametrize("mode", [0o600, 0o640])
@pytest.mark.parametrize("flags", [[], ["--read=/etc"], ["--read=/:/host"]], ids=str)
def test_system_files_that_only_root_may_read_stay_closed(caller, mode, flags):
    caller.add_to_system("/etc", {"closed": (CANARY, mode), "open": ("open", 0o644)})
    assert caller.sh("cat /etc/open /etc/closed /host/etc/closed", *flags).stdout == "open"


def test_such_a_file_opens_when_it_is_granted_by_name(caller):
    caller.need_idmapped_tmpfs()
    caller.mount_empty("/opt")
    path = caller.write("/opt/service/key", mode=0o600)
    assert not caller.sees(path)
    assert caller.sees(path, "--read", path)


def test_a_system_folder_on_the_path_opens_nothing(caller):
    caller.mount_empty("/opt")
    caller.put_on_path(caller.mkdir("/opt/tool/bin"))
    assert not caller.sees(caller.write("/opt/tool/lib/key", mode=0o600))


def test_roots_own_toolchains_work_in_a_closed_home(caller):
    caller.program("~/.cargo/bin/tool", "echo ran").chmod(0o700)
    for name in ("~", "~/.cargo", "~/.cargo/bin"):
        caller.path(name).chmod(0o700)
    caller.put_on_path("~/.cargo/bin")
    assert caller.prints("tool") == "ran"


@pytest.mark.parametrize("mode", [0o700, 0o755, 0o1777], ids=oct)
def test_what_is_written_belongs_to_root(caller, mode):
    caller.project.chmod(mode)
    caller.ok("touch made", "--workdir=write")
    info = caller.path("made").stat()
    assert (info.st_uid, info.st_gid) == (0, 0)


@guest
def test_what_is_written_in_a_users_folder_belongs_to_that_user(caller):
    os.chown(caller.project, USER, USER)
    caller.ok("touch made", "--workdir=write")
    assert caller.path("made").stat().st_uid == USER


def test_a_grant_does_not_open_the_private_files_of_others_in_it(caller):
    path = caller.write("~/data/theirs", mode=0o600)
    assert caller.sees(path, "--write", "~/data")
    os.chown(path, COLLEAGUE, COLLEAGUE)
    assert not caller.sees(path, "--write", "~/data")


def test_the_command_has_none_of_roots_powers(caller):
    caller.write("file")
    write = "--workdir=write"
    assert caller.attempt(f"os.chown('file', {USER}, -1)", write) in ("EPERM", "EINVAL")
    assert caller.attempt("os.mknod('null', 0o20600, os.makedev(1, 3))", write) != "ok"
    assert caller.attempt("os.setuid(0)") in ("EPERM", "EINVAL")
    assert caller.attempt("os.nice(-5)") == "EPERM"
