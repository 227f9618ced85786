"""--read and --write."""

import os

import pytest
from harness import CANARY, needs_root
from trees import snapshot

ALTERATIONS = [
    "open('{}/file', 'a')",
    "open('{}/new', 'w')",
    "os.truncate('{}/file', 0)",
    "os.unlink('{}/file')",
    "os.rename('{0}/file', '{0}/moved')",
    "os.mkdir('{}/folder')",
    "os.symlink('file', '{}/link')",
    "os.chmod('{}/file', 0o600)",
    "os.utime('{}/file', (0, 0))",
]


@pytest.fixture
def data(caller):
    return caller.write("~/data/file").parent


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_read_permits_no_change_and_write_does(caller, data, alteration):
    before = snapshot(data)
    assert caller.attempt(alteration.format(data), "--read", data) == "EROFS"
    assert snapshot(data) == before
    assert caller.attempt(alteration.format(data), "--write", data) == "ok"


def test_a_hard_link_is_no_way_to_write_what_is_read_only(caller, data):
    out = caller.mkdir("~/out")
    caller.sh(f"ln {data}/file {out}/link && echo > {out}/link", "--read", data, "--write", out)
    assert caller.content(data / "file") == CANARY


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_granted_file_brings_nothing_beside_it(caller, data, flag):
    caller.write(data / "other")
    assert caller.prints(f"ls -A {data}; cat {data}/file", flag, data / "file") == f"file\n{CANARY}"


def test_a_single_file_can_be_written(caller, data):
    assert caller.attempt(f"open('{data}/file', 'w')", "--read", data / "file") == "EROFS"
    caller.ok(f"echo new > {data}/file", "--write", data / "file")
    assert caller.content(data / "file") == "new\n"


def test_writes_reach_the_host_at_once_and_belong_to_the_caller(caller, data):
    job = caller.pause(f"mkdir {data}/d; echo now > {data}/d/f", "", "--write", data)
    assert caller.content(data / "d/f") == "now\n"
    assert caller.resume(job).changes == []
    for path in (data / "d", data / "d/f"):
        assert (path.stat().st_uid, path.stat().st_gid) == (caller.uid, caller.gid)


@pytest.mark.parametrize("spelling", ["~/data", "../data", "../data/", "./../project/../data"])
def test_spellings_of_a_path(caller, data, spelling):
    assert caller.sees(data / "file", "--read", spelling)


@pytest.mark.parametrize("name", ["a b", "a,b=c", "a\\b", "a\nb", "é\udcff", "*"], ids=ascii)
@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_odd_names_can_be_granted(caller, flag, name):
    path = caller.write(f"~/{name}/file")
    if "\udcff" in name:
        path = caller.link("~/plain", path.parent) / "file"
    assert caller.sees(path, flag, path.parent)


@pytest.mark.parametrize("flag", ["--read", "--write"])
@pytest.mark.parametrize(
    "inside", ["/data", "/mnt/a/b", "/input", "/workspace/in", "/tmp/in", "/usr/share/in", "/opt"]
)
def test_a_grant_can_be_put_elsewhere(caller, data, flag, inside):
    script = f"cat {inside}/file; test ! -e {data}"
    assert caller.prints(script, flag, f"{data}:{inside}") == CANARY


def test_a_file_can_replace_one_of_the_system(caller, data):
    assert caller.prints("cat /etc/hosts", "--read", f"{data}/file:/etc/hosts") == CANARY


@pytest.mark.parametrize("layer", ["--copy=auto", "--copy=always"])
def test_a_grant_placed_in_the_project_creates_nothing_there(caller, data, layer):
    result = caller.ok("cat a/b/file", layer, "--read", f"{data}:{caller.project}/a/b")
    assert (result.stdout, result.changes) == (CANARY, [])
    assert snapshot(caller.project) == {}


def test_no_mount_point_is_created_in_a_write_grant(caller, data):
    flags = ("--workdir", "write", "--read", f"{data}:{caller.project}/in")
    assert "does not exist" in caller.refusal(*flags)
    assert snapshot(caller.project) == {}
    caller.mkdir("in")
    assert caller.prints("cat in/file", *flags) == CANARY


def test_a_place_behind_a_link_or_of_another_kind_is_refused(caller, data):
    caller.link("link", "/usr"), caller.write("plain"), caller.mkdir("folder")
    assert "cannot put" in caller.refusal("--read", f"{data}:{caller.project}/link/in")
    assert "cannot put" in caller.refusal("--read", f"{data}:{caller.project}/plain")
    assert "cannot put" in caller.refusal("--read", f"{data}/file:{caller.project}/folder")


@pytest.mark.parametrize("order", [1, -1])
def test_the_inner_grant_decides(caller, data, order):
    inner = caller.mkdir(data / "inner")
    probe = f"touch {data}/a && echo outer; touch {inner}/a && echo inner"
    assert caller.sh(probe, *[f"--read={data}", f"--write={inner}"][::order]).stdout == "inner\n"
    assert caller.sh(probe, *[f"--write={data}", f"--read={inner}"][::order]).stdout == "outer\n"


