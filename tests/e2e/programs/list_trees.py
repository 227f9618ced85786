"""Prints a list with {path: [mode, digest or link target]} for each folder that is named."""

import json
import os
import stat
import sys
import zlib


def entries(folder, prefix=""):
    for name in os.listdir(folder):
        path = f"{folder}/{name}"
        mode = os.lstat(path).st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else None
        if stat.S_ISREG(mode):
            with open(path, "rb") as file:
                content = zlib.crc32(file.read())
        yield prefix + name, [stat.filemode(mode), content]
        if stat.S_ISDIR(mode):
            yield from entries(path, f"{prefix}{name}/")


print(json.dumps([dict(entries(folder)) for folder in sys.argv[1:]]))
