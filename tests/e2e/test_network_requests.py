"""Rules with methods and paths, and HTTP as it passes through the gateway."""

import random
import shlex

import pytest
from harness import needs_root, user_only
from network import allow, fix_for
from wire import CHUNKED, SWITCHING, assert_joined, chunk, frame, head, meanwhile, reply

pytestmark = needs_root

# The ways in which HTTP takes a different path through the gateway.
KINDS = {
    "plain": ("http", "--allow=api.test"),
    "inspected": ("http", "--allow=api.test/**"),
    "inspected-tls": ("https", "--allow=api.test/**"),
    "secret": ("https", "--secret=TOKEN@api.test"),
}


@pytest.fixture(params=["http", "https"])
def site(request, net):
    return net.site(request.param)


def test_only_the_allowed_methods_and_paths_pass_and_the_fix_opens_another(net, site):
    rules = allow("GET api.test/docs/**", "POST,PUT api.test/v1/*/logs")
    inside = net.sandbox(*rules)
    for line in ("GET /docs", "GET /docs/a/b?to=/../admin", "POST /v1/x/logs", "PUT /v1/y/logs"):
        assert site.receives(inside, site.request(line)).first == f"{line} HTTP/1.1"
    refused = ["GET /", "GET /docsx", "GET /Docs/a", "GET /v1/x/logs", "POST /v1/x/y/logs"]
    for line in (*refused, "GET /admin?/docs/"):
        assert site.refuses(inside, site.request(line)).status == 403, line
    answer = site.refuses(inside, site.request("DELETE /docs/a"))
    target = f"DELETE api.test:{site.port}/docs/a"
    assert (answer.status, answer.json["target"]) == (403, target)
    fix = fix_for(inside.finish(), target)
    assert fix == shlex.split(answer.json["fix"])
    inside = net.sandbox(*rules, *fix)
    site.receives(inside, site.request("DELETE /docs/a"))
    site.refuses(inside, site.request("DELETE /docs/b"))


