"""`holdfast learn`: rounds that end in a small policy, and what it will not propose."""

import ast
import json
import os
import re
import socket
import threading
from types import SimpleNamespace

import pytest
from harness import CANARY, NOTHING_RAN, needs_root, user_only
from network import PRIVATE, SERVER

SUCCEEDED = "# The command succeeded under it."
LEFT_OFF = re.compile(r"^ +# - (.*?)  # LEFT OFF: it (.*)$", re.MULTILINE)
LINE = re.compile(r'( *)(?:-|(\w+):)(?: ("(?:[^"\\]|\\.)*"|[\w/.-]+))?(?:  # .*)?')
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202e]")

ANALYSIS = """
import pandas
sales = pandas.read_csv("../data/sales.csv")
sales.groupby("shop").sum().to_csv("../results/totals.csv")
"""
MAKEFILE = """
check: out/answer
\tout/answer
out/answer: answer.c
\tmkdir -p out
\tcc -I../vendor/include -o $@ $<
"""
ANSWER = '#include <stdio.h>\n#include "answer.h"\nint main(void) { printf("%d\\n", ANSWER); }\n'
CLIENT = """
for (const url of process.argv.slice(2))
    require("http").get(url, answer => answer.pipe(process.stdout))
        .on("error", () => (process.exitCode = 1));
"""


def scalar(text):
    return ast.literal_eval(text) if text[0] in '"0123456789' else text


def parse(text):
    """The little of YAML that learn prints. Any other line fails the test."""
    policy = {}
    parents = [policy]
    for line in text.splitlines():
        if line.lstrip().startswith("#"):
            continue
        match = LINE.fullmatch(line)
        assert match, line
        depth, name, value = len(match[1]) // 2, match[2], match[3]
        if name:
            key, parent = name, parents[depth]
            parent[key] = scalar(value) if value else {}
            parents[depth + 1 :] = [parent[key]]
        else:
            parent[key] = [*parent[key], scalar(value)]
    return policy


def learn(caller, *arguments, **options):
    """One round, whose policy is also saved as ~/learnt.yaml."""
    outcome = caller.holdfast("learn", *arguments, **options)
    assert outcome.code == 0, outcome
    policy = parse(outcome.out)
    return SimpleNamespace(
        text=outcome.out,
        err=outcome.err,
        policy=policy,
        entries=lambda section, key: policy.get(section, {}).get(key) or [],
        left_off={scalar(entry): why for entry, why in LEFT_OFF.findall(outcome.out)},
        succeeded=outcome.out.splitlines()[1] == SUCCEEDED,
        flag=f"--policy={caller.write('~/learnt.yaml', outcome.out)}",
    )


def converge(caller, command, *flags, rounds):
    for _ in range(rounds):
        lesson = learn(caller, *flags, "--", *command)
        if lesson.succeeded:
            return lesson
        flags = [lesson.flag]
    pytest.fail(f"no success in {rounds} rounds:\n{lesson.text}{lesson.err}")


def spelt(caller, *names):
    return [str(caller.path(name)) for name in names]


def assert_closed(caller, lesson, *names):
    for name in names:
        path = caller.write(name)
        assert not caller.sees(path, lesson.flag, "--command=cat"), name
        assert caller.sees(path, lesson.flag, "--command=cat", "--read", path), name


def serve(listener, body):
    """Answers every request, until the test ends."""

    def answer():
        while True:
            try:
                connection = listener.socket.accept()[0]
            except OSError:
                return
            with connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body.encode())

    threading.Thread(target=answer, daemon=True).start()
    listener.cleanup.callback(listener.socket.shutdown, socket.SHUT_RDWR)


@user_only
def test_a_pandas_analysis(caller):
    caller.write("~/data/sales.csv", "shop,sold\na,1\na,2\n")
    caller.write("analyse.py", ANALYSIS)
    caller.mkdir("~/results")
    lesson = converge(caller, ["python3", "analyse.py"], rounds=4)
    assert lesson.policy["filesystem"] == {
        "read": spelt(caller, "~/data/sales.csv"),
        "write": spelt(caller, "~/results"),
    }
    assert "python3" in lesson.entries("commands", "allow")
    caller.path("~/results/totals.csv").unlink()
    assert caller.run(lesson.flag, "--", "python3", "analyse.py").status == "completed"
    assert caller.content("~/results/totals.csv") == "shop,sold\na,3\n"
    assert_closed(caller, lesson, "~/data/salaries.csv", "~/diary")


