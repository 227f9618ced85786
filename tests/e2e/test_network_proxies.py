"""A company's proxy, which the test plays, between the gateway and the servers."""

import base64

import pytest
from harness import needs_root, user_only
from inside import Inside
from network import SERVER, allow, client_hello
from wire import assert_joined, head, reply

pytestmark = needs_root

ADDRESS = "127.0.0.8"
URL = f"http://{ADDRESS}:3128"
WITH_LOGIN = "http://me:p%40ss:word@proxy.test:3128/"
LOGIN = "Basic " + base64.b64encode(b"me:p@ss:word").decode()
ESTABLISHED = head("HTTP/1.1 200 Connection established")
VALUE = "real-value-7c1d90"


@pytest.fixture
def proxy(net):
    net.names.records["proxy.test"] = [ADDRESS]
    return net.listen(3128, ADDRESS)


def tunnel(proxy, target, login=None, answer=ESTABLISHED):
    wire = proxy.accept()
    asked = wire.head()
    assert (asked.first, asked["Host"]) == (f"CONNECT {target} HTTP/1.1", target)
    assert asked["Proxy-Authorization"] == login
    return wire.send(answer)


def test_allowed_connections_go_through_it_and_refused_ones_never_reach_it(net, caller, proxy):
    net.names.records.update({"api.test": [], "other.test": []})
    variables = {"HTTPS_PROXY": WITH_LOGIN, "http_proxy": URL, "NO_PROXY": "web.test"}
    inside = Inside(caller, *allow("api.test", "api.test:22"), env=variables)
    assert [name for name in inside.environment if "proxy" in name.lower()] == []
    assert inside.is_refused("other.test", 443) and inside.is_refused("proxy.test", 3128)
    assert inside.attempt("connect", ADDRESS, 3128) == "ECONNREFUSED"
    assert not proxy.was_called()

    hello = client_hello("api.test")
    client = inside.connect("api.test", 443).send(hello)
    assert_joined(client, tunnel(proxy, "api.test:443", LOGIN).expect(hello))
    client = inside.connect("api.test", 22)
    server = tunnel(proxy, "api.test:22", LOGIN, ESTABLISHED + "SSH-2.0-test\r\n")
    assert_joined(client.expect("SSH-2.0-test\r\n"), server)
    assert "ss:word" not in repr(inside.finish()) + (caller.state / "audit.jsonl").read_text()


