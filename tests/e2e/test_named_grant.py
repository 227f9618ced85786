"""Changing a named sandbox's policy, and its network and secrets."""

import contextlib
from pathlib import Path

from harness import CANARY, NOTHING_RAN, needs_root, user_only
from machine import wait_until
from named import WAS_STOPPED, python
from network import PRIVATE, recorded
from reviewing import refused
from wire import reply

pytestmark = user_only

VALUE = "sk-Zq81vT4mWx0Lr7Kpd92hBn"
SECRET = "--secret=TOKEN@api.test"


def reaches(box, listener, host):
    """Does a connection from inside arrive at this listener?"""
    script = f"exec 3<> /dev/tcp/{host}/{listener.port} && echo hi >&3 && head -1 <&3"
    job = box.start(script)
    wait_until(lambda: listener.was_called() or job.process.poll() is not None, "a connection")
    if not listener.was_called():
        assert box.finish(job).stdout == ""
        return False
    listener.accept().expect(b"hi\n").send(b"back\n")
    return box.finish(job).stdout == "back\n"


def token_sent(box, site, **options):
    job = box.start('curl -sS -H "X-Token: $TOKEN" https://api.test/ -o /tmp/reply', **options)
    server = site.accept()
    token = server.message()["X-Token"]
    server.send(reply(token))
    assert box.finish(job).code == 0
    return token


def holders(caller, text):
    found = []
    for path in filter(Path.is_file, caller.state.rglob("*")):
        with contextlib.suppress(PermissionError):
            found += [path] * (text.encode() in path.read_bytes())
    return found


def test_the_timeout_changes_at_once_and_for_good(create):
    box = create("--timeout=10")
    sleeper = box.leave_sleeper()
    assert box.run("--timeout=20", "true").status == "rejected"
    assert box.do("grant", "--timeout=20")["id"] == box.id
    box.ok("true", "--timeout=20")
    assert not sleeper.has_ended()
    box.kill()
    box.ok("true", "--timeout=20")


def test_other_options_restart_it_if_nothing_would_be_lost(caller, box):
    first, second = caller.write("~/first"), caller.write("~/second")
    box.ok("echo kept > note")
    assert box.sh(f"cat {first}").code != 0
    box.do("grant", f"--read={first}")
    result = box.ok(f"cat {first} note")
    assert result.stdout == f"{CANARY}kept\n" and WAS_STOPPED not in result.said
    sleeper = box.leave_sleeper()
    assert "holdfast stop work" in refused(caller, "grant", "work", f"--read={second}")
    assert not sleeper.has_ended()
    box.do("stop")
    assert box.sh(f"cat {second}").code != 0
    box.do("grant", f"--read={second}")
    assert box.prints(f"cat {first} {second}") == CANARY * 2
    assert box.changes() == {"note": "added"}


def test_a_refused_grant_changes_nothing(caller, box):
    record = (box.folder / "sandbox.json").read_text()
    fixed = ("--isolation=process", "--workdir=write", "--rm", "--copy=always")
    for flag in (*fixed, "--read=/absent", f"--write={caller.state}", "--allow=a b", SECRET):
        refused(caller, "grant", "work", flag)
    assert (box.folder / "sandbox.json").read_text() == record
    box.ok("true")
    assert recorded(caller, "granted") == []


def test_a_policy_file_is_read_once(caller, create):
    policy = caller.write("policy.yaml", "resources: {timeout_seconds: 10}\n")
    box = create("--policy=policy.yaml")
    policy.write_text("resources: {timeout_seconds: 99}\n")
    box.do("stop")
    assert box.run("--timeout=20", "true").status == "rejected"
    box.ok("echo '# mine' >> policy.yaml", "--timeout=10")
    assert [entry["held"] for entry in box.do("diff")["changes"]] == ["steers_holdfast"]


