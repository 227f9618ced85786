"""`holdfast mcp`, spoken to in raw JSON lines."""

import base64
import contextlib
import itertools
import json
import os
import re
import signal
import time

import machine
import pytest
from harness import CANARY, NOTHING_RAN, on_disk, read_some, user_only
from machine import PATIENCE, wait_until
from tiny_system import IMAGE, install

RESERVED = "io.modelcontextprotocol/"
STATELESS = {f"{RESERVED}protocolVersion": "2026-07-28", f"{RESERVED}clientCapabilities": {}}
TOOLS = "run_command run_code read_file write_file list_files show_changes reset".split()
CLIENT_BUFFER_BYTES = 10 << 20
PNG = b"\x89PNG\r\n\x1a\n"


class Answer:
    """The result of a tool."""

    def __init__(self, result):
        self.text = "\n".join(each["text"] for each in result["content"] if each["type"] == "text")
        self.images = [each for each in result["content"] if each["type"] == "image"]
        self.data = result.get("structuredContent")
        self.is_error = result["isError"]

    def __repr__(self):
        return self.text[:2000]


class Server:
    def __init__(self, caller, *flags, **options):
        self.job = caller.spawn(caller.binary, "mcp", *flags, **options)
        self.ids = itertools.count(100)
        self.unread = bytearray()
        self.unclaimed = []
        caller.cleanup.callback(self.close)

    def close(self):
        if self.job.process.poll() is None:
            self.job.finish()

    def write(self, data):
        self.job.process.stdin.write(data)
        self.job.process.stdin.flush()

    def send(self, method, params=None, **more):
        message = {"jsonrpc": "2.0", "method": method, **more}
        message |= {} if params is None else {"params": params}
        self.write(json.dumps(message).encode() + b"\n")

    def receive(self):
        deadline = time.monotonic() + PATIENCE
        while b"\n" not in self.unread:
            more = read_some(self.job.process.stdout.fileno(), deadline, "a message")
            assert more, f"the server ended: {self.job.finish()}"
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        assert len(line) < CLIENT_BUFFER_BYTES
        return json.loads(line)

    def reply_to(self, id):
        while not (found := [each for each in self.unclaimed if each.get("id") == id]):
            self.unclaimed.append(self.receive())
        self.unclaimed.remove(found[0])
        return found[0]

    def ask(self, method, params=None):
        id = next(self.ids)
        self.send(method, params, id=id)
        return self.reply_to(id)

    def begin(self, tool, meta=None, **arguments):
        id = next(self.ids)
        self.send("tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}}, id=id)
        return id

    def answer(self, id):
        return Answer(self.reply_to(id)["result"])

    def call(self, tool, **arguments):
        return self.answer(self.begin(tool, **arguments))

    def ok(self, tool, **arguments):
        answer = self.call(tool, **arguments)
        assert not answer.is_error, answer
        return answer

    def refusal(self, tool, **arguments):
        answer = self.call(tool, **arguments)
        assert answer.is_error, answer
        return answer.text

    def sh(self, command):
        return self.ok("run_command", command=command).data["stdout"]

    def value(self, code, **arguments):
        return self.ok("run_code", code=code, **arguments).data["value"]

    def cancel(self, id):
        self.send("notifications/cancelled", {"requestId": id})

    def wait_for_file(self, path):
        self.sh(f"until test -e {path}; do sleep 0.01; done")


def listed(caller):
    return json.loads(caller.holdfast("ls", "--json").out)


def processes_of(caller):
    """The supervisor is nobody's child, but like its sandbox it has the caller's folder open."""
    found = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            links = [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")]
            if any(link.startswith(f"{caller.state}/") for link in links):
                for process in (machine.Process(pid), *machine.descendants(pid)):
                    found[process.pid] = process
    return list(found.values())


# The protocol.


@user_only
def test_the_handshake_settles_on_a_version(caller):
    server = Server(caller, "--timeout", "90")
    for version in ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "1999-01-01"):
        result = server.ask("initialize", {"protocolVersion": version})["result"]
        assert result["protocolVersion"] == version.replace("1999-01-01", "2025-11-25")
    assert result["capabilities"] == {"tools": {}} and result["serverInfo"]["name"] == "holdfast"
    assert "no network" in result["instructions"] and "90 s" in result["instructions"]
    assert server.ask("ping")["result"] == {}
    result = server.ask("tools/list")["result"]
    assert list(result) == ["tools"] and [tool["name"] for tool in result["tools"]] == TOOLS


@user_only
def test_stateless_requests_need_no_handshake(caller):
    server = Server(caller)
    call = {"name": "run_command", "arguments": {"command": "echo hi"}}
    results = [
        server.ask(method, {**params, "_meta": STATELESS})["result"]
        for method, params in (("server/discover", {}), ("tools/list", {}), ("tools/call", call))
    ]
    for result in results:
        assert result["resultType"] == "complete"
        assert result["_meta"][f"{RESERVED}serverInfo"]["name"] == "holdfast"
    assert all(result["ttlMs"] > 0 and result["cacheScope"] == "private" for result in results[:2])
    assert results[2]["structuredContent"]["stdout"] == "hi\n"
    future = {**STATELESS, f"{RESERVED}protocolVersion": "2099-01-01"}
    error = server.ask("tools/list", {"_meta": future})["error"]
    assert error["code"] == -32022
    assert error["data"] == {
        "supported": results[0]["supportedVersions"],
        "requested": "2099-01-01",
    }


@user_only
def test_ids_come_back_unchanged_and_notifications_get_nothing(caller):
    server = Server(caller)
    server.send("notifications/initialized")
    server.send("no/such/thing")
    server.send("tools/call", {"name": "run_command", "arguments": {"command": "true"}})
    server.cancel("nobody's")
    server.write(b'\n \r\n{"jsonrpc":"2.0","id":1,"result":{}}\n')
    for id in (0, -1, 2**53, 1.5, "", "0", "é\n\0"):
        server.send("ping", id=id)
        assert server.receive() == {"jsonrpc": "2.0", "id": id, "result": {}}
    assert listed(caller)["sandboxes"] == []


@user_only
def test_a_batch_gets_one_list(caller):
    def call(id, line):
        params = {"name": "run_command", "arguments": {"command": line}}
        return {"id": id, "method": "tools/call", "params": params}

    server = Server(caller)
    notice = {"method": "notifications/cancelled", "params": {"requestId": 2}}
    others = [{"id": 3, "method": "ping"}, {"id": 4, "method": "initialize"}]
    for batch in ([notice], [call(1, "echo a"), call(2, "sleep 30"), *others], [notice]):
        server.write(json.dumps([{"jsonrpc": "2.0", **each} for each in batch]).encode() + b"\n")
    replies = {reply["id"]: reply for reply in server.receive()}
    assert sorted(replies) == [1, 3, 4] and Answer(replies[1]["result"]).data["stdout"] == "a\n"
    assert (replies[3]["result"], replies[4]["error"]["code"]) == ({}, -32600)


@user_only
def test_a_bad_message_gets_an_error_and_the_next_is_served(caller):
    server = Server(caller)
    for line, code in (
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"\0", -32700),
        (b"[" * 100000, -32700),
        (b"[]", -32600),
        (b"[" + b"{}," * 32 + b"{}]", -32600),
        (b'"' + b"x" * (17 << 20) + b'"', -32600),
    ):
        server.write(line + b"\n")
        reply = server.receive()
        assert "id" not in reply and reply["error"]["code"] == code
    assert server.ask("resources/list")["error"]["code"] == -32601
    assert server.ask("tools/call", {"name": "apply"})["error"]["code"] == -32602
    assert server.unclaimed == []