@user_only
class TestProxies:
    def test_an_inspected_host_is_verified_and_gets_its_secret(self, net, proxy, certificates):
        site = net.site("https")
        flags = ("--secret=TOKEN@api.test", "--allow=GET api.test")
        inside = net.sandbox(*flags, env={"HTTPS_PROXY": WITH_LOGIN, "TOKEN": VALUE})
        site.refuses(inside, site.request("PUT /"))
        assert not proxy.was_called()
        request = site.request("GET /", f"X-Token: {inside.environment['TOKEN']}")

        client = site.dial(inside).send(request)
        with pytest.raises(OSError, match="ALERT"):
            tunnel(proxy, "api.test:443", LOGIN).start_tls(certificates.server("untrusted"))
        assert client.message().status == 502

        client = site.dial(inside).send(request)
        server = tunnel(proxy, "api.test:443", LOGIN).start_tls(site.tls)
        received = server.head()
        assert (received["X-Token"], received["Proxy-Authorization"]) == (VALUE, None)
        server.send(reply(VALUE))
        assert client.message().body == inside.environment["TOKEN"]
        assert not site.listener.was_called()

    def test_its_refusal_or_absence_is_reported_and_not_got_around(self, net, proxy):
        site = net.site("http")
        inside = net.sandbox("--allow=api.test", env={"HTTPS_PROXY": URL})
        for answer, words in [
            (reply("log in", status="407 Proxy Authentication Required"), "proxy answered 407"),
            (reply(status="403 Forbidden"), "proxy answered 403"),
            ("rubbish\r\n", "no HTTP answer"),
        ]:
            client = site.dial(inside).send(site.request())
            tunnel(proxy, "api.test:80", answer=answer)
            failure = client.message()
            assert failure.status == 502 and words in failure.json["reason"]
        client = site.dial(inside).send(site.request())
        assert tunnel(proxy, "api.test:80").head().first == "GET / HTTP/1.1"

        proxy.socket.close()
        failure = site.dial(inside).send(site.request()).message()
        assert "the proxy: Connection refused" in failure.json["reason"]
        assert not site.listener.was_called()
        assert "could not reach api.test:80: the proxy answered 407" in inside.finish().said

    def test_port_80_goes_to_http_proxy_as_ordinary_requests(self, net, proxy):
        site, direct = net.site("http"), net.listen(443)
        inside = net.sandbox(
            "--secret=TOKEN@api.test", env={"HTTP_PROXY": WITH_LOGIN, "TOKEN": VALUE}
        )
        fields = ("Proxy-Authorization: Basic YTpi", f"X-Token: {inside.environment['TOKEN']}")
        client = site.dial(inside).send(site.request("GET /a?b", *fields))
        server = proxy.accept()
        received = server.head()
        assert received.first == "GET http://api.test/a?b HTTP/1.1"
        assert received["Proxy-Authorization"] == LOGIN and received["X-Token"] != VALUE
        server.send(reply("fetched"))
        assert client.message().body == "fetched"
        client.send(site.request("GET http://other.test/"))
        assert client.message().status == 403 and server.remains() == ""

        inside = net.sandbox("--allow=api.test", env={"HTTP_PROXY": URL})
        site.refuses(inside, site.request("CONNECT other.test:443"))
        assert inside.is_refused("api.test", 80) and not proxy.was_called()
        client = site.dial(inside).send(site.request())
        proxy.accept().send(reply(status="407 Proxy Authentication Required"))
        assert client.message().status == 502
        assert_joined(inside.connect("api.test", 443), direct.accept())

    def test_its_login_is_masked_if_it_comes_back(self, net, proxy):
        site = net.site("http")
        inside = net.sandbox("--allow=api.test", env={"HTTP_PROXY": WITH_LOGIN})
        site.refuses(inside, site.request("TRACE /"))
        assert not proxy.was_called()
        client = site.dial(inside).send(site.request())
        server = proxy.accept()
        server.send(reply(f"you sent {server.head()['Proxy-Authorization']}"))
        body = client.message().body
        assert body.startswith("you sent ") and LOGIN.split()[1][:10] not in body

    def test_no_proxy_and_loopback_go_direct(self, net, proxy):
        server, local = net.listen(7000), net.listen(7001, "127.0.0.1")
        variables = {"HTTPS_PROXY": URL, "NO_PROXY": "api.test, .web.test,other.test:1"}
        rules = allow("*.test:7000", "localhost:7001", f"{SERVER}:7000")
        inside = net.sandbox(*rules, env=variables)
        for host in ("api.test", "a.api.test", "a.web.test", SERVER):
            assert_joined(inside.connect(host, 7000), server.accept())
        assert_joined(inside.connect("localhost", 7001), local.accept())
        for host in ("notapi.test", "other.test"):
            assert_joined(inside.connect(host, 7000), tunnel(proxy, f"{host}:7000"))

    def test_the_lower_case_names_win(self, net, proxy):
        variables = {"https_proxy": URL, "HTTPS_PROXY": "socks5://a.test", "no_proxy": "a.test"}
        inside = net.sandbox("--allow=api.test", env={**variables, "NO_PROXY": "*"})
        assert_joined(inside.connect("api.test", 443), tunnel(proxy, "api.test:443"))

    def test_a_name_that_is_private_on_the_host_is_still_refused(self, net, caller, proxy):
        inside = Inside(caller, "--allow=api.test", env={"HTTPS_PROXY": URL})
        assert inside.is_refused("api.test", 443) and not proxy.was_called()
        inside = net.sandbox("--allow=api.test", env={"HTTPS_PROXY": URL})
        assert_joined(inside.connect("api.test", 443), tunnel(proxy, "api.test:443"))

    def test_a_bad_url_stops_only_a_run_that_has_a_network(self, caller):
        for url in ("socks5://me:hush@proxy.test", "https://proxy.test", "http://me:hush@a.test:x"):
            said = caller.refusal("--allow=api.test", env={"HTTPS_PROXY": url})
            assert "HTTPS_PROXY" in said and "http://" in said and "hush" not in said
            caller.ok("true", env={"HTTPS_PROXY": url})
        caller.ok("true", "--allow=api.test", env={"HTTPS_PROXY": ""})
