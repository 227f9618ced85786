"""Any protocol over TCP passes as it is."""

import contextlib
import hashlib
import random
import resource
import select

import pytest
from harness import needs_root, user_only
from machine import wait_until
from network import PRIVATE, allow, recorded
from wire import assert_joined, head, meanwhile

pytestmark = needs_root

MIB = 1 << 20
BLOCK = random.Random(1).randbytes(MIB)
RULE = "--allow=api.test:7000"


@pytest.fixture
def server(net):
    return net.listen(7000)


@pytest.fixture
def inside(net):
    return net.sandbox(RULE)


def joined(inside, server):
    return inside.connect("api.test", 7000), server.accept()


def send_blocks(wire, count):
    digest = hashlib.sha256()
    for number in range(count):
        block = b"\0%d" % number + BLOCK
        digest.update(block)
        wire.send(block)
    wire.end()
    return digest.hexdigest()


def digest_of_rest(wire, size):
    digest = hashlib.sha256()
    while data := wire.socket.recv(size):
        digest.update(data)
    return digest.hexdigest()


def gateway_kib(inside):
    return int(inside.gateway.status()["VmRSS"].split()[0])


def send_until_stalled(inside, wire, most):
    """Returns how much was taken before the other end's not reading held this one up."""
    sent = 0
    while sent < most:
        if not select.select([], [wire.socket], [], 0)[1]:
            inside.settle()
            if not select.select([], [wire.socket], [], 0)[1]:
                break
        sent += wire.socket.send(memoryview(BLOCK)[sent % MIB :])
    return sent


def test_large_transfers_arrive_intact_both_ways_at_once(inside, server):
    client, peer = joined(inside, server)
    up, down = meanwhile(send_blocks, client, 16), meanwhile(send_blocks, peer, 16)
    slowly_read = meanwhile(digest_of_rest, client, 1000)
    assert digest_of_rest(peer, MIB) == up()
    assert slowly_read() == down()


@pytest.mark.parametrize("port", [7000, 80, 443])
@user_only
def test_the_server_may_speak_first(net, port):
    server = net.listen(port)
    client, peer = (
        net.sandbox(*allow(f"api.test:{port}")).connect("api.test", port),
        server.accept(),
    )
    peer.send("220 ready\r\n")
    client.expect("220 ready\r\n").send("EHLO sandbox.test\r\n")
    peer.expect("EHLO sandbox.test\r\n").send("250 ok\r\n").close()
    assert client.rest() == "250 ok\r\n"


@user_only
class TestStreams:
    def test_either_side_may_close_its_half_first(self, inside, server):
        for words in ("", "question", "question\n", "\0question"):
            for step in (1, -1):
                first, second = joined(inside, server)[::step]
                first.send(words).end()
                assert second.rest() == words
                second.send("answer").end()
                assert first.rest() == "answer"

    def test_a_reset_is_passed_on_both_ways(self, inside, server):
        for step in (1, -1):
            ends = joined(inside, server)
            assert_joined(*ends)
            first, second = ends[::step]
            first.send("last words").reset()
            assert second.is_reset() and second.unread == b"last words"

    def test_text_needs_no_line_end_to_pass(self, inside, server):
        for words in ("PING", "hello there", "G", "GET key", "GET key\r\n", "{}", "\x16", " "):
            client, peer = joined(inside, server)
            client.send(words)
            peer.expect(words).send("ok")
            client.expect("ok").send("more")
            peer.expect("more")

    def test_a_server_that_is_down_is_a_reset_and_a_notice_but_no_denial(self, inside):
        assert inside.is_refused("api.test", 7000)
        result = inside.finish()
        assert "could not reach api.test:7000: Connection refused" in result.said
        assert result.denials == []

    @pytest.mark.parametrize("size", [5, 300_000])
    def test_what_is_written_just_before_the_exit_is_delivered(self, net, caller, size):
        server = net.listen(7000, "127.0.0.1")
        received = meanwhile(lambda: server.accept().rest())
        script = f"exec head -c {size} /dev/zero >/dev/tcp/127.0.0.1/7000"
        result = caller.ok(script, "--allow=localhost:7000")
        assert received() == "\0" * size
        assert result.network["bytes_sent"] == size

    def test_a_request_just_before_the_exit_is_delivered(self, net, caller):
        site = net.site("http")
        script = r"printf 'GET /last HTTP/1.1\r\nHost: api.test\r\n\r\n' >/dev/tcp/api.test/80"
        caller.ok(script, PRIVATE, "--allow=GET api.test")
        assert site.accept().head().first == "GET /last HTTP/1.1"

    def test_1024_connections_can_be_open_at_once_and_no_more(self, net, caller, server):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limits[1] < 4096:
            pytest.skip("needs 4096 descriptors")
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        caller.cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        inside = net.sandbox(RULE)
        (address,) = inside.resolve("api.test")
        clients = [inside.connect(address, 7000).send(f"\0{n:04}") for n in range(1024)]
        peers = [server.accept() for _ in clients]
        for peer in peers:
            peer.send(peer.read(5))
        for n, client in enumerate(clients):
            client.expect(f"\0{n:04}")
        assert inside.is_refused(address, 7000)

        clients[0].reset()

        def has_room():
            with contextlib.suppress(ConnectionResetError):
                inside.connect(address, 7000)
            inside.settle()
            return server.was_called()

        wait_until(has_room, "room for another connection")
        assert "1024" in inside.finish().denied("network")["more connections"]["reason"]
        assert recorded(caller, "connected")[0]["connections"] >= 1025

    def test_a_reader_that_stalls_holds_up_its_writer_and_no_one_else(self, inside, server):
        client, peer = joined(inside, server)
        assert_joined(client, peer)
        before_kib = gateway_kib(inside)
        sent = [send_until_stalled(inside, wire, 256 * MIB) for wire in (client, peer)]
        assert max(sent) < 256 * MIB
        assert gateway_kib(inside) - before_kib < 8192
        assert_joined(*joined(inside, server))
        for wire, size in zip((peer, client), sent, strict=True):
            expected = (BLOCK * (size // MIB + 1))[:size]
            is_intact = wire.read(size).encode("latin-1") == expected
            assert is_intact

    def test_a_reply_that_is_searched_for_secrets_is_held_up_too(self, net):
        site = net.site("http")
        inside = net.sandbox("--secret=TOKEN@api.test", env={"TOKEN": "never-used-here"})
        client, server, _ = site.begin(inside)
        server.send(head("HTTP/1.1 200 OK"))
        before_kib = gateway_kib(inside)
        assert send_until_stalled(inside, server, 256 * MIB) < 256 * MIB
        assert send_until_stalled(inside, client, 256 * MIB) < 256 * MIB
        assert gateway_kib(inside) - before_kib < 8192