@user_only
def test_bad_arguments_are_explained_and_make_no_sandbox(caller):
    server = Server(caller)
    for tool, arguments, words in (
        ("run_command", {}, "command is missing"),
        ("run_command", {"command": ["ls"]}, "must be a string"),
        ("run_command", {"command": "ls\0"}, "no NUL"),
        ("run_command", {"command": "ls", "timeout_seconds": "5"}, "positive number"),
        ("run_command", {"command": "ls", "timeout_seconds": 0}, "positive number"),
        ("run_command", {"cmd": "ls"}, "It takes: command, timeout_seconds."),
        ("run_command", {"command": "ls", "allow": "a.test"}, "no argument 'allow'"),
        ("run_code", {"code": "1", "language": "perl"}, "one of: python, javascript, bash"),
        ("reset", {"\x1b[2J": 1}, "no argument '\\x1b[2J'"),
    ):
        assert words in server.refusal(tool, **arguments)
    assert not server.ask("tools/call", {"name": "reset"})["result"]["isError"]
    assert listed(caller)["sandboxes"] == []
    server.ok("list_files")
    assert len(listed(caller)["sandboxes"]) == 1


@user_only
def test_bad_options_stop_it_before_it_serves(caller):
    for arguments in (("--memory", "lots"), ("some-server",)):
        outcome = caller.holdfast("mcp", *arguments)
        assert (outcome.code, outcome.out) == (NOTHING_RAN, ""), outcome


