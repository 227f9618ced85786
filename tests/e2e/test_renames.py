"""Renaming folders of the project, which an overlay by itself refuses."""

import os

import pytest
from harness import CANARY, guest, needs_layers_in_memory
from trees import KeptSet, snapshot

START = """
    mkdir -p old/sub/deep full/x empty locked/inner; echo a > old/a; echo b > old/sub/deep/b
    echo c > locked/inner/c; ln -s a old/link; ln -s old alias; touch file
    chmod 750 old/sub; chmod 555 locked/inner
"""
RENAMEAT2 = """
libc = ctypes.CDLL(None, use_errno=True)
if libc.renameat2(-100, {!r}, -100, {!r}, {}): raise OSError(ctypes.get_errno(), "")
"""
NOREPLACE, EXCHANGE = 1, 2

CASES = {
    "plain": "os.rename('old', 'new')",
    "absolute": "os.rename(os.path.abspath('old'), os.path.abspath('new'))",
    "trailing-slashes": "os.rename('old/', 'new//')",
    "upwards": "os.rename('old/sub/deep', 'deep')",
    "downwards": "os.rename('old', 'full/x/old')",
    "from-below": "os.chdir('full'); os.rename('../old', 'old')",
    "through-a-link": "os.rename('alias/sub', 'alias/new')",
    "the-link-itself": "os.rename('alias', 'new')",
    "by-descriptor": "os.rename('sub', 'new', src_dir_fd=os.open('old', os.O_PATH),"
    " dst_dir_fd=os.open('full', os.O_RDONLY))",
    "through-proc": "os.rename('/proc/self/cwd/old', '/proc/self/cwd/new')",
    "from-a-thread": "import threading; t = threading.Thread(target=os.rename, args=['old', 'new'])"
    "; t.start(); t.join()",
    "partly-changed": "open('old/new', 'w'); os.unlink('old/a'); os.rename('old', 'new')",
    "twice": "os.rename('old', 'new'); os.rename('new/sub', 'old')",
    "with-a-read-only-folder": "os.rename('locked', 'new')",
    "a-read-only-folder": "os.rename('locked/inner', 'locked/new')",
    "onto-itself": "os.rename('old', 'old')",
    "onto-an-empty-folder": "os.rename('old', 'empty')",
    "onto-a-full-folder": "os.rename('old', 'full')",
    "onto-a-file": "os.rename('old', 'file')",
    "into-itself": "os.rename('old', 'old/sub/in')",
    "into-nowhere": "os.rename('old', 'absent/new')",
    "dot": "os.rename('old/.', 'new')",
    "no-replace": RENAMEAT2.format(b"old", b"empty", NOREPLACE),
    "exchange": RENAMEAT2.format(b"old", b"full", EXCHANGE),
    "exchange-with-a-file": RENAMEAT2.format(b"file", b"old", EXCHANGE),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rename_ends_as_it_would_outside(caller, case):
    caller.on_host(START)
    before = snapshot(caller.project)
    result = caller.attempt_result(CASES[case])
    assert snapshot(caller.project) == before
    assert result.stdout.strip() == caller.attempt_on_host(CASES[case])
    after = KeptSet(caller.state, result).replay(before) if result.changes else before
    assert after == snapshot(caller.project)


@guest
def test_times_survive_a_rename(caller):
    caller.on_host(f"{START}\n    touch -d @1000000000 old/a old/sub old")
    script = "python3 -Sc \"import os; os.rename('old', 'new')\"; stat -c %Y new new/sub new/a"
    assert caller.prints(script).split() == ["1000000000"] * 3


def test_an_open_file_follows_its_folder(caller):
    caller.write("old/log", "")
    assert caller.prints("exec 3>> old/log; mv old new; echo late >&3; cat new/log") == "late"


def test_a_process_in_the_folder_finds_it_under_the_new_name(caller):
    caller.write("old/file")
    assert caller.prints('top=$PWD; cd old; mv ../old ../new; cat "$top/new/file"') == CANARY


@guest
def test_a_rename_out_of_the_project_is_across_devices(caller):
    caller.write("old/file")
    assert caller.attempt("os.rename('old', '/tmp/new')") == "EXDEV"
    assert caller.prints("mv old /tmp/new; cat /tmp/new/file") == CANARY


@needs_layers_in_memory
def test_a_rename_that_finds_no_room_leaves_the_folder_whole(caller):
    for number in range(8):
        caller.write(f"old/{number}", os.urandom(1 << 20))
    script = "cksum old/* > /tmp/sums; ! mv old new; cksum old/* | cmp - /tmp/sums; ls -A"
    assert caller.prints(script, "--storage", "4M") == "old"


def test_at_the_process_limit_a_rename_is_left_to_the_kernel(caller):
    caller.write("old/file")
    assert caller.attempt("os.mkdir('a'); os.rename('a', 'b')", "--processes", "1") == "ok"
    assert caller.attempt("os.rename('old', 'new')", "--processes", "1") == "EXDEV"
    assert caller.attempt("os.rename('old', 'new')", "--processes", "2") == "ok"


def test_many_renames_at_once(caller):
    for number in range(100):
        caller.write(f"{number}/sub/file", "x")
    code = """
        import os, concurrent.futures as futures
        list(futures.ThreadPoolExecutor(100).map(lambda n: os.rename(n, "new" + n), os.listdir()))
    """
    result = caller.py(code)
    assert (result.stderr, len(result.changes)) == ("", 200)


def test_renames_survive_a_stream_of_signals(caller):
    for number in range(20):
        caller.write(f"{number}/sub/file", "x")
    code = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        for name in os.listdir(): os.rename(name, "new" + name)
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    result = caller.py(code)
    assert (result.stderr, len(result.changes)) == ("", 40)