def test_a_read_grant_inside_a_write_grant_cannot_be_moved_away(caller, data):
    kept = caller.write(data / "a/kept/file")
    script = f"cd {data}; mv a b; mkdir -p a/kept; echo forged > a/kept/file"
    caller.sh(script, "--write", data, "--read", kept.parent)
    assert kept.read_text() == CANARY


def test_a_path_granted_twice(caller, data):
    assert caller.sees(data / "file", "--read", data, "--read", data)
    caller.ok(f"touch {data}/new", "--write", data, "--read", data)


def test_a_write_grant_in_the_project_goes_through_while_the_rest_does_not(caller):
    caller.mkdir("results")
    result = caller.ok("touch results/real aside", "--write", "results")
    assert result.changed == {"aside": "added"}
    assert set(snapshot(caller.project)) == {"results", "results/real"}


def test_a_read_grant_in_the_project_is_read_only(caller):
    caller.write("fixtures/file")
    assert caller.attempt("open('fixtures/file', 'w')", "--read", "fixtures") == "EROFS"


def test_reading_the_home_leaves_the_project_copy_on_write(caller, data):
    result = caller.ok(f"cat {data}/file; touch new", "--read", "~")
    assert (result.stdout, result.changed) == (CANARY, {"new": "added"})


def test_a_linked_path_works_under_both_names(caller, data):
    alias = caller.link("~/alias", "data")
    assert caller.prints(f"cat {alias}/file {data}/file", "--read", alias) == CANARY * 2


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_links_in_a_grant_lead_nowhere_else(caller, data, flag):
    secret = caller.write("~/secret")
    link = caller.link(data / "link", secret)
    assert not caller.sees(link, flag, data)
    caller.sh(f"echo > {link}", flag, data)
    assert secret.read_text() == CANARY


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_link_that_leads_out_of_the_project_is_refused(caller, data, flag):
    caller.link("results", data)
    assert str(data) in caller.refusal(flag, "results")
    assert caller.sees("results/file", flag, data)


def test_a_link_that_stays_in_the_project_can_be_granted(caller):
    caller.mkdir("real"), caller.link("results", "real")
    caller.ok("touch results/new", "--write", "results")
    assert caller.path("real/new").exists()


@pytest.mark.parametrize("flag", ["--read", "--write"])
@pytest.mark.parametrize(
    ("grant", "cause"),
    [
        ("~/absent", "No such file"),
        ("~/data/file/below", "Not a directory"),
        ("~/loop", "symbolic links"),
        ("/proc", "its own /proc"),
        ("/sys/kernel", "its own /proc"),
        ("/dev/null", "/dev/null"),
        ("/", "root"),
        ("~/data:/", "root"),
        ("~/data:/proc/x", "/proc/x"),
        ("~/data:/dev/x", "/dev/x"),
        ("~/data:/data:ro", ":ro"),
        ("~nobody/data", "~"),
    ],
)
def test_what_cannot_be_granted(caller, data, flag, grant, cause):
    caller.link("~/loop", "loop")
    assert cause in caller.refusal(flag, grant)


def test_the_whole_host_can_be_read_elsewhere_but_not_written(caller):
    caller.ok("test -x /host/usr/bin/env; test ! -e /host/proc/self", "--read", "/:/host")
    assert "writable" in caller.refusal("--write", "/:/host")


def test_the_sandboxs_own_folders_can_be_granted_on_any_machine(caller):
    flags = ("--read", "/input", "--write", "/workspace/deep/down", "--write", "/output")
    caller.ok("ls /input; touch /workspace/deep/down/a /output/b", *flags)


def test_many_grants(caller):
    flags = [f"--read={caller.write(f'~/many/{i}/file', 'x').parent}" for i in range(200)]
    assert caller.prints("cat ~/many/*/file", *flags) == "x" * 200


@needs_root
def test_mounts_below_a_grant_follow_it(caller, data):
    caller.need_idmapped_tmpfs()
    volume = caller.mount_empty(data / "a/volume")
    caller.write(volume / "file"), caller.link(data / "a/link", "volume/file")
    assert caller.prints(f"cat {data}/file {data}/a/link", "--read", data) == CANARY * 2
    for folder in (data, data / "a", volume):
        assert caller.attempt(f"open('{folder}/new', 'w')", "--read", data) == "EROFS"
        assert caller.attempt(f"open('{folder}/new', 'w')", "--write", data) == "ok"


@needs_root
def test_a_read_only_mount_stays_so_under_write(caller, data):
    caller.mount("~/view", "--bind", "-o", "ro", data)
    assert caller.attempt(f"open('{caller.home}/view/file', 'w')", "--write", "~/view") == "EROFS"


@needs_root
@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_device_in_a_grant_does_not_open(caller, data, flag):
    if flag == "--write":
        caller.need_idmapped_tmpfs()
    caller.mount_empty(data)
    os.mknod(data / "zero", 0o020666, os.stat("/dev/zero").st_rdev)
    assert caller.attempt_on_host(f"open('{data}/zero')") == "ok"
    assert caller.attempt(f"open('{data}/zero')", flag, data) == "EACCES"
    assert "device" in caller.refusal(flag, data / "zero")