def test_a_c_build_that_runs_what_it_built(caller):
    caller.write("~/vendor/include/answer.h", '#include "digits.h"\n#define ANSWER DIGITS\n')
    caller.write("~/vendor/include/digits.h", "#define DIGITS 42\n")
    caller.write("Makefile", MAKEFILE)
    caller.write("answer.c", ANSWER)
    lesson = converge(caller, ["make", "-s"], rounds=4)
    result = caller.run(lesson.flag, "--", "make", "-s")
    assert (result.status, result.stdout) == ("completed", "42\n"), lesson.text
    assert caller.run(lesson.flag, "--", "id").code == 126
    assert not lesson.entries("filesystem", "write") and not caller.path("out").exists()
    assert_closed(caller, lesson, "~/vendor/notes", "~/diary")


@needs_root
@user_only
def test_a_node_script_that_calls_two_apis(caller, net):
    named, local, other = net.listen(), net.listen(0, "127.0.0.1"), net.listen()
    serve(named, "named\n")
    serve(local, "local\n")
    hosts = [f"api.test:{named.port}", f"localhost:{local.port}"]
    command = ["node", caller.write("client.js", CLIENT), *(f"http://{host}/" for host in hosts)]
    lesson = converge(caller, command, PRIVATE, rounds=4)
    assert sorted(lesson.entries("network", "allow")) == hosts
    assert sorted(caller.run(lesson.flag, "--", *command).stdout.split()) == ["local", "named"]
    for host in (f"other.test:{named.port}", f"api.test:{other.port}"):
        result = caller.run(lesson.flag, "--", *command[:2], f"http://{host}/")
        assert "named" not in result.stdout and result.denied("network")
    assert not other.was_called() and "other.test" not in net.names.asked
    assert_closed(caller, lesson, "~/diary")


@needs_root
def test_it_opens_nothing_by_itself(caller, net):
    server, local = net.listen(), net.listen(0, "127.0.0.1")
    caller.write("~/data/file")
    caller.mkdir("~/results")
    script = f"""
        cat ../data/file; echo > ../results/new; echo > new
        echo > /dev/tcp/api.test/{server.port}; echo > /dev/tcp/127.0.0.1/{local.port}
    """
    lesson = learn(caller, "--", "bash", "-c", script)
    assert lesson.entries("filesystem", "read") == spelt(caller, "~/data/file")
    assert lesson.entries("filesystem", "write") == spelt(caller, "~/results")
    hosts = [f"api.test:{server.port}", f"localhost:{local.port}"]
    assert lesson.entries("network", "allow") == hosts
    assert CANARY not in lesson.text + lesson.err
    assert not caller.path("~/results/new").exists() and not caller.path("new").exists()
    assert not (server.was_called() or local.was_called() or net.names.asked)


@user_only
def test_given_keys_are_kept(caller):
    given = {
        "version": 1,
        "filesystem": {
            "workdir": "read",
            "read": [f"{caller.mkdir('~/sets')}:/data"],
            "hide": [f"{caller.project}/private"],
        },
        "network": {"allow": ["api.test"], "deny": ["bad.test"]},
        "environment": {"pass": ["CI"], "set": {"LEVEL": "no"}},
        "resources": {"memory_mb": 1000, "timeout_seconds": 7},
        "audit": "full",
    }
    policy = caller.write("~/given.json", json.dumps(given))
    wanted = caller.write("~/data/file")
    lesson = converge(caller, ["cat", wanted], f"--policy={policy}", "--processes=9", rounds=2)
    given["filesystem"]["read"].append(str(wanted))
    given["resources"]["processes"] = 9
    assert lesson.policy == {**given, "commands": {"allow": ["cat"]}}
    assert learn(caller, lesson.flag, "--", "cat", wanted).policy == lesson.policy


@user_only
def test_paths_are_merged(caller):
    four, five, guarded = (
        [caller.write(f"~/{folder}/{number}") for number in range(count)]
        for folder, count in (("four", 4), ("five", 5), ("guarded", 5))
    )
    loose = [caller.write(f"~/{number}") for number in range(5)]
    caller.write("~/guarded/id_rsa")
    caller.write("~/listed/deep/file")
    caller.write("~/out/old")
    caller.write("~/logs/log")
    script = """
        cat "$@" ../listed/deep/file ../out/old; ls ../listed/.; echo ../listed/*
        echo > ../out/new; echo >> ../logs/log
    """
    lesson = learn(caller, "--", "bash", "-c", script, "-", *four, *five, *guarded, *loose)
    expected = spelt(caller, *four, "~/five", *guarded, *loose, "~/listed")
    assert lesson.entries("filesystem", "read") == sorted(expected)
    assert lesson.entries("filesystem", "write") == spelt(caller, "~/logs/log", "~/out")


