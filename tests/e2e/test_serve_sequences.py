"""What holds for one request still holds after several, and when they overlap."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import sqlite3
from pathlib import Path

import machine
import pytest
from harness import user_only
from serving import finish
from tiny_system import install

pytestmark = user_only

TRUE = {"command": ["true"]}
NETWORK = {"network": {"allow": ["api.test"]}}


def set_ceiling(server, policy):
    path = server.caller.write("~/policy.json", json.dumps(policy))
    server.add_tenant("acme", f"--policy={path}")


def update_network(server, sandbox, body):
    return server.request("PUT", f"/sandboxes/{sandbox}/network", body)


def policies(server, sandbox, event):
    """The digests in the record."""
    records = map(json.loads, server.get("/v1/audit").text.splitlines())
    return [r["policy_sha256"] for r in records if r["event"] == event and sandbox in r.values()]


def has_network(server, sandbox):
    return "network" in server.exec(sandbox, "true")["risk"]["reasons"]


@contextlib.contextmanager
def held_at_gate(server, sandbox, *request):
    """Sends a request, whose job waits for the sandbox's lock until the block ends."""
    with (server.caller.state / f"server/tenants/1/sandboxes/{sandbox}/gate").open() as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        asking = server.send(*request)
        waiting = rf"-> FLOCK .*:{os.fstat(gate.fileno()).st_ino} "
        machine.wait_until(lambda: re.search(waiting, Path("/proc/locks").read_text()), "the job")
        yield asking


def test_a_sandboxs_own_limit_outlasts_a_ceiling_that_was_lower(server):
    sandbox = server.create(policy={"resources": {"timeout_seconds": 60}})

    def allows(seconds):
        body = {**TRUE, "timeout_seconds": seconds}
        return server.post(f"/v1/sandboxes/{sandbox}/exec", body).status == 200

    for ceiling, most in [(30, 30), (90, 60)]:
        set_ceiling(server, {"resources": {"timeout_seconds": ceiling}})
        assert update_network(server, sandbox, {}).status == 204
        assert allows(most) and not allows(most + 1)


def test_a_renewal_that_did_not_end_well_is_done_again(server):
    """It may have stored its policy, so a return of the old ceiling does not settle it."""
    set_ceiling(server, {"isolation": "process"})
    sandbox = server.create()
    for isolation, status in [("container", 403), ("process", 200)]:
        set_ceiling(server, {"isolation": isolation})
        assert server.post(f"/v1/sandboxes/{sandbox}/exec", TRUE).status == status
    assert len(policies(server, sandbox, "granted")) == 1


def test_a_change_of_network_that_was_never_answered_is_undone(serve):
    server = serve({"tenants": {"acme": {"policy": NETWORK}}})
    sandbox = server.create(policy={"network": {"mode": "none"}})
    with held_at_gate(server, sandbox, "PUT", f"/sandboxes/{sandbox}/network", {}) as asking:
        server.job.signal(signal.SIGSTOP)
    record = server.caller.state / f"server/tenants/1/sandboxes/{sandbox}/sandbox.json"
    machine.wait_until(lambda: "api.test" in record.read_text(), "the policy to be stored")
    server.stop(signal.SIGKILL)
    asking.close()
    server.config["listen"] = f"127.0.0.1:{server.port}"  # Another port would move the ceiling.
    server.start()
    assert not has_network(server, sandbox)
    assert update_network(server, sandbox, {}).status == 204 and has_network(server, sandbox)


def test_a_change_of_network_that_cannot_be_recorded_is_undone(serve):
    server = serve({"tenants": {"acme": {"policy": NETWORK}}})
    sandbox = server.create(policy={"network": {"mode": "none"}})
    with contextlib.closing(sqlite3.connect(server.caller.state / "server/state.db")) as database:
        database.execute(
            """CREATE TRIGGER full BEFORE UPDATE ON sandboxes
            WHEN new.facts NOT LIKE '%"ceiling":""%' BEGIN SELECT RAISE(FAIL, 'no room'); END"""
        )
        assert update_network(server, sandbox, {}).status >= 500
        database.execute("DROP TRIGGER full")
    assert not has_network(server, sandbox)
    assert update_network(server, sandbox, {}).status == 204 and has_network(server, sandbox)