@needs_root
class TestNetwork:
    def test_rules_take_effect_at_once(self, net, create):
        listener, local = net.listen(), net.listen(address="127.0.0.1")
        box = create()
        sleeper = box.leave_sleeper()
        assert not reaches(box, listener, "a.test")
        box.do("grant", f"--allow=a.test:{listener.port}")
        assert not reaches(box, listener, "a.test")
        box.do("grant", PRIVATE)
        assert reaches(box, listener, "a.test") and not reaches(box, listener, "b.test")
        assert not reaches(box, local, "localhost")
        box.do("grant", f"--allow=b.test:{listener.port}", f"--allow=localhost:{local.port}")
        assert not sleeper.has_ended()
        for _ in ("at once", "for good"):
            assert reaches(box, listener, "a.test") and reaches(box, listener, "b.test")
            assert reaches(box, local, "localhost") and not reaches(box, listener, "c.test")
            box.do("stop")

    def test_a_deny_rule_still_wins(self, net, create):
        listener = net.listen()
        box = create(PRIVATE, "--allow=first.test", "--deny=b.api.test")
        box.leave_sleeper()
        box.do("grant", f"--allow=*.api.test:{listener.port}")
        assert reaches(box, listener, "a.api.test") and not reaches(box, listener, "b.api.test")

    def test_an_open_connection_outlasts_a_grant_and_a_snapshot(self, net, create):
        listener = net.listen()
        box = create(PRIVATE, f"--allow=a.test:{listener.port}")
        job = box.start(f"touch f; exec 3<> /dev/tcp/a.test/{listener.port}; echo hi >&3; cat <&3")
        server = listener.accept().expect(b"hi\n")
        box.do("grant", "--allow=b.test")
        box.save("base")
        server.send(b"back").close()
        result = box.finish(job)
        assert (result.stdout, result.network["bytes_received"]) == ("back", 4)

    def test_a_grant_is_for_one_sandbox(self, net, create):
        listener = net.listen()
        box = create(PRIVATE, "--allow=first.test")
        twin = box.fork("twin")
        twin.do("grant", f"--allow=a.test:{listener.port}")
        assert reaches(twin, listener, "a.test") and not reaches(box, listener, "a.test")

    def test_denials_go_to_the_commands_that_were_running(self, net, create):
        box = create(PRIVATE, "--allow=first.test")
        bystander = box.bystander()
        for _ in range(2):
            (denial,) = box.sh("getent ahostsv4 refused.test").denials
            assert "refused.test" in denial["target"]
        assert [d["target"] for d in box.assert_unharmed(bystander).denials] == [denial["target"]]
        assert box.ok("true").denials == []

    def test_the_first_inspected_rule_needs_a_restart(self, caller, net, create):
        site = net.site("https")
        box = create(PRIVATE, "--allow=first.test")
        box.leave_sleeper()
        assert "holdfast stop" in refused(caller, "grant", "work", "--allow=GET api.test/a")
        box.do("stop")
        box.do("grant", "--allow=GET api.test/a")
        box.leave_sleeper()
        assert box.prints("curl -so /dev/null -w '%{http_code}' https://api.test/b") == "403"
        site.listener.heard()
        box.do("grant", "--allow=GET api.test/b")
        job = box.start("curl -sS https://api.test/b")
        server = site.accept()
        server.message()
        server.send(reply("page"))
        assert box.finish(job).stdout == "page"

    def test_published_ports_stay_with_the_parent(self, net, create):
        box = create("--publish=18080:8000")
        server = """
            import os, socket
            door = socket.create_server(("127.0.0.1", 8000))
            os.fork() or door.accept()[0].send(b"hello")
        """
        box.ok(python(server))
        assert "ports" in box.fork("twin").description["notices"][0]
        net.connect("127.0.0.1", 18080).expect(b"hello")

    def test_secrets_and_passed_values_are_never_stored(self, caller, net, create):
        site = net.site("https")
        given = {"TOKEN": VALUE, "PASSED": CANARY, "TERM": f"x-{CANARY}"}
        box = create(PRIVATE, SECRET, "--env=PASSED", "--env=TERM", "--audit=full", env=given)
        assert token_sent(box, site) == VALUE
        box.ok("env -u PASSED -u TERM > ~/environment; touch change")
        box.save("base")
        assert token_sent(box, site) == VALUE
        assert token_sent(box.fork("twin", env=given), site) == VALUE
        assert box.run("echo", VALUE, env=given).code == NOTHING_RAN
        box.do("stop")
        assert holders(caller, "TOKEN=") and holders(caller, VALUE) == []
        assert "TOKEN" in refused(caller, "exec", "work", "true")
        assert token_sent(box, site, env={"TOKEN": VALUE[::-1]}) == VALUE[::-1]
        assert create("--from=base", name="other").prints("echo $TOKEN$PASSED") == ""
        assert holders(caller, CANARY) == []

    def test_a_killed_supervisor_takes_the_gateway_along(self, net, create):
        listener = net.listen()
        box = create(PRIVATE, f"--allow=a.test:{listener.port}")
        assert reaches(box, listener, "a.test")
        box.kill()
        assert reaches(box, listener, "a.test")


def test_a_snapshot_does_not_cost_it_a_passed_variable(create):
    box = create("--env=PASSED", env={"PASSED": CANARY})
    box.ok("touch change")
    box.save("base")
    assert box.prints("echo $PASSED") == CANARY
    assert box.fork("twin", env={"PASSED": "its own"}).prints("echo $PASSED *") == "its own change"