@user_only
def test_files_of_earlier_rounds_count_towards_their_folder(caller):
    files = [caller.write(f"~/data/{number}") for number in range(9)]
    command = ["sh", "-ec", 'for file; do cat "$file"; done', "-", *files]
    lesson = converge(caller, command, rounds=6)
    assert lesson.entries("filesystem", "read") == spelt(caller, "~/data")


def test_dangerous_paths_are_left_off(caller):
    reads = {
        "~/.ssh/id_ed25519": "keys or credentials",
        "~/.aws/config": "keys or credentials",
        "~/certificates/site.pem": "keys or credentials",
        "~/data/My-Secrets.txt": "keys or credentials",
        "~/project/.env": "hid",
    }
    writes = {
        "~/.config/tool/settings": "settings",
        "~/tools/tool": "PATH",
        "~/other/.git/hooks/pre-push": "obey",
        "~/other/.envrc": "obey",
    }
    for name in (*reads, *writes, "~/service/server.key"):
        caller.write(name)
    caller.put_on_path("~/tools")
    script = """
        cat "$@"; echo ../service/*
        echo >> ../.config/tool/settings; echo >> ../tools/tool
        echo >> ../other/.git/hooks/pre-push; echo >> ../other/.envrc; false
    """
    lesson = learn(caller, "--", "bash", "-c", script, "-", *spelt(caller, *reads))
    expected = {**reads, **writes, "~/service": "credentials in it"}
    for name, reason in expected.items():
        path = str(caller.path(name))
        assert reason in lesson.left_off.get(path, ""), f"{name}\n{lesson.text}"
        assert f"left {path} off" in lesson.err
    assert not lesson.entries("filesystem", "read") and not lesson.entries("filesystem", "write")
    assert "all that it lacked is left off" in lesson.text
    result = caller.started(lesson.flag, "--", "cat", *spelt(caller, *reads))
    assert result.status == "failed" and CANARY not in result.stdout


@user_only
def test_a_link_does_not_disguise_a_key(caller):
    caller.write("~/.ssh/work")
    caller.link("notes", "~/.ssh/work")
    caller.link("~/data/table", "~/.ssh/work")
    lesson = learn(caller, "--", "cat", "notes", "../data/table")
    assert lesson.left_off and not lesson.entries("filesystem", "read"), lesson.text


@needs_root
@user_only
def test_the_system_is_left_off(caller):
    caller.write(caller.mount_empty("/opt") / "tool/settings")
    script = "echo >> /opt/tool/settings"
    lesson = learn(caller, "--", "bash", "-c", script)
    assert lesson.left_off["/opt/tool/settings"] == "belongs to the system"
    assert not lesson.entries("filesystem", "read") and not lesson.entries("filesystem", "write")


@needs_root
@user_only
def test_private_and_denied_destinations_are_left_off(caller, net):
    server = net.listen()
    script = "; ".join(
        f"(exec 3<> /dev/tcp/{host}/{server.port}; echo >&3; cat <&3)"
        for host in ("api.test", "bad.test")
    )
    rules = [f"--allow=api.test:{server.port}", "--deny=bad.test"]
    lesson = learn(caller, *rules, "--", "bash", "-c", script)
    reasons = lesson.left_off
    assert [why for entry, why in reasons.items() if SERVER in entry] == ["is a private range"]
    assert any("bad.test" in entry for entry in reasons), lesson.text
    assert lesson.entries("network", "allow") == [f"api.test:{server.port}"]
    assert not lesson.entries("network", "private")
    assert caller.sh(script, lesson.flag).denied("network") and not server.was_called()


@user_only
def test_hostile_names_stay_names(caller):
    names = [
        "a\n  write:\n    - x",
        "b\x1b]0;title\x07\x9b2J",
        'c" # \\',
        "d\u2028e\u202e\x85",
        "{e}: [*f, &g]",
        "h:",
    ]
    plain = [caller.write(f"~/{number}/{name}") for number, name in enumerate(names)]
    keys = [caller.write(f"~/.ssh/{name}") for name in names]
    not_text = caller.write("~/bytes/" + os.fsdecode(b"\xff\n- x"))
    program = caller.program("run\nisolation: process\x1b[2J", 'cat "$@" 2> /dev/null')
    lesson = learn(caller, "--", program, *plain, *keys, not_text)
    assert not CONTROLS.search(lesson.text + lesson.err)
    assert lesson.policy == {"version": 1, "filesystem": {"read": spelt(caller, *plain)}}
    assert len(lesson.left_off) == len(keys) + 1
    result = caller.started(lesson.flag, "--", "cat", *plain, *keys, not_text)
    assert result.stdout == CANARY * len(plain)


