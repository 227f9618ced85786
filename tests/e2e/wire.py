"""One end of a TCP connection, read and written exactly as a test says."""

import contextlib
import json
import select
import socket
import ssl
import struct
import threading
from concurrent.futures import Future
from dataclasses import dataclass

from machine import PATIENCE


def as_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def meanwhile(function, *arguments):
    """Calls a function in another thread. Returns a function that waits for its value."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return lambda: future.result(PATIENCE)


def head(first, *fields):
    return "".join(f"{line}\r\n" for line in (first, *fields, ""))


def reply(body="", *fields, status="200 OK"):
    first = head(f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *fields)
    return as_bytes(first) + as_bytes(body)


CHUNKED = head("HTTP/1.1 200 OK", "Transfer-Encoding: chunked")
SWITCHING = head("HTTP/1.1 101 Switching Protocols", "Connection: Upgrade", "Upgrade: websocket")


def chunk(text):
    return f"{len(text):x}\r\n{text}\r\n"


def frame(first_byte, payload):
    """A WebSocket frame as a server sends it."""
    size = len(payload)
    length = bytes([size]) if size < 126 else struct.pack("!BH", 126, size)
    return bytes([first_byte]) + length + as_bytes(payload)


@dataclass
class Message:
    """An HTTP request or reply. Bytes are kept as Latin-1 text."""

    first: str
    fields: list
    body: str = ""

    def __getitem__(self, name):
        values = [value for key, value in self.fields if key.lower() == name.lower()]
        assert len(values) <= 1, f"{name} is repeated: {self}"
        return values[0] if values else None

    @property
    def status(self):
        return int(self.first.split()[1])

    @property
    def json(self):
        assert self["Content-Type"] == "application/json", self
        return json.loads(self.body)


class Wire:
    def __init__(self, connection, cleanup):
        connection.settimeout(PATIENCE)
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.unread = bytearray()
        cleanup.callback(self.close)

    def start_tls(self, context, name=None):
        """As a client if there is a name to ask for, or else as a server."""
        assert not self.unread
        self.socket = context.wrap_socket(self.socket, server_side=not name, server_hostname=name)
        return self

    def send(self, data):
        self.socket.sendall(as_bytes(data))
        return self

    def end(self):
        self.socket.shutdown(socket.SHUT_WR)
        return self

    def close(self):
        self.socket.close()

    def say_goodbye(self):
        """Closes, and with TLS first says that nothing is missing."""
        if isinstance(self.socket, ssl.SSLSocket):
            self.socket.setblocking(False)
            with contextlib.suppress(OSError):
                self.socket.unwrap()
        self.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def fill(self):
        more = self.socket.recv(1 << 16)
        self.unread += more
        return more

    def read(self, size):
        while len(self.unread) < size:
            assert self.fill(), f"it ended after {self.unread[-300:]!r}"
        taken = self.unread[:size].decode("latin-1")
        del self.unread[:size]
        return taken

    def expect(self, data):
        assert as_bytes(self.read(len(data))) == as_bytes(data)
        return self

    def line(self):
        while b"\r\n" not in self.unread:
            assert self.fill(), f"it ended after {self.unread[-300:]!r}"
        return self.read(self.unread.index(b"\r\n") + 2)[:-2]

    def rest(self):
        """Everything up to an orderly end."""
        while self.fill():
            pass
        return self.read(len(self.unread))

    def remains(self):
        """Everything up to an end of any kind."""
        with contextlib.suppress(ConnectionResetError, ssl.SSLError):
            return self.rest()
        return self.read(len(self.unread))

    def is_reset(self):
        """Reads to the end. What came before a reset can still be read."""
        try:
            while self.fill():
                pass
        except ConnectionResetError:
            return True
        return False

    def is_cut_off(self):
        """Like `is_reset`, but TLS that ends without a goodbye counts too."""
        if isinstance(self.socket, ssl.SSLSocket):
            self.socket.suppress_ragged_eofs = False
        try:
            return self.is_reset()
        except ssl.SSLError:
            return True

    def head(self):
        first = self.line()
        fields = [line.partition(":") for line in iter(self.line, "")]
        return Message(first, [(name, value.strip()) for name, _, value in fields])

    def chunk(self):
        data = self.read(int(self.line(), 16))
        self.expect("\r\n")
        return data

    def chunks(self, size):
        """This many bytes of a chunked body, however they are divided."""
        data = ""
        while len(data) < size:
            data += self.chunk()
        return data

    def message(self):
        message = self.head()
        if message["Transfer-Encoding"]:
            message.body = "".join(iter(self.chunk, ""))
        else:
            message.body = self.read(int(message["Content-Length"] or 0))
        return message

    def frame(self):
        """The first byte and the payload of a WebSocket frame from a server."""
        first_byte, length = as_bytes(self.read(2))
        if length >= 126:
            length = int.from_bytes(as_bytes(self.read(2 if length == 126 else 8)), "big")
        return first_byte, self.read(length)


class Listener:
    def __init__(self, listening, cleanup):
        listening.settimeout(PATIENCE)
        self.socket = cleanup.enter_context(listening)
        self.port = listening.getsockname()[1]
        self.cleanup = cleanup

    def accept(self):
        return Wire(self.socket.accept()[0], self.cleanup)

    def was_called(self):
        return bool(select.select([self.socket], [], [], 0)[0])

    def heard(self):
        """What the callers that are waiting have sent. All of them must have hung up."""
        said = ""
        while self.was_called():
            said += self.accept().remains()
        return said


def assert_joined(one, other):
    one.send(b"\0ping")
    other.expect(b"\0ping").send(b"\0pong")
    one.expect(b"\0pong")