# The tools.


def test_files_go_in_and_out_and_only_a_person_applies_them(caller):
    caller.write("notes.txt", "old\n")
    server = Server(caller)
    server.ok("write_file", path="notes.txt", content="new é\n")
    image = base64.b64encode(PNG + bytes(50)).decode()
    server.ok("write_file", path="/tmp/a/b.png", content=image, encoding="base64")
    assert server.ok("read_file", path="notes.txt").text == "new é\n"
    assert server.ok("read_file", path="/tmp/a/b.png").images == [
        {"type": "image", "mimeType": "image/png", "data": image}
    ]
    assert server.ok("list_files").text == "notes.txt (7 bytes)\n"
    changes = server.ok("show_changes")
    assert changes.data["changes"] == [{"path": "notes.txt", "kind": "modified"}]
    assert "-old\n+new é\n" in changes.text and caller.content("notes.txt") == "old\n"
    caller.holdfast(*re.search(r"`holdfast (apply \w+)`", changes.text)[1].split())
    assert caller.content("notes.txt") == "new é\n"
    assert server.ok("show_changes").data["changes"] == []


@user_only
def test_no_tool_reaches_what_the_policy_keeps_out(caller):
    secret = str(caller.write("~/private/key"))
    caller.write(".env")
    caller.write("deep/keys/key")
    server = Server(caller, "--hide", "deep/keys")
    server.sh(f"ln -s {secret} link; mv deep moved; rm -rf deep; true")
    for path in (secret, "../private/key", "link", ".env", "deep/keys/key", "moved/keys/key"):
        assert CANARY not in server.call("read_file", path=path).text
        server.call("write_file", path=path, content="replaced")
    assert CANARY not in json.dumps(vars(server.ok("show_changes")))
    assert caller.content(secret) == caller.content(".env") == CANARY
    granted = Server(caller, "--read", caller.path("~/private"))
    assert granted.ok("read_file", path=secret).text == CANARY
    assert "ead-only" in granted.refusal("write_file", path=secret, content="replaced")


@user_only
def test_the_model_is_told_what_becomes_of_the_folder(caller):
    for tool, arguments in (("list_files", {}), ("run_command", {"command": "true"})):
        assert "not shared" in Server(caller, cwd="~").ok(tool, **arguments).text
    server = Server(caller, "--workdir", "write")
    assert "at once" in server.ask("initialize", {})["result"]["instructions"]
    assert "at once" in server.ok("show_changes").text


@user_only
@on_disk
def test_an_image_without_bash_runs_commands_in_sh(caller):
    install(caller)
    assert Server(caller, IMAGE).sh("echo $0") == "/bin/sh\n"
    assert Server(caller).sh("echo $0") == "/bin/bash\n"


@user_only
def test_the_tools_work_with_process_isolation(caller):
    server = Server(caller, "--isolation", "process", "--workdir", "write")
    server.ok("write_file", path="a", content="text")
    assert server.sh("cat a") == server.ok("read_file", path="a").data["content"] == "text"
    assert CANARY not in server.refusal("read_file", path=str(caller.write("~/key")))


@user_only
def test_file_tools_say_what_is_wrong(caller):
    server = Server(caller)
    server.sh("cd /tmp; mkfifo fifo; head -c 9 /dev/zero >zeros; : >empty; mkdir many")
    assert server.refusal("read_file", path="missing") == "missing: No such file or directory"
    assert "not text" in server.refusal("read_file", path="/tmp/zeros")
    assert "base64" in server.refusal("write_file", path="x", content="!", encoding="base64")
    assert "write_file" in server.refusal("run_command", command="#" * 200000)
    assert "empty" in server.ok("read_file", path="/tmp/empty").text
    assert "empty" in server.ok("list_files", path="/tmp/many").text
    for path in ("/tmp", "/tmp/fifo", "", "x" * 5000):
        server.refusal("read_file", path=path)
        server.refusal("write_file", path=path, content="")
    server.refusal("list_files", path="/tmp/zeros")


