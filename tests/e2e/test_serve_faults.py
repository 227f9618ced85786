"""Signals, lost processes, bad clients, and a machine that runs out of things."""

import contextlib
import errno
import fcntl
import os
import re
import signal
import socket
import time
from pathlib import Path

import machine
import pytest
from harness import CANARY, needs_root, user_only
from serving import Client, finish

TRUE = {"command": ["true"]}


def head(server, line="POST /v1/run", *fields):
    lines = (f"{line} HTTP/1.1", "Host: localhost", f"X-API-Key: {server.key}", *fields)
    return "".join(f"{line}\r\n" for line in lines).encode() + b"\r\n"


def answer_on(connection):
    return connection.makefile("rb").read().decode()


def test_sigterm_drains(server):
    sandbox = server.create()
    script = (
        "echo kept > a; sleep 60 >/dev/null 2>&1 & until [ -e go ]; do sleep 0.02; done; echo ok"
    )
    running = server.send(
        "POST", f"/v1/sandboxes/{sandbox}/exec", {"command": ["sh", "-c", script]}
    )
    upload = server.raw()
    upload.sendall(
        head(server, f"PUT /v1/sandboxes/{sandbox}/files/~/b", "Content-Length: 2") + b"a"
    )
    machine.wait_until(
        lambda: server.metric("file_operations_total") and server.processes("sh"), "both"
    )
    processes = server.processes()
    server.job.signal(signal.SIGTERM)
    machine.wait_until(lambda: server.get("/readyz").status == 503, "the drain")
    assert server.get("/healthz").status == 200
    assert "shutting down" in server.post("/v1/run", TRUE).detail
    (home,) = server.caller.state.glob("server/tenants/1/files/*/home")
    (home / "go").touch()
    assert finish(running).json["stdout"] == "ok\n"
    upload.sendall(b"b")
    assert "200 OK" in answer_on(upload)
    assert server.job.finish().code == 0 and all(process.has_ended() for process in processes)
    server.start()
    assert server.prints(sandbox, "cat a b") == "kept\nab"


@user_only
def test_a_drain_has_a_deadline(serve):
    server = serve({"drain_seconds": 0.2})
    waiting = server.send("POST", "/v1/run", {"command": ["sleep", "30"]})
    (sleeper,) = machine.wait_until(lambda: server.processes("sleep"), "the task")
    server.job.signal(signal.SIGTERM)
    assert server.job.finish().code == 0 and sleeper.has_ended()
    waiting.close()


@user_only
def test_a_late_signal_does_not_cut_the_end_short(server):
    server.run("true")
    worker = server.processes("holdfast-worker")[0]
    os.kill(worker.pid, signal.SIGSTOP)
    server.job.signal(signal.SIGTERM)

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) == errno.ECONNREFUSED

    machine.wait_until(is_closed, "the end of the drain")
    server.job.signal(signal.SIGTERM)
    os.kill(worker.pid, signal.SIGCONT)
    assert server.job.finish().code == 0 and worker.has_ended()


def own_cgroups(processes):
    """The v1 folders that hold these processes and are not the test's own."""
    own = machine.own_v1_cgroups()
    found = set()
    for process in processes:
        with contextlib.suppress(OSError):
            for line in process.read("cgroup").splitlines():
                _, names, path = line.split(":", 2)
                found |= {own[n] / Path(path).name for n in names.split(",") if n in own}
    return {folder for folder in found if folder.name.startswith("holdfast")}


@pytest.mark.parametrize("victim", ["server", "all"])
def test_after_sigkill_nothing_runs_and_a_restart_finds_everything(serve, victim):
    server = serve({"defaults": {"pool": {"plain": 1, "python": 1, "modules": []}}})
    other = server.add_tenant("globex")
    busy, paused = server.create(metadata={"a": "b"}), other.create()
    for client, sandbox in ((server, busy), (other, paused)):
        client.prints(sandbox, f"echo {CANARY} > a; trap '' TERM; sleep 60 >/dev/null 2>&1 &")
    snapshot = server.result(f"/v1/sandboxes/{busy}/snapshots", {}, 201)["id"]
    other.result(f"/v1/sandboxes/{paused}/pause", {})
    waiting = server.send("POST", "/v1/run", {"command": ["sh", "-c", "trap '' TERM; sleep 60"]})
    machine.wait_until(lambda: len(server.processes("sleep")) == 3, "all three")
    processes = server.processes()
    cgroups = own_cgroups(processes)
    server.stop(signal.SIGKILL)
    for process in processes if victim == "all" else ():
        process.kill()
    machine.wait_until(lambda: all(process.has_ended() for process in processes), "every end")
    waiting.close()

    server.start()
    assert not any(folder.exists() for folder in cgroups)
    assert server.get(f"/v1/sandboxes/{busy}").json["metadata"] == {"a": "b"}
    result = server.exec(busy, "cat a")
    assert result["stdout"] == f"{CANARY}\n" and "had stopped" in result["notices"][0]
    assert server.prints(server.create(snapshot=snapshot), "cat a") == CANARY
    assert other.get(f"/v1/sandboxes/{paused}").json["state"] == "paused"
    other.result(f"/v1/sandboxes/{paused}/resume", {})
    assert other.prints(paused, "cat a") == CANARY


