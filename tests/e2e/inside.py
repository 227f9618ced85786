"""A running sandbox whose connections the test holds, so that it can play both ends in step."""

import contextlib
import errno
import functools
import itertools
import json
import select
import socket
import ssl
import textwrap
from pathlib import Path

from harness import GATEWAY, Outcome, Result
from machine import PATIENCE
from wire import Listener, Wire

AGENT = (Path(__file__).parent / "programs/agent.py").read_text()
ADDED_CERTIFICATES = "/run/holdfast/added-certificates.pem"
NUMBERS = itertools.count()


def gateways(job):
    found = []
    for process in job.descendants():
        with contextlib.suppress(OSError):
            if process.read("cmdline").endswith(f"/{GATEWAY}\0"):
                found.append(process)
    return found


class Inside:
    """`launcher` is a command that holdfast's own is appended to."""

    def __init__(self, caller, *flags, launcher=(), **options):
        path = caller.folder / f"agent{next(NUMBERS)}"
        command = (caller.binary, "run", "--json", f"--read={path}", *flags)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
            door.bind(str(path))
            door.listen()
            caller.own(path).chmod(0o777)
            self.job = caller.spawn(
                *launcher, *command, "--", "python3", "-Sc", AGENT, path, **options
            )
            ready = select.select([door, self.job.process.stdout], [], [], PATIENCE)[0]
            assert door in ready, f"it did not start: {self.job.finish()}"
            self.channel = door.accept()[0]
        self.sockets = contextlib.ExitStack()
        self.sockets.enter_context(self.channel).settimeout(PATIENCE)
        caller.cleanup.callback(self.sockets.close)
        # Also where a test has no use for the result, a crash of the gateway must fail it.
        caller.cleanup.callback(lambda: self.job.process.poll() is None and self.finish())

    def ask(self, *order):
        self.channel.send(json.dumps(order).encode())
        data, fds, _, _ = socket.recv_fds(self.channel, 1 << 17, 1, socket.MSG_CMSG_CLOEXEC)
        assert data, f"the sandbox has ended: {self.job.finish()}"
        answer = json.loads(data)
        if "errno" in answer:
            raise OSError(answer["errno"], answer["text"])
        return self.sockets.enter_context(socket.socket(fileno=fds[0])) if fds else answer["value"]

    def finish(self, gateway_lost=False):
        self.sockets.close()
        result = Result.of(self.job.finish())
        assert result.status == "completed", result
        assert result.network["gateway_lost"] == gateway_lost, result.said
        return result

    @functools.cached_property
    def environment(self):
        return self.ask("environment")

    @functools.cached_property
    def trust(self):
        """A TLS client that trusts what holdfast added."""
        context = ssl.create_default_context(cadata=self.read(ADDED_CERTIFICATES))
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        return context

    @property
    def gateway(self):
        (process,) = gateways(self.job)
        return process

    def read(self, path):
        return self.ask("read", str(path))

    def shell(self, script):
        return Outcome(*self.ask("shell", textwrap.dedent(script)))

    def prints(self, script):
        outcome = self.shell(f"set -e\n{textwrap.dedent(script)}")
        assert outcome.code == 0, outcome
        return outcome.out

    def resolve(self, name):
        """A name's addresses, or [] if it has none."""
        try:
            return self.ask("resolve", name)
        except OSError as error:
            assert error.errno in (socket.EAI_NONAME, socket.EAI_NODATA), error
            return []

    def connect(self, host, port):
        return Wire(self.ask("connect", host, port), self.sockets)

    def listen(self, port, address="127.0.0.1"):
        return Listener(self.ask("listen", address, port), self.sockets)

    def datagram_socket(self, address):
        handle = self.ask("datagram_socket", address)
        handle.settimeout(PATIENCE)
        return handle

    def attempt(self, *order):
        """Returns "ok" or the name of an errno."""
        try:
            self.ask(*order).close()
        except OSError as error:
            return errno.errorcode[error.errno]
        return "ok"

    def is_refused(self, host, port):
        """Is a connection that speaks no known protocol reset, with nothing said?"""
        try:
            wire = self.connect(host, port).send(b"\0")
        except ConnectionResetError:
            return True
        return wire.is_reset() and not wire.unread

    def settle(self):
        """Waits until the gateway, which has one thread, has read what was sent to it so far."""
        assert self.resolve("settle.invalid.") == []

    def send_in_pieces(self, wire, pieces):
        for piece in pieces:
            wire.send(piece)
            self.settle()
