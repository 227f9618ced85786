"""attempts.py LINE...: runs each line of Python, and prints "ok" or the name of its errno."""

import ctypes
import errno
import os
import sys

libc = ctypes.CDLL(None, use_errno=True)


def c(name, *arguments):
    if getattr(libc, name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)


def reading(path):
    return os.open(path, os.O_RDONLY)


names = {"c": c, "ctypes": ctypes, "os": os, "reading": reading}
for line in sys.argv[1:]:
    for module in ("fcntl", "resource", "socket"):
        if f"{module}." in line:
            names[module] = __import__(module)
    try:
        exec(line, names)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