@user_only
def test_a_failure_says_what_to_do_next(caller):
    server = Server(caller, "--timeout", "0.5")
    failed = server.refusal("run_command", command="echo oops --help >&2; exit 3")
    assert "oops" in failed and "3" in failed and "user" not in failed
    assert "not installed" in server.refusal("run_command", command="no-such-program")
    own = server.refusal("run_command", command="sleep 9", timeout_seconds=0.05)
    assert "timeout_seconds" in own and "--timeout" not in own
    capped = server.call("run_command", command="sleep 9", timeout_seconds=99)
    assert capped.data["status"] == "timeout" and "background" in capped.text
    name = re.search(r"holdfast grant (\S+) --timeout VALUE", capped.text)[1]
    assert caller.holdfast("grant", name, "--timeout", "60").code == 0
    server.sh("sleep 0.6")


@user_only
@pytest.mark.needs_root
def test_a_refused_host_comes_with_the_line_for_the_user(caller):
    server = Server(caller, "--allow", "api.test")
    assert "api.test" in server.ask("initialize", {})["result"]["instructions"]
    text = server.refusal("run_command", command="curl -fsS http://other.test/")
    assert re.search(r"holdfast grant mcp-\w+ --allow other.test", text), text
    assert "will not help" in text


@user_only
def test_text_for_the_model_is_escaped(caller):
    server = Server(caller)
    script = r"t=$'a\e[2J\u202e\xff'; echo $t; echo $t >&2; echo $t >$t; echo $t >plain"
    answers = [
        server.ok("run_command", command=script),
        server.ok("read_file", path="plain"),
        server.ok("list_files"),
        server.ok("show_changes"),
        server.call("read_file", path="b\x1b[2J\u202e"),
        server.call("run_code", code=r"raise OSError('\x1b[2J\u202e')"),
    ]
    for answer in answers:
        assert "[2J" in answer.text and not re.search("[\x1b\u202e]", answer.text), answer
    assert answers[0].data["stdout"] == "a\x1b[2J\u202e\ufffd\n"


@user_only
def test_long_text_is_cut_and_says_so(caller):
    server = Server(caller)
    output = server.ok("run_command", command="seq 300000 | tee long; mkdir d; touch d/{1..1100}")
    assert output.text.startswith("[stdout]\n1\n") and "\n300000\n" in output.text
    for answer in (
        output,
        server.ok("read_file", path="long"),
        server.ok("list_files", path="d"),
        server.ok("show_changes"),
    ):
        assert answer.data["truncated"] and len(answer.text) < 70000


@user_only
def test_the_largest_result_fits_in_a_clients_buffer(caller):
    code = r"""
import os
class Picture:
    def __init__(self, size): self.size = size
    def _repr_png_(self): return b'\x89PNG\r\n\x1a\n' + bytes(self.size)
class Text:
    def __repr__(self): return '\1' * 32000
for size in (4000000, *[520000] * 5): display(Picture(size))
for _ in range(8): display(Text())
for fd in (1, 2): os.write(fd, b'\xff' * 2000000)
raise type('\1' * 99999, (Exception,), {})('\1' * 999999)
"""
    code += f"os.system('{'é' * 300}')\n" * 300
    answer = Server(caller, "--max-output", "8M").call("run_code", code=code)
    assert len(answer.images) == 3 and "too large" in answer.text
    assert len(answer.data["error"]["message"]) < 40000


@user_only
def test_reset_starts_afresh_and_keeps_the_work(caller):
    server = Server(caller, "--output", "../out")
    server.value("x=1; echo 1 >made; echo 2 >/tmp/t; echo 3 >/output/first", language="bash")
    running = server.begin("run_command", command="touch /tmp/up; sleep 30")
    server.wait_for_file("/tmp/up")
    assert "holdfast apply" in server.ok("reset").text
    assert server.answer(running).is_error
    assert caller.content("~/out/first") == "3\n"
    fresh = server.ok(
        "run_code", code="echo $x; ls -A . /tmp /output | grep -v : ", language="bash"
    )
    assert fresh.data["stdout"].strip() == ""
    server.sh("echo 4 >/output/second")
    assert server.job.finish().code == 0
    assert caller.content("~/out/second") == "4\n"
    assert caller.holdfast("apply").code == 0 and caller.content("made") == "1\n"


# Several calls.


@user_only
def test_calls_sent_at_once_keep_their_order(caller):
    server = Server(caller)
    ids = [
        server.begin("write_file", path="/tmp/n", content="20"),
        server.begin(
            "run_code", code="import time; time.sleep(0.1); n = int(open('/tmp/n').read())"
        ),
        server.begin("run_code", code="n += 1"),
        server.begin("run_code", code="n * 2"),
    ]
    assert [server.answer(id) for id in ids][-1].data["value"] == "42"