@user_only
class TestRules:
    def test_a_path_is_normalised_before_it_is_matched_and_sent(self, net, site):
        inside = net.sandbox(*allow("GET api.test/docs/**", "GET api.test/pkg/*"))
        for path in [
            *("/docs/../admin", "/docs/%2e%2e/admin", "/docs/.%2E/admin", "/docs/a/../../admin"),
            *("/docs/..%2Fadmin", "/docs/..%5Cadmin", "/docs/..\\admin", "/docs/%252e%252e/admin"),
            *("/docs/..;/admin", "/docs/%00", "/docs/%zz", "/docs%2Fa", "/pkg/a%2Fb", "/docs/.."),
            *("//admin/docs/a", "/admin#/../docs/a", "http://api.test/docs/../admin", "*"),
        ]:
            assert site.refuses(inside, site.request(f"GET {path}")).status in (400, 403), path
        for path, sent in {
            "/admin/../docs/a": "/docs/a",
            "/docs/./a/%2e%2e/b?x=/../%2f": "/docs/b?x=/../%2f",
            "/docs/a%2Fb%20c": "/docs/a%2Fb%20c",
            "/docs/a/": "/docs/a/",
            "/pkg/a": "/pkg/a",
        }.items():
            assert site.receives(inside, site.request(f"GET {path}")).first.split()[1] == sent

    def test_a_denied_path_is_refused_in_every_spelling(self, net, site):
        inside = net.sandbox(*allow("api.test"), "--deny=GET api.test/admin/**")
        paths = ["/admin", "/ADMIN/a", "//admin/a", "/%61dmin/", "/admin;v=1/a", "/x/../admin"]
        for path in (*paths, "/admin%2Fa", "/%2561dmin"):
            assert site.refuses(inside, site.request(f"GET {path}")).status == 403, path
        client = site.dial(inside).send(site.request("HEAD /admin"))
        assert client.head().status == 403
        site.receives(inside, site.request("POST /admin"))
        site.receives(inside, site.request("GET /administrators"))

    def test_a_path_that_starts_with_two_slashes_is_refused(self, net, site):
        inside = net.sandbox(*allow("GET api.test/**"))
        site.refuses(inside, site.request("GET //other.test/a"))
        site.receives(inside, site.request("GET /other.test//a"))

    def test_allow_rules_add_up(self, net):
        site = net.site("http")
        inside = net.sandbox(*allow("GET api.test/docs/**", "api.test"))
        site.receives(inside, site.request("DELETE /admin"))

    def test_fields_cannot_change_the_method_host_or_path(self, net, site):
        inside = net.sandbox(*allow("POST,PUT api.test/docs/**"))
        for name in ("X-HTTP-Method-Override", "x-http-method", "X_Method_Override"):
            for method in ("DELETE", "delete", "PUT, DELETE"):
                site.refuses(inside, site.request("POST /docs", f"{name}: {method}"))
            assert site.receives(inside, site.request("POST /docs", f"{name}: PUT"))[name] == "PUT"
        names = ["Forwarded", "X-Forwarded-Host", "X-Host", "X-Original-URL", "x_rewrite_url"]
        request = site.request("POST /docs", "X-Kept: 1", *(f"{name}: /admin" for name in names))
        assert site.receives(inside, request).fields == [("Host", "api.test"), ("X-Kept", "1")]

    def test_a_request_that_could_be_read_in_two_ways_is_refused(self, net, site):
        inside = net.sandbox(*allow("POST api.test/docs"))
        for fields in [
            ("Content-Length: 5", "Transfer-Encoding: chunked"),
            ("Transfer-Encoding: chunked", "Content-Length: 5"),
            ("Content-Length: 5", "Content-Length: 6"),
            ("Content-Length: 5, 5",),
            ("Content-Length: +5",),
            ("Content-Length: 0x5",),
            ("Content-Length: 18446744073709551621",),
            ("Content-Length : 5",),
            ("Transfer-Encoding: xchunked",),
            ("Transfer-Encoding: chunked, identity",),
            ("Transfer-Encoding: gzip, chunked",),
            ("Transfer-Encoding:", " chunked"),
            ("X-Folded: a", "\tb"),
            ("X-A: a\nContent-Length: 5",),
            ("X-A: a\rContent-Length: 5",),
            ("X-A: a\0b",),
            ("X-Large: " + "a" * 70000,),
            ("X-Many: a",) * 8000,
        ]:
            request = site.request("POST /docs", *fields) + "0\r\n\r\n"
            assert site.refuses(inside, request).status == 400, fields[:2]
        for request in [
            site.request("POST /docs").replace("\r\n", "\n"),
            site.request("POST /docs?" + "a" * 70000),
            head("POST /docs HTTP/1.0", "Transfer-Encoding: chunked") + "0\r\n\r\n",
        ]:
            assert site.refuses(inside, request).status == 400, request[:80]
        large = site.request("POST /docs", "X-Large: " + "a" * 60000)
        assert len(site.receives(inside, large)["X-Large"]) == 60000

    def test_a_request_is_written_out_again_from_its_fields(self, net, site):
        inside = net.sandbox(*allow("POST api.test/docs"))
        fields = ("X-A:\t a b ", "transfer-encoding:  Chunked", "Content_Length: 1")
        body = "003;extension=1\r\nabc\r\n0\r\nX-Trailer: 1\r\n\r\n"
        site.dial(inside).send(site.request("POST /docs", *fields) + body)
        written = site.request("POST /docs", "X-A: a b", "Transfer-Encoding: chunked")
        site.accept().expect(written + "3\r\nabc\r\n0\r\n\r\n")

    def test_nothing_follows_a_bad_chunk(self, net, site):
        inside = net.sandbox(*allow("POST api.test/docs"))
        for bad in ("3\nabc\n0\n\n", "3\r\nabcde\r\n0\r\n\r\n", "-1\r\n", "1" + "0" * 16 + "\r\n"):
            request = site.request("POST /docs", "Transfer-Encoding: chunked")
            client, server, _ = site.begin(inside, request)
            client.send(bad + site.request("GET /admin"))
            heard = server.remains()
            assert "admin" not in heard and "0\r\n\r\n" not in heard

    def test_a_later_request_is_judged_too_also_after_a_failed_upgrade(self, net, site):
        inside = net.sandbox(*allow("GET api.test/"))
        for first in (site.request(), site.upgrade()):
            client, server, _ = site.begin(inside, first + site.request("GET /admin"))
            server.send(reply("first"))
            assert [client.message().status for _ in range(2)] == [200, 403]
            assert server.remains() == ""

    def test_only_http_passes(self, net, site):
        inside = net.sandbox(*allow("GET api.test/**"))
        for words in ("SSH-2.0-test\r\n", "\0\0\0\x08", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"):
            answer = site.dial(inside).send(words).remains()
            assert answer[:10] in ("", "HTTP/1.1 4") and not site.listener.was_called()
        upgrade = site.request("GET /", "Connection: Upgrade", "Upgrade: other")
        client, server, received = site.begin(inside, upgrade)
        assert received["Upgrade"] is None
        server.send(SWITCHING)
        assert client.message().status == 502
        assert f"api.test:{site.port}" in inside.finish().denied("network")


@user_only
class TestPassage:
    @pytest.fixture(params=KINDS)
    def kind(self, request):
        return KINDS[request.param]

    @pytest.fixture
    def site(self, net, kind):
        return net.site(kind[0])

    @pytest.fixture
    def inside(self, net, kind):
        return net.sandbox(kind[1], env={"TOKEN": "never-used-in-these-tests"})

    def test_bodies_stream_both_ways(self, site, inside):
        """Neither side goes on before the other has had its last piece."""
        lines = [f"data: event {number}\n\n" for number in range(3)]
        client, server, _ = site.begin(inside, site.request("PUT /", "Transfer-Encoding: chunked"))
        server.send(CHUNKED)
        client.head()
        for line in lines:
            for writer, reader in ((client, server), (server, client)):
                writer.send(chunk(line))
                assert reader.chunks(len(line)) == line
        for writer, reader in ((client, server), (server, client)):
            writer.send(chunk(""))
            assert reader.chunk() == ""

        length = f"Content-Length: {len(''.join(lines))}"
        client.send(site.request("PUT /", length))
        server.head()
        server.send(head("HTTP/1.1 200 OK", length, "Content-Type: text/event-stream"))
        client.head()
        for line in lines:
            client.send(line)
            server.expect(line).send(line)
            client.expect(line)

    def test_large_bodies_arrive_intact(self, site, inside):
        body = random.Random(2).randbytes(3_000_001).decode("latin-1")
        chunked = "".join(chunk(body[at : at + 70001]) for at in range(0, len(body), 70001))
        client, server, _ = site.begin(inside)
        server.send(reply())
        client.message()
        for field, sent in [
            (f"Content-Length: {len(body)}", body),
            ("Transfer-Encoding: chunked", chunked + chunk("")),
        ] * 2:
            for writer, first, reader in [
                (client, site.request("PUT /", field), server),
                (server, head("HTTP/1.1 200 OK", field), client),
            ]:
                written = meanwhile(writer.send, first + sent)
                is_intact = reader.message().body == body
                assert is_intact and written()

    def test_one_connection_carries_replies_of_every_shape(self, site, inside):
        length = "Content-Length: 5"
        shapes = [
            ("GET", reply("hello", "Set-Cookie: a=1", "Set-Cookie: b=2")),
            ("HEAD", head("HTTP/1.1 200 OK", length)),
            ("HEAD", CHUNKED),
            ("GET", head("HTTP/1.1 204 No Content")),
            ("GET", head("HTTP/1.1 304 Not Modified", length)),
            ("GET", CHUNKED + chunk("")),
            ("GET", head("HTTP/1.1 103 Early Hints", "Link: </a>").encode() + reply("late")),
            ("GET", reply("no", status="404 Not Found")),
        ]
        requests = [site.request(f"{method} /{n}") for n, (method, _) in enumerate(shapes)]
        client = site.dial(inside).send("".join(requests))
        server = site.accept()
        for is_pipelined in (True, False):
            for request, (_, answer) in zip(requests, shapes, strict=True):
                if not is_pipelined:
                    client.send(request)
                assert request.startswith(server.head().first)
                server.send(answer)
                client.expect(answer)
        assert inside.finish().network["connections"] == 1

    def test_100_continue_and_a_reply_that_comes_early(self, site, inside):
        request = site.request("PUT /", "Expect: 100-continue", "Content-Length: 4")
        client, server, received = site.begin(inside, request)
        assert received["Expect"] == "100-continue"
        server.send(head("HTTP/1.1 100 Continue"))
        assert client.head().status == 100
        client.send("body")
        server.expect("body").send(reply("stored"))
        assert client.message().body == "stored"

        client.send(request)
        server.head()
        server.send(reply("too large", "Connection: close", status="413 Too Large")).close()
        assert client.message().body == "too large" and client.rest() == ""

    def test_http_1_0_and_bodies_that_end_with_the_connection(self, site, inside):
        for version in ("1.0", "1.1"):
            request = head(f"GET / HTTP/{version}", "Host: api.test")
            client, server, received = site.begin(inside, request)
            assert received.first == f"GET / HTTP/{version}"
            server.send(head(f"HTTP/{version} 200 OK") + "first\n")
            assert client.head().status == 200
            client.expect("first\n")
            server.send("last").say_goodbye()
            assert client.rest() == "last"

    def test_a_reply_that_is_cut_short_does_not_look_complete(self, site, inside):
        for start in (
            head("HTTP/1.1 200 OK", "Content-Length: 9") + "abc\n",
            CHUNKED + "4\r\nabc\n",
        ):
            client, server, _ = site.begin(inside)
            server.send(start).say_goodbye()
            client.head()
            assert client.remains().removesuffix("\r\n") in ("abc\n", "4\r\nabc\n")
        for end in ["reset", "close"] if site.tls else ["reset"]:
            client, server, _ = site.begin(inside)
            server.send(head("HTTP/1.1 200 OK") + "abc\n")
            client.head()
            client.expect("abc\n")
            getattr(server, end)()
            assert client.is_cut_off(), f"after a {end}"

    def test_a_malformed_reply_becomes_a_502_only_where_it_is_inspected(self, kind, site, inside):
        for answer in [
            "SSH-2.0-test\r\n",
            reply("abc", "Content-Length: 4"),
            reply("", "X-Large: " + "a" * 70000),
        ]:
            client, server, _ = site.begin(inside)
            server.send(answer)
            if kind == KINDS["plain"]:
                client.expect(answer)
            else:
                assert "not valid HTTP" in client.message().json["reason"]

    def test_each_side_learns_that_the_other_has_left(self, site, inside):
        client, server, _ = site.begin(inside)
        server.send(CHUNKED)
        client.head()
        client.close()
        assert server.remains() == ""

        client, server, _ = site.begin(inside)
        server.send(reply("done")).say_goodbye()
        assert client.message().body == "done" and client.rest() == ""

    def test_a_websocket(self, site, inside):
        client, server, received = site.begin(inside, site.upgrade("Sec-WebSocket-Key: a2V5"))
        assert (received["Upgrade"], received["Sec-WebSocket-Key"]) == ("websocket", "a2V5")
        server.send(SWITCHING.encode() + frame(0x81, "welcome"))
        switched = client.head()
        assert (switched.status, switched["Connection"]) == (101, "Upgrade")
        assert client.frame() == (0x81, "welcome")
        for first_byte, payload in ((0x82, "\xff" * 40000), (0x81, ""), (0x89, "a"), (0x88, "")):
            masked = b"\x81\x82\0\0\0\0hi"
            client.send(masked)
            server.expect(masked).send(frame(first_byte, payload))
            assert client.frame() == (first_byte, payload)


@user_only
def test_an_uninspected_host_may_switch_to_any_protocol_and_keeps_its_fields(net):
    site = net.site("http")
    fields = ("Connection: Upgrade", "Upgrade: tcp", "X-Forwarded-Host: a", "Range: bytes=0-1")
    client, server, received = site.begin(
        net.sandbox("--allow=api.test"), site.request("POST /", *fields)
    )
    assert {f"{name}: {value}" for name, value in received.fields} == {"Host: api.test", *fields}
    server.send(SWITCHING.replace("websocket", "tcp"))
    assert client.head().status == 101
    assert_joined(client, server)


@user_only
def test_a_client_that_closes_its_half_still_gets_its_reply(net):
    site = net.site("http")
    client = site.dial(net.sandbox("--allow=GET api.test")).send(site.request()).end()
    server = site.accept()
    server.head()
    assert server.rest() == ""
    server.send(reply("answer")).close()
    assert client.message().body == "answer"
