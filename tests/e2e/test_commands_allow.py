"""commands.allow: only what is listed can start, anywhere in the sandbox."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from evaluating import Notebook
from harness import SYSTEM_PATH, user_only

PROCESS = "--isolation=process"
CANNOT_START = 126
ECHO = Path("/usr/bin/echo")
LOADER = next(
    path
    for path in ("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1")
    if Path(path).exists()
)

both_isolations = pytest.mark.parametrize("isolation", ["--isolation=container", PROCESS])


def listing(*entries):
    return [f"--command={entry}" for entry in entries]


def needs(program):
    missing = not shutil.which(program, path=SYSTEM_PATH)
    return pytest.mark.skipif(missing, reason=f"needs {program}")


def fix_of(result):
    (denial,) = result.denied("exec").values()
    return shlex.split(denial["fix"])


def copy_of_echo(caller, name):
    return caller.write(name, ECHO.read_bytes(), 0o755)


@both_isolations
@pytest.mark.parametrize(
    "command",
    [["echo"], [ECHO], ["./link"], ["./copy"], ["sh", "-c", 'sh -c "env echo $0"']],
    ids=["name", "path", "link", "copy", "grandchild"],
)
def test_an_unlisted_program_starts_only_after_its_fix(caller, isolation, command):
    caller.link("link", ECHO), copy_of_echo(caller, "copy")
    flags = [isolation, *listing("sh", "env")]
    refused = caller.run(*flags, "--", *command, "ran")
    assert (refused.code, refused.stdout) == (CANNOT_START, "")
    assert "To permit it: --command" in refused.said
    allowed = caller.run(*flags, *fix_of(refused), "--", *command, "ran")
    assert (allowed.code, allowed.stdout, allowed.denials) == (0, "ran\n", [])


@both_isolations
def test_a_copy_of_a_listed_program_does_not_start(caller, isolation):
    script = f'cp {ECHO} "${{TMPDIR:-/tmp}}/echo" && "${{TMPDIR:-/tmp}}/echo" ran'
    assert caller.prints(script, isolation) == "ran"
    result = caller.sh(script, isolation, *listing("bash", "cp", "echo"))
    assert (result.code, result.stdout) == (CANNOT_START, "")
    assert [Path(target).name for target in result.denied("exec")] == ["echo"]


@both_isolations
def test_no_program_starts_from_memory(caller, isolation):
    code = (
        f"fd = os.memfd_create('echo'); os.write(fd, open('{ECHO}', 'rb').read());"
        "os.execve(fd, ['echo', 'ran'], {})"
    )
    assert caller.attempt(code, isolation) == "ran"
    assert caller.attempt(code, isolation, *listing("python3")) == "ENOSYS"


@user_only
@both_isolations
def test_no_program_starts_by_descriptor(caller, isolation):
    code = f"os.execve(os.open('{ECHO}', os.O_RDONLY), ['echo', 'ran'], {{}})"
    assert caller.attempt(code, isolation, *listing("python3", "echo")) == "ran"
    assert caller.attempt(code, isolation, *listing("python3")) == "EACCES"


@both_isolations
def test_no_program_starts_through_the_loader(caller, isolation):
    script = f"{LOADER} {ECHO} ran"
    assert caller.prints(script, isolation) == "ran"
    result = caller.sh(script, isolation, *listing("bash"))
    assert (result.code, result.stdout) == (CANNOT_START, "")
    assert result.denied("exec")


def test_an_unlisted_file_cannot_be_mapped_as_code(caller):
    copy_of_echo(caller, "tools/copy")
    mapping = "import mmap; mmap.mmap(os.open({!r}, 0), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC)"
    for path, entry in ((str(ECHO), "echo"), ("tools/copy", "./tools")):
        assert caller.attempt(mapping.format(path), *listing("python3")) == "EPERM"
        assert caller.attempt(mapping.format(path), *listing("python3", entry)) == "ok"


@user_only
@both_isolations
@pytest.mark.parametrize("line", ["#!/bin/sh", "#! /usr/bin/env sh"])
def test_a_script_needs_itself_and_its_interpreter(caller, isolation, line):
    caller.write("job", f"{line}\necho ran\n", 0o755)
    for entry in ("./job", "sh"):
        refused = caller.run(isolation, *listing(entry), "--", "./job")
        assert (refused.code, refused.stdout) == (CANNOT_START, "")
        allowed = caller.run(isolation, *listing(entry), *fix_of(refused), "--", "./job")
        assert (allowed.code, allowed.stdout) == (0, "ran\n")


@both_isolations
def test_a_listed_folder_allows_what_is_made_in_it_later(caller, isolation):
    caller.mkdir("out")
    script = f"for to in out/deep outer; do mkdir $to; cp {ECHO} $to; $to/echo $to; done"
    flags = [isolation, "--workdir=write", *listing("bash", "mkdir", "cp", "./out")]
    result = caller.sh(script, *flags)
    assert (result.code, result.stdout) == (CANNOT_START, "out/deep\n")
    assert list(result.denied("exec")) == [str(caller.path("outer/echo"))]


@user_only
def test_the_fix_for_a_program_that_was_built_is_its_folder(caller):
    caller.mkdir("out")
    script, flags = f"cp {ECHO} out/new; out/new ran", listing("bash", "cp")
    fix = fix_of(caller.sh(script, *flags))
    assert fix == ["--command", str(caller.path("out"))]
    assert caller.prints(script, *flags, *fix) == "ran"


@user_only
def test_a_name_allows_each_program_of_that_name_on_the_path(caller):
    copy_of_echo(caller, "~/tools/bin/echo")
    caller.put_on_path("~/tools/bin")
    script = f"~/tools/bin/echo one; {ECHO} two"
    assert caller.prints(script, "--read=~/tools", *listing("bash", "echo")) == "one\ntwo"


@user_only
@both_isolations
def test_an_empty_list_allows_nothing(caller, isolation):
    policy = caller.write("~/policy.yaml", "version: 1\ncommands:\n  allow: []\n")
    refused = caller.run(isolation, "--policy", policy, "--", "true")
    assert refused.code == CANNOT_START
    assert caller.run(isolation, "--policy", policy, *fix_of(refused), "--", "true").code == 0


@pytest.mark.parametrize("mode", ["--workdir=review", "--copy=always", "--workdir=write"])
def test_a_listed_file_cannot_be_made_into_another(caller, mode):
    caller.program("bin/tool", "echo first")
    changes = [f"cp {ECHO} bin/tool", f"cp {ECHO} new; mv new bin/tool", "rm bin/tool"]
    changes.append(f"mv bin old; mkdir -p bin; cp {ECHO} bin/tool")
    changes.append(f"ln bin/tool twin; cp {ECHO} twin")
    flags = [mode, *listing("bash", "sh", "cp", "mv", "rm", "ln", "mkdir")]
    script = "\n".join(f"{change}; bin/tool second" for change in changes)
    assert "second" not in caller.sh(script, *flags, *listing("./bin/tool")).stdout
    assert caller.content("bin/tool").endswith("echo first\n")
    assert caller.sh(script, *flags, *listing(caller.project)).stdout.startswith("second\n")


@user_only
def test_process_isolation_refuses_to_list_a_file_that_can_be_written(caller):
    caller.program("tool", ""), caller.program("~/closed", "")
    flags = [PROCESS, *listing("./tool", "~/closed", "echo")]
    assert "rewritten" in caller.refusal(*flags, "--workdir=write")
    assert caller.run(*flags, "--workdir=read", "--", "echo").code == 0


@user_only
@both_isolations
def test_python_loads_its_native_modules(caller, isolation):
    code = "import ctypes, sqlite3, ssl; print('loaded')"
    result = caller.py(code, isolation, *listing("python3"))
    assert (result.stdout, result.denials) == ("loaded\n", [])


@user_only
@needs("node")
@both_isolations
def test_node_starts_itself_and_nothing_else(caller, isolation):
    code = """for (const name of ['node', 'echo'])
        console.log(child_process.spawnSync(name, ['-v'], {stdio: 'ignore'}).error?.code ?? 'ok')"""
    result = caller.run(isolation, *listing("node"), "--", "node", "-e", code)
    assert result.stdout.split() == ["ok", "EACCES"], result.stderr


@user_only
@needs("gcc")
def test_following_the_fixes_gets_a_c_build_to_run(caller):
    caller.write("main.c", "int main(void) { return 7; }\n"), caller.mkdir("out")
    flags = listing("bash", "ld")  # gcc asks whether it may start ld, and so is never refused.
    for _ in range(8):
        result = caller.sh("gcc main.c -o out/main && out/main", *flags)
        if not result.denials:
            break
        flags += [word for denial in result.denials for word in shlex.split(denial["fix"])]
    assert result.code == 7, (flags, result.stderr)


@user_only
@pytest.mark.parametrize("entry", ["no-such-program", "./missing", "~/outside"])
def test_an_entry_that_names_nothing_gives_a_notice(caller, entry):
    caller.program("~/outside", "")
    result = caller.run(*listing("true", entry), "--", "true")
    assert result.code == 0 and "The listed command" in result.said
    assert Path(entry).name in result.said


def test_a_named_sandbox_keeps_its_list(caller, create):
    box = create(*listing("bash", "cat"))
    assert box.prints("cat <<< ran") == "ran"
    for refused in (box.run("--", "ls"), box.sh("ls; exit $?")):
        assert (refused.code, fix_of(refused)) == (CANNOT_START, ["--command", "ls"])
    assert box.ok("cat < /dev/null").denials == []
    box.do("stop")
    assert box.run("--", "ls").code == CANNOT_START


@user_only
def test_code_in_eval_is_held_to_the_list(caller):
    notebook = Notebook(caller, "python", *listing("python3", "true"))
    assert notebook.value("import subprocess; subprocess.call('true')") == "0"
    refused = notebook.run("subprocess.call('ls')")
    assert refused.status == "failed" and fix_of(refused) == ["--command", "ls"]


@user_only
def test_flags_add_to_the_list_of_a_policy_file(caller):
    caller.program("~/policies/tool", "")
    document = {"version": 1, "commands": {"allow": ["sh", "./tool"]}}
    policy = caller.write("~/policies/policy.json", json.dumps(document))
    shown = caller.holdfast("policy", "show", "--json", "--policy", policy, *listing("ls"))
    expected = ["sh", str(caller.path("~/policies/tool")), "ls"]
    assert json.loads(shown.out)["commands"]["allow"] == expected


@user_only
@pytest.mark.parametrize(("flags", "code"), [([], 0), (listing("ls"), CANNOT_START)])
def test_a_shown_policy_limits_the_same_commands(caller, flags, code):
    policy = caller.write("~/shown.yaml", caller.holdfast("policy", "show", *flags).out)
    assert caller.run("--policy", policy, "--", "true").code == code


@user_only
def test_the_schema_has_the_list(caller):
    schema = json.loads(caller.holdfast("policy", "schema").out)
    assert "array" in json.dumps(schema["properties"]["commands"]["properties"]["allow"])


@user_only
def test_bad_entries_stop_the_run(caller):
    for entry in ("", "git status", "x" * 5000):
        assert "command" in caller.refusal("--command", entry)
    for value in ("ls", [""], [["ls"]], {"ls": True}):
        policy = caller.write("~/p.json", json.dumps({"version": 1, "commands": {"allow": value}}))
        assert "commands.allow" in caller.refusal("--policy", policy)


@user_only
def test_what_a_command_could_have_planted_is_not_listed(caller):
    caller.link("everything", "/"), caller.link("bin/sh", ECHO), caller.link("lib64", "/usr")
    tool = copy_of_echo(caller, "bin/tool")
    caller.put_on_path("bin")
    flags = ["--workdir=write", *listing("sh", "dash")]
    refusals = {
        "leads through a link": listing("./everything"),
        "does not exist": listing("./a.out"),
        "second write grant": [*listing(tool), f"--write={tool.parent}:/data"],
    }
    for complaint, more in refusals.items():
        outcome = caller.holdfast("run", *flags, *more, "--", "dash", "-c", ":")
        assert outcome.code == 125 and complaint in outcome.err, outcome
    script = f"{tool} listed; {ECHO} planted"
    result = caller.run(*flags, *listing(tool), "--", "dash", "-c", script)
    assert result.stdout == "listed\n" and "its name does not list it" in result.said
    assert (
        "noexec"
        in caller.run(
            *flags, *listing(tool, "findmnt"), "--", "findmnt", "-no", "OPTIONS", "-T", ECHO
        ).stdout
    )


@user_only
def test_the_loader_is_refused_by_way_of_proc_and_never_suggested(caller):
    result = caller.run(*listing("sh"), "--", "sh", "-c", f"/proc/self/root{LOADER} --version")
    assert (result.code, result.stdout) == (CANNOT_START, "")
    assert [denial["fix"] for denial in result.denials] == [None]


@user_only
def test_a_trace_names_a_program_that_was_only_asked_for(caller):
    result = caller.run("--trace", *listing("sh"), "--", "sh", "-c", f"test -x {ECHO}")
    assert (result.code, fix_of(result)) == (1, ["--command", "echo"])
