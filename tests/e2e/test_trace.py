"""--trace, and the hint that a run without it gets."""

import shlex
import shutil

import pytest
from harness import CANARY, SYSTEM_PATH, Result, user_only

both_isolations = pytest.mark.parametrize(
    "isolation", ["--isolation=container", "--isolation=process"]
)

ORDINARY = {
    "sh": "sh -c 'ls -l . > list; cat list; mkdir -p $PWD/a/b; date; id'; bash -lc true",
    "python3": "python3 -c 'import helper, json, ssl, tempfile; tempfile.TemporaryFile()'",
    "node": "node main.js",
    "gcc": "gcc main.c -o main && ./main",
    "git": "git init -q new; cd new; touch a; git add a; git status --short",
}


def refused(result):
    return {(denial["kind"], denial["target"]) for denial in result.denials}


def fixes(result):
    return [word for denial in result.denials for word in shlex.split(denial["fix"])]


@both_isolations
def test_refused_reads_and_writes_are_listed_with_fixes_that_work(caller, isolation):
    data, notes = caller.write("~/data/a b.csv"), caller.write(caller.folder / "far/notes")
    out, hidden = caller.mkdir("~/out"), caller.write(".env")
    script = f"cat '../data/a b.csv' '{data}' .env; echo x >> {notes}; echo x > {out}/new"
    flags = [isolation, "--workdir=read", "--trace"]
    result = caller.sh(script, *flags)
    reads = {("read", str(data)), ("read", str(hidden))}
    assert refused(result) == reads | {("write", str(notes)), ("write", f"{out}/new")}
    assert result.denied("read")[str(data)]["count"] == 2
    assert f"refused reading {data} (2 times)" in result.said and CANARY not in result.stdout
    mended = caller.ok(script, *flags, *fixes(result))
    assert (mended.denials, mended.stdout, caller.content("~/out/new")) == ([], CANARY * 3, "x\n")


@user_only
@both_isolations
@pytest.mark.parametrize(
    "change", ["rm d/f", "mv d/f d/g", "mkdir d/new", "ln -s f d/l", "chmod 600 d/f", ": > d/f"]
)
def test_each_kind_of_change_is_seen(caller, isolation, change):
    caller.write("d/f")
    flags = [isolation, "--workdir=read", "--trace"]
    result = caller.sh(change, *flags)
    assert result.code != 0 and result.denied("write")
    assert caller.ok(change, *flags, *fixes(result)).denials == []


@user_only
@both_isolations
def test_what_the_policy_did_not_refuse_is_not_listed(caller, isolation):
    caller.write("closed", mode=0)
    there = caller.write("~/there")
    result = caller.sh(f"cat missing closed /nowhere ../absent {there}", isolation, "--trace")
    assert refused(result) == {("read", str(there))}


@user_only
@both_isolations
@pytest.mark.parametrize("program", ORDINARY)
def test_ordinary_programs_make_no_noise(caller, isolation, program):
    if not shutil.which(program, path=SYSTEM_PATH):
        pytest.skip(f"needs {program}")
    for name in (".bashrc", ".profile", ".gitconfig", ".config/git/ignore", ".cache/x", ".npmrc"):
        caller.write(f"~/{name}", "")
    caller.write("~/package.json", "{}"), caller.write("helper.py", "")
    caller.write("main.js", "require('fs').readdirSync('.')")
    caller.write("main.c", "#include <stdio.h>\nint main(void) { return 0; }\n")
    assert caller.ok(ORDINARY[program], isolation, "--workdir=write", "--trace").denials == []


@user_only
@pytest.mark.parametrize(
    "flag", ["--workdir=review", "--workdir=read", "--isolation=process", "--command=/usr/bin"]
)
def test_tracing_changes_no_outcome(caller, flag):
    caller.write("d/f"), caller.write("~/outside"), caller.write(".env")
    script = """
        for step in 'cat d/f' 'cat ../outside' 'cat .env' 'mv d e' 'touch new' 'chmod u+s new' \\
            'chmod 600 new' 'ln -s new link' 'mkdir /usr/x' 'truncate -s1 link' ./new 'ls -R'
        do $step; echo "$step: $?"; done; exit 3
    """
    plain, traced = caller.sh(script, flag), caller.sh(script, flag, "--trace")
    assert plain.code == 3 and not plain.denied("read") and traced.denied("read")
    for field in ("code", "stdout", "stderr", "changes"):
        assert getattr(traced, field) == getattr(plain, field)


@user_only
def test_a_flood_of_refusals_is_cut_short(caller):
    caller.mkdir("d")
    result = caller.sh("for n in {1..1100}; do echo > d/$n; done", "--workdir=read", "--trace")
    assert len(result.denials) == 1025
    assert (result.denials[-1]["target"], result.denials[-1]["count"]) == ("more paths", 76)
    assert result.said.count("refused writing") == 10 and "refused 1015 more" in result.said


@user_only
def test_a_hostile_name_cannot_reach_the_terminal(caller):
    path = caller.write("~/a\x1b[2J\nb")
    outcome = caller.holdfast("run", "--trace", "--", "sh", "-c", 'cat "$0" 2> /dev/null', path)
    assert "refused reading" in outcome.err
    assert "\x1b" not in outcome.err and "\nb" not in outcome.err


@user_only
def test_eval_is_traced_too(caller):
    path = caller.write("~/data")
    code = f"open({str(path)!r})"
    result = Result.of(
        caller.holdfast("eval", "--json", "--trace", "--lang=python", "-", feed=code)
    )
    assert refused(result) == {("read", str(path))}


@user_only
@both_isolations
def test_without_it_a_failed_run_gets_a_hint(caller, isolation):
    path = caller.write("~/data.csv")
    hint = f"{path} is outside the sandbox. To permit reading it: --read {path}"
    result = caller.run(isolation, "--", "cat", "../data.csv")
    assert hint in result.notices and result.denials == []
    assert caller.sees(path, isolation, "--read", path)
    assert hint not in caller.run(isolation, "--trace", "--", "cat", path).notices
    assert hint not in caller.sh(f"cat {path}; true", isolation).notices
    assert "outside" not in caller.run(isolation, "--", "cat", "../absent.csv").said


@user_only
def test_a_command_cannot_ask_for_a_hint_about_any_path(caller):
    path = caller.write("~/data.csv")
    caller.program("job", f"cat {path}")
    result = caller.run("--", "./job")
    assert str(path) in result.stderr and str(path) not in result.said