def test_a_refused_change_of_network_ends_no_process(serve):
    server = serve({"tenants": {"acme": {"policy": NETWORK}}})
    sandbox = server.create()
    pid = server.prints(sandbox, "sleep 60 >/dev/null 2>&1 & echo $!")
    assert update_network(server, sandbox, {"allow_internet_access": False}).status == 409
    assert server.prints(sandbox, f"cat /proc/{pid}/comm") == "sleep"
    assert update_network(server, server.create(), {"allow_internet_access": False}).status == 204


def with_3_of_4_mib(serve):
    """Returns a server that counts storage, and a sandbox."""
    server = serve({"tenants": {"acme": {"quotas": {"storage_mb": 64}}}})
    sandbox = server.create(policy={"resources": {"storage_mb": 4}})
    server.prints(sandbox, "head -c 3M /dev/urandom > a")
    assert charged_mib(server) == 4
    return server, sandbox


def charged_mib(server):
    return int(server.metric("reserved_storage_bytes")) >> 20


@pytest.mark.parametrize(("fate", "charge"), [(signal.SIGCONT, 4 + 3), (signal.SIGKILL, 4 + 4)])
def test_a_snapshot_that_fails_late_leaves_its_base_charged(serve, fate, charge):
    """What cannot be measured is charged in full."""
    server, sandbox = with_3_of_4_mib(serve)
    folder = server.caller.state / "server/tenants/1/snapshots"
    server.caller.mkdir(folder).chmod(0o500)
    worker = server.processes("holdfast-worker")[0]
    with held_at_gate(server, sandbox, "POST", f"/v1/sandboxes/{sandbox}/snapshots", {}) as asking:
        os.kill(worker.pid, signal.SIGSTOP)  # So the measuring cannot end.
    status, places = finish(asking).status, server.metric("tasks_running")
    os.kill(worker.pid, fate)
    assert status >= 500 and places == 1
    machine.wait_until(lambda: server.metric("tasks_running") == 0, "the measuring")
    assert charged_mib(server) == charge

    folder.chmod(0o700)
    snapshot = server.result(f"/v1/sandboxes/{sandbox}/snapshots", {}, 201)["id"]
    server.delete(f"/v1/snapshots/{snapshot}")
    assert charged_mib(server) == 4 + 3


def alter_database(server, statement):
    path = server.caller.state / "server/state.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        assert database.execute(statement).rowcount == 1


def test_a_measuring_that_the_servers_end_cut_short_is_done_again(serve):
    server, sandbox = with_3_of_4_mib(serve)
    server.caller.mkdir(server.caller.state / "server/tenants/1/snapshots").chmod(0o500)
    worker = server.processes("holdfast-worker")[0]
    with held_at_gate(server, sandbox, "POST", f"/v1/sandboxes/{sandbox}/snapshots", {}) as asking:
        os.kill(worker.pid, signal.SIGSTOP)
    status, places = finish(asking).status, server.metric("tasks_running")
    server.job.signal(signal.SIGSTOP)
    os.kill(worker.pid, signal.SIGKILL)
    server.stop(signal.SIGKILL)
    assert status >= 500 and places == 1
    alter_database(server, "DELETE FROM snapshots")  # Its removal is quicker than a walk.
    server.start()
    machine.wait_until(lambda: charged_mib(server) == 4 + 3, "the measuring")