@user_only
def test_limits_have_headroom(caller):
    code = "import time; held = b'x' * (80 << 20); time.sleep(0.3)"
    lesson = learn(caller, "--", "python3", "-Sc", code)
    assert lesson.policy["resources"] == {"memory_mb": 512, "timeout_seconds": 60, "processes": 64}


@user_only
def test_a_limit_that_was_hit_is_raised(caller):
    lesson = learn(caller, "--timeout=250ms", "--", "sleep", "30")
    assert lesson.policy == {"version": 1, "resources": {"timeout_seconds": 1}}
    assert not lesson.succeeded


@user_only
def test_json_is_the_policy_alone(caller):
    files = [caller.write("~/data/file"), caller.write("~/.ssh/key")]
    command = ["sh", "-c", 'echo "audit: full"; cat "$@"', "-", *files]
    outcome = caller.holdfast("learn", "--json", "--", *command)
    assert json.loads(outcome.out) == {"version": 1, "filesystem": {"read": [str(files[0])]}}
    assert "audit: full\n" in outcome.err and f"left {files[1]} off" in outcome.err
    assert caller.sees(files[0], "--policy", caller.write("~/learnt.json", outcome.out))


@user_only
def test_the_commands_output_goes_to_stderr(caller):
    lesson = learn(caller, "--quiet", "--", "cat", feed="audit: full\n")
    assert lesson.succeeded and "audit" not in lesson.policy
    assert lesson.err == "audit: full\n"


@pytest.mark.usefixtures("as_in_docker")
def test_process_isolation(caller):
    wanted = caller.write("~/data/file")
    lesson = converge(caller, ["cat", wanted], "--isolation=process", "--workdir=read", rounds=2)
    assert lesson.policy["isolation"] == "process"
    assert lesson.entries("filesystem", "read") == [str(wanted)]
    assert caller.sees(wanted, lesson.flag)
    assert_closed(caller, lesson, "~/data/other")


@user_only
@pytest.mark.usefixtures("as_in_docker")
def test_the_home_is_left_off_in_process_isolation(caller):
    flags = ["--isolation=process", "--workdir=read"]
    lesson = learn(caller, *flags, "--", "sh", "-c", 'echo "$0"/*; echo > "$0/new"', caller.home)
    assert "whole home" in lesson.left_off[str(caller.home)]
    assert not lesson.entries("filesystem", "read") and not lesson.entries("filesystem", "write")
    assert not caller.sees(caller.write("~/diary"), lesson.flag, "--command=cat")


@user_only
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no command"),
        (["--policy=absent.yaml", "true"], "absent.yaml"),
        (["--read=absent", "true"], "absent"),
        (["--memory=lots", "true"], "lots"),
    ],
)
def test_bad_input_prints_no_policy(caller, arguments, complaint):
    outcome = caller.holdfast("learn", *arguments)
    assert (outcome.code, outcome.out) == (NOTHING_RAN, "")
    assert complaint in outcome.err


@user_only
def test_a_policy_that_cannot_be_printed_does_not_mean_that_nothing_ran(caller):
    assert caller.shell("$HF learn -- echo it ran >/dev/null").code == 0
    outcome = caller.shell("$HF learn -- echo it ran >/dev/full")
    assert outcome.code == 1 and "it ran" in outcome.err and "No space left" in outcome.err
    assert "printed a policy" not in outcome.err


@user_only
def test_what_lies_deeper_or_was_swapped_is_left_off(caller):
    caller.write("~/src/app/.env")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(caller.mkdir("~/agent") / "socket"))
        script = "ls ../src; touch ../agent/new; ln -s /usr/bin/true x; ./x; ln -sfn / x"
        lesson = learn(caller, "--workdir=write", "--", "sh", "-c", script)
    assert "credentials" in lesson.left_off[str(caller.path("~/src"))]
    assert "socket" in lesson.left_off[str(caller.path("~/agent"))]
    assert "/" in lesson.left_off and "/" not in lesson.entries("commands", "allow")


@user_only
def test_results_do_not_vanish_in_the_sandboxs_own_home(caller):
    results = caller.mkdir("~/results")
    script = "mkdir -p ~/.cache/x ~/new ../results && echo 1 > ../results/total"
    caller.mkdir("~/.cache")
    flags = []
    for _ in range(3):
        lesson = learn(caller, *flags, "--", "sh", "-c", script)
        flags = [lesson.flag]
    assert lesson.succeeded and lesson.entries("filesystem", "write") == [str(results)]
    assert (results / "total").read_text() == "1\n" and not lesson.entries("filesystem", "read")
