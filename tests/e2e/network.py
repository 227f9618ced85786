"""
The world outside a sandbox: names under .test, and servers for them. All of it is on the loopback
of the test process's own network namespace.
"""

import json
import shlex
import socket
import ssl

import name_server
import pytest
from inside import Inside
from wire import Listener, Wire, head, reply

# Where every name leads unless a test says otherwise. As loopback, it is a private address.
SERVER = "127.0.0.2"
PRIVATE = "--allow-private=127.0.0.0/8"
# In the range that holdfast makes up for a sandbox. Nothing has it.
MADE_UP_IPV6 = "fd68:6f6c:6466::2"
SEARCH_DOMAIN = "corp.test"
LISTED = "127.0.0.7"


def allow(*rules):
    return [f"--allow={rule}" for rule in rules]


def fix_for(result, target):
    return shlex.split(result.denied("network")[target]["fix"])


def recorded(caller, event):
    lines = (caller.state / "audit.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def client_hello(name):
    """The first record that a TLS client sends."""
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


class Network:
    """The caller trusts the tests' CA through SSL_CERT_FILE."""

    def __init__(self, caller, certificates):
        self.caller = caller
        self.certificates = certificates
        self.cleanup = caller.cleanup
        self.names = name_server.NameServer(SERVER)
        self.cleanup.callback(self.names.close)
        files = {
            "hosts": f"127.0.0.1 localhost\n::1 localhost\n{LISTED} listed.test\n",
            "resolv.conf": f"nameserver {name_server.ADDRESS}\nsearch {SEARCH_DOMAIN}\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        }
        caller.add_to_system("/etc", {name: (text, 0o644) for name, text in files.items()})
        caller.env["SSL_CERT_FILE"] = str(certificates.authority)

    def listen(self, port=0, address=SERVER):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listening = socket.create_server((address, port), family=family, backlog=2048)
        return Listener(listening, self.cleanup)

    def connect(self, address, port):
        return Wire(socket.create_connection((address, port)), self.cleanup)

    def site(self, scheme, name="api.test", port=None, address=SERVER):
        return Site(self, scheme, name, port or (443 if scheme == "https" else 80), address)

    def sandbox(self, *flags, **options):
        """One whose allowed names may lead to the tests' servers."""
        return Inside(self.caller, PRIVATE, *flags, **options)


class Site:
    """A web server that the test itself plays. With HTTPS, its host must be an inspected one."""

    def __init__(self, network, scheme, name, port, address):
        self.name = name
        self.port = port
        self.host = name if port in (80, 443) else f"{name}:{port}"
        self.listener = network.listen(port, address)
        self.tls = network.certificates.server() if scheme == "https" else None

    def request(self, line="GET /", *fields):
        return head(f"{line} HTTP/1.1", f"Host: {self.host}", *fields)

    def upgrade(self, *fields):
        """A request for a WebSocket."""
        return self.request("GET /", "Connection: Upgrade", "Upgrade: websocket", *fields)

    def dial(self, inside):
        client = inside.connect(self.name, self.port)
        return client.start_tls(inside.trust, self.name) if self.tls else client

    def accept(self):
        server = self.listener.accept()
        return server.start_tls(self.tls) if self.tls else server

    def begin(self, inside, request=None):
        """Returns the client's end, the server's, and the head that the server got."""
        client = self.dial(inside).send(request or self.request())
        server = self.accept()
        return client, server, server.head()

    def receives(self, inside, request=None):
        """What the server gets of a request that must pass."""
        client = self.dial(inside).send(request or self.request())
        server = self.accept()
        received = server.message()
        server.send(reply(status="202 Accepted"))
        assert client.head().status == 202
        client.close()
        server.close()
        return received

    def returns(self, inside, answer, request=None):
        """What the client gets of the server's answer."""
        client, server, _ = self.begin(inside, request)
        server.send(answer)
        return client.message()

    def refuses(self, inside, request=None):
        """The gateway's own answer to a request, of which the server must hear nothing."""
        client = self.dial(inside).send(request or self.request())
        answer = client.message()
        assert client.rest() == "" and self.listener.heard() == ""
        assert answer.json["error"] == "refused by holdfast"
        client.close()
        return answer