@user_only
def test_commands_run_side_by_side_in_one_sandbox(caller):
    server = Server(caller)
    meet = "touch /tmp/{}; until [ $(ls /tmp | wc -l) = 4 ]; do sleep 0.01; done"
    answers = map(
        server.answer, [server.begin("run_command", command=meet.format(n)) for n in "abcd"]
    )
    assert len({(answer.data["id"], answer.is_error) for answer in answers}) == 1
    assert len(listed(caller)["sandboxes"]) == 1


@user_only
def test_calls_beyond_the_bound_are_refused(caller):
    server = Server(caller)
    ids = [server.begin("run_code", code="sleep 30", language="bash") for _ in range(33)]
    assert "Too many calls" in server.answer(ids.pop()).text
    for id in reversed(ids):
        server.cancel(id)
    assert server.sh("echo on") == "on\n" and server.unclaimed == []


@user_only
def test_a_cancelled_call_ends_and_gets_no_reply(caller):
    server = Server(caller)
    server.value("import time; x = 7")
    cell = server.begin("run_code", code="open('/tmp/cell', 'w'); time.sleep(50)")
    queued = server.begin("run_code", code="x = 0")
    command = server.begin("run_command", command="sleep 51 & touch /tmp/command; wait")
    server.wait_for_file("/tmp/cell -a -e /tmp/command")
    for id in (queued, cell, command):
        server.cancel(id)
    assert server.value("x") == "7"
    server.sh("timeout 20 sh -c 'while pgrep -x sleep; do :; done'")
    assert server.job.finish().out == "" and server.unclaimed == [] and not server.unread


@user_only
def test_a_call_that_is_lost_does_not_ask_to_be_made_again(caller):
    server = Server(caller)
    id = server.begin("run_command", command="touch /tmp/begun; sleep 50")
    server.wait_for_file("/tmp/begun")
    pid = server.job.process.pid
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        (call,) = children.read().split()
    os.kill(int(call), signal.SIGKILL)
    answer = server.answer(id)
    assert answer.is_error and "may have taken effect" in answer.text


@user_only
def test_cancelling_at_any_moment_leaves_a_sandbox_that_works(caller):
    server = Server(caller)
    for delay_ms in (0, 1, 2, 4, 8, 16, 32):
        for tool, arguments in (("reset", {}), ("run_command", {"command": "sleep 30"})):
            id = server.begin(tool, **arguments)
            time.sleep(delay_ms / 1000)
            server.cancel(id)
        assert server.sh("echo on") == "on\n"


@user_only
def test_progress_is_told_to_those_who_ask(caller):
    server = Server(caller)
    wait = "until test -e /tmp/go; do sleep 0.05; done"
    ids = [server.begin("run_command", meta, command=wait) for meta in ({"progressToken": 0}, {})]
    told = [server.receive(), server.receive()]
    assert {each["method"] for each in told} == {"notifications/progress"}
    assert [each["params"]["progressToken"] for each in told] == [0, 0]
    assert told[0]["params"]["progress"] < told[1]["params"]["progress"]
    server.ok("write_file", path="/tmp/go", content="")
    assert not any(server.answer(id).is_error for id in ids)


# The end.


@user_only
def test_a_call_before_the_end_of_stdin_is_answered(caller):
    params = {"name": "run_command", "arguments": {"command": "echo last"}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    outcome = caller.holdfast("mcp", feed=line)
    assert (outcome.code, outcome.err) == (0, "")
    assert json.loads(outcome.out)["result"]["structuredContent"]["stdout"] == "last\n"


@user_only
@pytest.mark.parametrize("end", ["stdin", "stdout", "SIGTERM", "SIGKILL"])
def test_its_end_leaves_the_changes_and_no_process(caller, end):
    server = Server(caller)
    server.sh("echo work >made; setsid sleep 50 &")
    server.begin("run_command", command="touch /tmp/up; sleep 50")
    server.wait_for_file("/tmp/up")
    processes = processes_of(caller)
    assert any(process.read("comm") == "sleep\n" for process in processes)
    if end == "stdout":
        server.job.process.stdout.close()
    elif end != "stdin":
        server.job.signal(getattr(signal, end))
    if end != "stdin":
        server.job.process.wait(PATIENCE)
    outcome = server.job.finish()
    assert outcome.code == {"SIGTERM": 143, "SIGKILL": -9}.get(end, 0)
    assert end == "SIGKILL" or "holdfast apply" in outcome.err
    wait_until(lambda: all(process.has_ended() for process in processes), "the processes to end")
    assert listed(caller)["sandboxes"] == []
    assert caller.holdfast("apply").code == 0 and caller.content("made") == "work\n"
