"""
Usage: shuffle_tree.py grow|shuffle SEED

Makes random changes below the current folder, and prints each with its outcome. The same seed on
the same tree makes the same changes. Links point only downwards, so nothing else is touched.
"""

import errno
import os
import random
import shutil
import sys

NAMES = ["a", "b", "c", "d e", "%2F", "é"]
STEPS = 60

chance = random.Random(" ".join(sys.argv[1:]))


def entries():
    walk = os.walk(".")
    return sorted(f"{top}/{name}" for top, folders, files in walk for name in folders + files)


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def existing():
    return chance.choice(entries() or ["absent"])


def anywhere():
    return chance.choice([".", *filter(is_folder, entries())]) + "/" + chance.choice(NAMES)


def write(path, offset, size):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.seek(offset)
        file.write(chance.randbytes(size))


def remove(path):
    (shutil.rmtree if is_folder(path) else os.unlink)(path)


def remake(path):
    remove(path)
    os.mkdir(path)


def sizes():
    return chance.choice([0, 0, 3, 20_000]), chance.choice([0, 5, 5, 9000])


GROWING = [
    lambda: (write, anywhere(), *sizes()),
    lambda: (write, anywhere(), *sizes()),
    lambda: (os.mkdir, anywhere()),
    lambda: (os.mkdir, anywhere()),
    lambda: (os.symlink, chance.choice(NAMES), anywhere()),
]
CHANGING = [
    lambda: (write, existing(), *sizes()),
    lambda: (os.truncate, existing(), chance.choice([0, 2, 30_000])),
    lambda: (os.chmod, existing(), chance.choice([0o700, 0o750, 0o755])),
    lambda: (os.rename, existing(), anywhere()),
    lambda: (os.rename, existing(), anywhere()),
    lambda: (os.rename, existing(), existing()),
    lambda: (os.link, existing(), anywhere()),
    lambda: (os.rmdir, existing()),
    lambda: (remove, existing()),
    lambda: (remake, existing()),
]

for _ in range(STEPS):
    action, *arguments = chance.choice(GROWING if sys.argv[1] == "grow" else GROWING + CHANGING)()
    try:
        action(*arguments)
        print(action.__name__, arguments)
    except OSError as error:
        print(action.__name__, arguments, errno.errorcode[error.errno])
