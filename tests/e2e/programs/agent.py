"""
Runs in a sandbox and does what a test asks over the Unix socket that its argument names. A socket
that it opens is handed to the test, and still belongs to the sandbox's network.
"""

import errno
import json
import os
import socket
import sys


def connect(host, port):
    return socket.create_connection((host.encode(), port))


def listen(address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=512)


def datagram_socket(address):
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)


def resolve(name):
    return sorted({found[4][0] for found in socket.getaddrinfo(name.encode(), None)})


def environment():
    return dict(os.environ)


def read(path):
    with open(path) as file:
        return file.read()


def shell(script):
    import subprocess

    done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, *(data.decode(errors="replace") for data in (done.stdout, done.stderr))


channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
channel.connect(sys.argv[1])
while order := channel.recv(1 << 17):
    name, *arguments = json.loads(order)
    try:
        value = globals()[name](*arguments)
    except OSError as error:
        channel.send(json.dumps({"errno": error.errno or errno.EIO, "text": str(error)}).encode())
        continue
    if isinstance(value, socket.socket):
        with value:
            socket.send_fds(channel, [b"{}"], [value.fileno()])
    else:
        channel.send(json.dumps({"value": value}).encode())