@user_only
def test_no_link_stays_in_tmp_after_an_end_or_a_removal(caller, serve):
    pool = {"plain": 1, "python": 0}
    server = serve({"tenants": {"acme": {"policy": {"isolation": "process"}, "pool": pool}}})
    sandbox = server.create()
    machine.wait_until(lambda: len(caller.links_in_tmp()) == 2, "the pool")
    assert server.stop() == 0 and not caller.links_in_tmp()
    server.start()
    server.prints(sandbox, "true")
    machine.wait_until(lambda: server.metric("pool_ready") == 1, "the pool")
    processes = server.processes()
    for pid in (server.job.pid, *(process.pid for process in processes)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
    server.job.end()
    machine.wait_until(lambda: all(process.has_ended() for process in processes), "every end")
    assert len(caller.links_in_tmp()) == 2
    caller.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # That cannot be done under a tracer.
    only = [f"-P{link}" for link in caller.links_in_tmp()]
    failing_once = ("strace", "-o/dev/null", *only, "-einject=?unlink:error=EIO:when=1")
    assert caller.spawn(*failing_once, caller.binary, "tenant", "rm", "acme").finish().code == 0
    assert not caller.links_in_tmp()


@user_only
def test_a_lost_worker_or_front_is_replaced(server):
    other = server.add_tenant("globex")
    mine = server.create()
    server.prints(mine, "echo kept > a")
    worker = server.processes("holdfast-worker")[0]
    theirs = other.create()
    other.prints(theirs, "sleep 60 >/dev/null 2>&1 &")
    (bystander,) = machine.wait_until(lambda: server.processes("sleep"), "the other's process")
    waiting = server.send("POST", "/v1/run", {"command": ["tail", "-f", "/dev/null"]})
    (task,) = machine.wait_until(lambda: server.processes("tail"), "the task")
    worker.kill()
    assert finish(waiting).status == 502
    machine.wait_until(task.has_ended, "the task's end")
    for front in server.processes("holdfast-front"):
        front.kill()
        machine.wait_until(front.has_ended, "the front's end")
    assert server.prints(mine, "cat a") == "kept" and not bystander.has_ended()
    assert server.metric("workers_lost_total") == 1


@user_only
def test_one_server_to_a_state_folder(caller, server):
    assert "another server is using" in caller.holdfast("serve", "--listen=127.0.0.1:0").err
    elsewhere = {"HOLDFAST_HOME": str(caller.path("~/other"))}
    outcome = caller.holdfast("serve", f"--listen=127.0.0.1:{server.port}", env=elsewhere)
    assert "--listen" in outcome.err and "in use" in outcome.err


@user_only
def test_slow_and_oversized_requests_get_clear_errors(serve):
    server = serve({"client_timeout_seconds": 0.5})
    cases = [
        (b"POST /v1/run HTTP/1.1\r\nHost", "408 .*head took more than"),
        (head(server, "POST /v1/run", "Content-Length: 10") + b"{", "408 .*body stalled"),
        (head(server, "POST /v1/run", "Content-Length: 99999999999"), "413 .*at most 16 MiB"),
        (head(server, "GET /", "A: " + "a" * 70000), "413 .*64 KiB"),
        (head(server, "POST /v1/run", "Content-Length: 1", "Transfer-Encoding: chunked"), "400 "),
        (b"\x16\x03\x01\x02\x00", "400 .*cannot be read"),
        (b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n", "401 "),
    ]
    connections = [server.raw() for _ in cases]
    for connection, (request, _) in zip(connections, cases, strict=True):
        connection.sendall(request)
    assert server.run("true")["status"] == "completed"
    for connection, (_, pattern) in zip(connections, cases, strict=True):
        answer = answer_on(connection)
        assert re.match(f"HTTP/1.1 {pattern}", answer, re.S), answer
    assert server.post("/v1/run", iter([b" " * (1 << 20)] * 17)).status == 413


@user_only
def test_a_reader_that_stalls_loses_its_task(serve):
    server = serve({"client_timeout_seconds": 0.3})
    stalled = server.send("POST", "/v1/run", {"command": ["yes"]}, {"Accept": "text/event-stream"})
    machine.wait_until(lambda: server.metric("tasks_total", status="cancelled"), "the task's end")
    stalled.close()


@user_only
@pytest.mark.parametrize("has_tls", [False, True])
def test_a_slow_reader_has_not_stalled(caller, serve, certificates, has_tls):
    key = caller.write("~/server.key", certificates.key.read_text(), 0o600)
    tls = {"tls": {"certificate": str(certificates.path("good")), "key": str(key)}}
    defaults = {"policy": {"resources": {"output_kb": 8192}}}
    server = serve({"client_timeout_seconds": 1, "defaults": defaults, **(tls if has_tls else {})})
    server.tls = certificates.client() if has_tls else None
    task = {"command": ["printf", "%8000000s"]}
    with contextlib.closing(server.send("POST", "/v1/run", task)) as connection:
        reply = connection.getresponse()
        for _ in range(15):  # too slowly for poll to tell the server of room within its patience
            reply.read(65536)
            time.sleep(0.1)
        assert reply.read().count(b" ") > 7_000_000


@user_only
def test_idle_connections_give_way(serve):
    server = serve({"capacity": {"connections": 4}})
    idle = [server.raw() for _ in range(20)]
    assert server.run("true")["status"] == "completed"
    assert idle[0].recv(1) == b""


@user_only
def test_without_descriptors_it_says_so_and_recovers(caller, serve):
    server = serve(wrapper=("prlimit", "--nofile=128:128"))
    assert server.events("few_descriptors")
    other = server.add_tenant("globex")
    assert other.run("true")["status"] == "completed"
    held = [server.raw() for _ in range(40)]
    for connection in held:
        connection.sendall(head(server, "POST /v1/run", "Content-Length: 10"))
        time.sleep(0.005)
    assert other.run("true")["status"] == "completed"
    assert "quota of 8 connections" in answer_on(held[-1])

    caller.on_host(f"prlimit --pid {server.job.pid} --nofile=20:128")

    def is_refused():
        held.append(server.raw())  # Some of the low numbers may be free.
        reply = Client(server, None).get("/healthz")
        return reply if reply.status == 503 else None

    refusal = machine.wait_until(is_refused, "a refusal")
    assert refusal.headers["Retry-After"] == "1" and "no room" in refusal.detail
    caller.on_host(f"prlimit --pid {server.job.pid} --nofile=128:128")
    assert other.run("true")["status"] == "completed"


@needs_root
def test_a_full_disk_loses_nothing(caller, serve):
    disk = caller.own(caller.mount("~/disk", "-t", "tmpfs", "-o", "size=8M,mode=700", "tmpfs"))
    server = serve(env={"HOLDFAST_HOME": str(disk)})
    other = server.add_tenant("globex")
    mine, theirs = server.create(), other.create()
    other.prints(theirs, f"echo {CANARY} > a")
    upload = server.request("PUT", f"/v1/sandboxes/{mine}/files/~/large", bytes(9 << 20))
    assert upload.status == 507 and "space" in upload.detail.lower()
    server.exec(mine, "head -c 9M /dev/zero > large")
    assert other.post("/v1/sandboxes", {}).status == 507
    assert other.get(f"/v1/sandboxes/{theirs}").status == 200
    assert server.delete(f"/v1/sandboxes/{mine}").status == 204
    assert other.prints(theirs, "cat a") == CANARY and other.create()


@user_only
def test_a_worker_that_does_not_read_holds_up_nobody_else(server):
    other = server.add_tenant("globex")
    server.run("true")
    worker = server.processes("holdfast-worker")[0]
    os.kill(worker.pid, signal.SIGSTOP)
    large = {**TRUE, "policy": {"environment": {"set": {"A": "a" * 28000}}}}
    waiting = [server.send("POST", "/v1/run", large) for _ in range(12)]
    machine.wait_until(lambda: server.metric("tasks_running") == 12, "all to be admitted")
    assert other.run("true")["status"] == "completed"
    os.kill(worker.pid, signal.SIGCONT)
    assert {finish(connection).json["status"] for connection in waiting} == {"completed"}


@user_only
def test_a_job_that_a_pause_overtakes_does_not_undo_it(server):
    sandbox = server.create()
    worker = server.processes("holdfast-worker")[0]
    with (server.caller.state / f"server/tenants/1/sandboxes/{sandbox}/gate").open() as gate:
        (warden,) = server.processes("holdfast-warden")
        warden.kill()
        machine.wait_until(warden.has_ended, "its end")
        fcntl.flock(gate, fcntl.LOCK_EX)
        running = server.send("POST", f"/v1/sandboxes/{sandbox}/exec", TRUE)
        (job,) = machine.wait_until(lambda: machine.descendants(worker.pid), "the job")
        machine.wait_until(
            lambda: f"WRITE {job.pid} " in Path("/proc/locks").read_text(), "its wait"
        )
        os.kill(job.pid, signal.SIGSTOP)
        machine.wait_until(job.is_stopped, "its stop")
    server.result(f"/v1/sandboxes/{sandbox}/pause", {})
    os.kill(job.pid, signal.SIGCONT)
    assert "paused" in finish(running).json["message"] and not server.processes("holdfast-warden")
