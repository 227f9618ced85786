"""The list of changes, and the set that is kept of them."""

import os
import stat
from pathlib import Path

import pytest
from harness import CANARY, both_layers, guest, on_disk
from trees import KeptSet, kept_sets, snapshot

pytestmark = both_layers

A, M, D = "added", "modified", "deleted"
START = """
    mkdir -p dir/sub empty; echo one > file; echo two > dir/a; echo three > dir/sub/b
    ln -s file link; ln -s dir dirlink
"""

# What a script must be listed as having changed in the project that START makes.
CASES = {
    "read": ("cat file dir/a; ls -R", {}),
    "touch": ("touch file dir dir/a", {}),
    "open-for-writing": (": >> file", {}),
    "same-content": ("echo one > file", {}),
    "same-content-by-rename": ("cp file new; mv new file", {}),
    "same-link": ("ln -sf file link", {}),
    "made-and-removed": ("mkdir d; touch d/f; rm -r d", {}),
    "moved-and-back": ("mv dir d; mv d dir", {}),
    "mode-and-back": ("chmod 600 file; chmod 644 file", {}),
    "new-file": ("touch dir/sub/new", {"dir/sub/new": A}),
    "new-folders": ("mkdir -p x/y z; touch x/y/f", {"x/y/f": A, "z": A}),
    "same-size": ("echo two > file", {"file": M}),
    "same-size-and-time": (
        "cp -p file /tmp; echo two > file; touch -r /tmp/file file",
        {"file": M},
    ),
    "append": ("echo more >> file", {"file": M}),
    "truncate": (": > file", {"file": M}),
    "through-a-link": ("echo new > link; echo new > dirlink/a", {"file": M, "dir/a": M}),
    "file-mode": ("chmod +x file", {"file": M}),
    "folder-mode": ("chmod 700 dir", {"dir": M}),
    "remove-file": ("rm dir/a", {"dir/a": D}),
    "remove-link": ("rm dirlink", {"dirlink": D}),
    "remove-empty-folder": ("rmdir empty", {"empty": D}),
    "remove-tree": ("rm -r dir", {"dir/a": D, "dir/sub/b": D}),
    "remade-folder": (
        "rm -r dir; mkdir dir; touch dir/c",
        {"dir/a": D, "dir/sub/b": D, "dir/c": A},
    ),
    "remade-alike": ("cp -a dir /tmp; rm -r dir; cp -a /tmp/dir .", {}),
    "remade-deeper": ("rm -r dir; mkdir -p dir/sub; echo two > dir/a", {"dir/sub/b": D}),
    "rename-file": ("mv file dir/file", {"file": D, "dir/file": A}),
    "rename-over": ("mv file dir/a", {"file": D, "dir/a": M}),
    "rename-folder": ("mv dir/sub new", {"dir/sub/b": D, "new/b": A}),
    "new-links": ("ln -s /etc/passwd abs; ln -s nowhere dead", {"abs": A, "dead": A}),
    "retarget": ("ln -sf dir/a link", {"link": M}),
    "hard-link": ("ln file twin; echo more >> twin", {"file": M, "twin": A}),
    "file-to-link": ("ln -sf dir/a file", {"file": M}),
    "link-to-file": ("rm link; printf file > link", {"link": M}),
    "file-to-folder": ("rm file; mkdir file; touch file/f", {"file": M, "file/f": A}),
    "folder-to-file": ("rm -r dir/sub; touch dir/sub", {"dir/sub": M, "dir/sub/b": D}),
    "folder-to-link": ("rm -r dir/sub; ln -s /etc dir/sub", {"dir/sub": M, "dir/sub/b": D}),
    "link-to-folder": (
        "rm dirlink; mkdir dirlink; cp dir/a dirlink",
        {"dirlink": M, "dirlink/a": A},
    ),
    "whiteout-names": ("touch .wh.file .wh..wh..opq", {".wh.file": A, ".wh..wh..opq": A}),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_listed_and_kept(caller, layer, case):
    script, expected = CASES[case]
    caller.on_host(START)
    before = snapshot(caller.project)
    result = caller.ok(script, layer)
    assert result.changed == expected
    assert list(result.changed) == sorted(expected)
    assert snapshot(caller.project) == before
    if not expected:
        assert kept_sets(caller.state) == []
        return
    caller.on_host(script.replace("/tmp", str(caller.mkdir("~/tmp"))))
    assert KeptSet(caller.state, result).replay(before) == snapshot(caller.project)


@pytest.mark.parametrize("seed", [*range(7), pytest.param(7, marks=on_disk)])
def test_a_random_run_is_kept_as_it_would_have_happened(caller, layer, seed):
    program = (Path(__file__).parent / "programs/shuffle_tree.py").read_text()
    caller.python_on_host(program, "grow", str(seed))
    before = snapshot(caller.project)
    result = caller.started(layer, "python3", "-Sc", program, "shuffle", str(seed))
    assert snapshot(caller.project) == before
    assert result.stdout == caller.python_on_host(program, "shuffle", str(seed))
    assert KeptSet(caller.state, result).replay(before) == snapshot(caller.project)


def test_the_kept_set_says_where_it_belongs(caller, layer):
    result = caller.ok("touch -d @1234567890.5 file", layer)
    kept = KeptSet(caller.state, result)
    assert (kept.header["id"], kept.header["project"]) == (result.id, str(caller.project))
    assert kept.records["file"]["modified"] == [1234567890, 500_000_000]
    assert {path.stat().st_uid for path in (kept.folder, *kept.folder.iterdir())} == {caller.uid}


def test_odd_names_are_kept_exactly(caller, layer):
    names = [
        "a b",
        "-rf",
        "a\nb",
        "\x1b[2J",
        "%41",
        'q"\\',
        "é",
        "\u202e",
        "\udcff\udcfe",
        "n" * 255,
    ]
    script = 'for name; do mkdir -- "$name"; ln -s -- "$name" "$name/$name"; done'
    result = caller.started(layer, "sh", "-ec", script, "sh", *names)
    assert "\ufffd\ufffd/\ufffd\ufffd" in result.changed and "a\nb/a\nb" in result.changed
    kept = KeptSet(caller.state, result)
    assert [kept.content(f"{name}/{name}") for name in names] == names


@on_disk
def test_a_sparse_file_does_not_swell(caller, layer):
    script = "echo head > sparse; truncate -s 200G sparse; echo tail >> sparse"
    kept = KeptSet(caller.state, caller.ok(script, layer))
    assert kept.records["sparse"]["size"] == (200 << 30) + 5
    assert len(kept.data) < 1 << 20 and b"head" in kept.data and b"tail" in kept.data


def test_a_sparse_file_of_the_project_does_not_swell(caller, layer):
    caller.on_host("echo head > sparse; truncate -s 2G sparse")
    result = caller.ok("touch sparse", layer, "--storage=16M")
    assert result.changes == []


def test_a_hole_where_there_was_data_is_a_change(caller, layer):
    caller.write("file", b"x" * 100_000)
    result = caller.ok("truncate -s 0 file; truncate -s 100000 file", layer)
    assert KeptSet(caller.state, result).content("file") == bytes(100_000)


def test_a_change_at_the_end_of_a_large_file_is_found(caller, layer):
    caller.write("file", b"x" * 1_000_000)
    result = caller.ok("printf y | dd of=file bs=1 seek=999999 conv=notrunc", layer)
    assert result.changed == {"file": M}


def test_a_change_through_a_memory_map_is_found(caller, layer):
    caller.write("file", "before")
    code = "import mmap; file = open('file', 'r+b'); mmap.mmap(file.fileno(), 0)[:] = b'after!'"
    assert KeptSet(caller.state, caller.py(code, layer)).content("file") == b"after!"


def test_hard_links_are_stored_once(caller, layer):
    script = "head -c 1M /dev/urandom > 0; for i in $(seq 50); do ln 0 $i; done"
    kept = KeptSet(caller.state, caller.ok(script, layer))
    assert len(kept.data) == 1 << 20
    assert kept.content("50") == kept.content("0")


def test_what_the_command_closed_is_kept_all_the_same(caller, layer):
    result = caller.ok("mkdir -p a/b; echo in > a/b/file; chmod 0 a/b/file a/b a .", layer)
    kept = KeptSet(caller.state, result)
    assert kept.content("a/b/file") == b"in\n"
    assert kept.records["a/b/file"]["new_mode"] == stat.S_IFREG
    assert kept.records["a"]["new_mode"] == stat.S_IFDIR
    assert list(caller.state.glob("scratch/*")) == []


def test_fifos_and_sockets_are_not_kept(caller, layer):
    caller.write("replaced")
    code = """
        import os, socket
        os.mkfifo("fifo"); socket.socket(socket.AF_UNIX).bind("socket")
        os.unlink("replaced"); os.mkfifo("replaced")
    """
    assert caller.py(code, layer).changed == {"replaced": D}


def test_a_link_is_kept_and_not_what_it_points_at(caller, layer):
    secret = caller.write("~/private/secret")
    kept = KeptSet(caller.state, caller.ok(f"ln -s {secret} a; ln -s {secret.parent} b", layer))
    assert set(kept.records) == {"a", "b"}
    assert CANARY.encode() not in kept.data


@guest
def test_an_overlays_marks_cannot_be_forged(caller, layer):
    caller.write("dir/file")
    code = """
        import os
        try: os.setxattr("dir", "user.overlay.opaque", b"y")
        except OSError: pass
        print(os.listdir("dir"))
    """
    result = caller.py(code, layer)
    assert (result.stdout, result.changes) == ("['file']\n", [])


def nest(depth, name="d"):
    return f"""
        import os
        open("top", "w")
        for _ in range({depth}): os.mkdir({name!r}); os.chdir({name!r})
        open("bottom", "w")
    """


def test_a_deep_tree_is_kept(caller, layer):
    assert caller.py(nest(200), layer).changed == {"d/" * 200 + "bottom": A, "top": A}


@pytest.mark.parametrize(("depth", "name"), [(1500, "d"), (30, "n" * 250)], ids=["deep", "long"])
def test_a_tree_that_is_too_deep_is_announced_and_the_rest_is_kept(caller, layer, depth, name):
    result = caller.py(nest(depth, name), layer)
    assert (result.status, result.changed["top"]) == ("completed", A)
    assert "not kept" in result.said
    assert list(caller.state.glob("scratch/*")) == []


def test_a_wide_tree_is_kept(caller, layer):
    first = caller.write("old/0", "")
    for number in range(1, 1000):
        os.link(first, first.with_name(str(number)))
    result = caller.ok("rm -r old; mkdir new; cd new; seq 1000 | xargs touch", layer)
    assert len(result.changes) == 2000
    assert "2000 files changed" in result.said