@pytest.mark.parametrize(("route", "event"), [("fork", '"created"'), ("snapshots", '"snapshot"')])
@pytest.mark.parametrize("unusable_starts", [0, 2])
def test_a_base_that_a_killed_server_did_not_hear_of_is_charged(
    serve, route, event, unusable_starts
):
    server, sandbox = with_3_of_4_mib(serve)
    record = server.caller.state / "server/tenants/1/audit.jsonl"
    before = record.read_text()
    with held_at_gate(server, sandbox, "POST", f"/v1/sandboxes/{sandbox}/{route}", {}):
        server.job.signal(signal.SIGSTOP)
    try:
        machine.wait_until(lambda: event in record.read_text()[len(before) :], "the job")
    finally:
        server.stop(signal.SIGKILL)
    if unusable_starts:
        alter_database(server, "UPDATE tenants SET policy = 'damaged'")
    for _ in range(unusable_starts or 1):
        server.stop()
        server.start()
    if unusable_starts:
        assert server.events("tenant_unusable") and charged_mib(server) == 4
        alter_database(server, "UPDATE tenants SET policy = NULL")
    machine.wait_until(lambda: charged_mib(server) == 4 + 3, "the measuring")


def test_a_fork_has_the_network_that_its_parent_had_when_it_was_asked_for(serve):
    server = serve({"tenants": {"acme": {"policy": NETWORK, "quotas": {"tasks": 1}}}})
    parent = server.create(policy={"network": {"mode": "none"}})
    held = server.send("POST", "/v1/run", {"command": ["sleep", "30"]})
    machine.wait_until(lambda: server.metric("tasks_running") == 1, "the task")
    forking = server.send("POST", f"/v1/sandboxes/{parent}/fork", {})
    machine.wait_until(lambda: server.metric("queue_length") == 1, "the fork to wait")
    opening = server.send("PUT", f"/sandboxes/{parent}/network", {})
    select.select([opening.sock], [], [], 0.3)  # time to overtake it
    held.close()
    fork = finish(forking).json["id"]
    assert finish(opening).status == 204
    reasons = [server.exec(each, "true")["risk"]["reasons"] for each in (parent, fork)]
    assert ["network" in each for each in reasons] == [True, False]


def test_a_fork_needs_room_for_its_parents_files_too(serve):
    server = serve({"tenants": {"acme": {"quotas": {"storage_mb": 12}}}})
    parent = server.create(policy={"resources": {"storage_mb": 4}})
    # With a process running, each fork gets a copy.
    server.prints(parent, "head -c 3M /dev/urandom > a; sleep 60 >/dev/null 2>&1 &")
    replies = [server.post(f"/v1/sandboxes/{parent}/fork", {})]
    server.delete(f"/v1/sandboxes/{replies[0].json['id']}")
    server.create(policy={"resources": {"storage_mb": 4}})
    replies.append(server.post(f"/v1/sandboxes/{parent}/fork", {}))
    assert server.metric("reserved_storage_bytes") <= 12 << 20
    assert [reply.status for reply in replies] == [201, 429]


def test_a_change_of_network_keeps_what_it_cannot_say(serve):
    network = {"allow": ["api.test"], "private": ["127.0.0.2"], "s3": ["s3://b/"]}
    keys = {"AWS_ACCESS_KEY_ID": "AKIA" + "A" * 16, "AWS_SECRET_ACCESS_KEY": "k" * 40}
    server = serve({"tenants": {"acme": {"policy": {"network": network}}}}, env=keys)
    for own, stays in [
        ({"deny": ["web.test"]}, False),
        ({"private": []}, True),
        ({"s3": ["s3://b/a/"]}, True),
    ]:
        sandbox = server.create(policy={"network": own})
        assert update_network(server, sandbox, {}).status == 204
        (before,), (after,) = (policies(server, sandbox, each) for each in ("created", "granted"))
        assert (before == after) == stays, own
    refusal = update_network(server, sandbox, {"allow_internet_access": False})
    assert refusal.status == 403 and "the sandbox has a grant of s3://b/a/" in refusal.text


def test_no_fork_stays_on_the_hosts_system_under_a_ceiling_with_an_image(caller, server):
    install(caller)
    sandbox = server.create()
    assert server.post(f"/v1/sandboxes/{sandbox}/fork", {}).status == 201
    set_ceiling(server, {"image": "tiny"})
    assert "calls for an image" in server.post(f"/v1/sandboxes/{sandbox}/exec", TRUE).text
    assert "calls for an image" in server.post(f"/v1/sandboxes/{sandbox}/fork", {}).detail
