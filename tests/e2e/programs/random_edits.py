"""
prepare SEED COPY   fills the current folder, copies it, and edits the copy
edit SEED           makes the same edits in the current folder
edit-singly SEED    edits the current folder, and makes no hard link

The owner keeps full access to everything, so root and other users get the same outcome.
"""

import contextlib
import os
import random
import shutil
import sys

# Few names, so that one kind of entry often replaces another. Some sort between "a" and "a/".
NAMES = ["a", "b", "c", "a.txt", "a b", "é%", 'q"\\', "t\tn\n", "\udcff"]
LINES = [b"\n", b"}\n", b"-- a/a\n", b"@@ -1 +1 @@\n", b"dos\r\n", b"# note\n", b"caf\xe9\n"]


def entries(folder="."):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        yield path
        if is_folder(path):
            yield from entries(path)


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def existing(test):
    found = [path for path in entries() if test(path)]
    if not found:
        raise FileNotFoundError
    return random.choice(found)


def place():
    folders = [path for path in entries() if is_folder(path) and path.count("/") < 4]
    return f"{random.choice(['.', *folders])}/{random.choice(NAMES)}"


def clear(path):
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    return path


def line():
    return random.choice([*LINES, *(b"line %d\n" % n for n in range(20))])


def content():
    text = b"".join(line() for _ in range(random.randrange(60)))
    binary = b"\0" + random.randbytes(random.randrange(3000))
    return random.choice([text, text, text, text + b"no end", text + b"\x1b[2J\n", binary, b""])


def write():
    with open(clear(place()), "wb") as file:
        file.write(content())


def edit_lines():
    with open(existing(is_file), "r+b") as file:
        lines = file.readlines()
        for _ in range(random.randrange(1, 5)):
            at = random.randrange(len(lines) + 1)
            lines[at : at + random.randrange(3)] = [line() for _ in range(random.randrange(3))]
        file.seek(0)
        file.writelines(lines)
        file.truncate()


def resize():
    os.truncate(existing(is_file), random.choice([0, 7, 20000]))


def make_folder():
    os.mkdir(clear(place()))


def make_link():
    os.symlink(random.choice([*NAMES, "..", "/absent"]), clear(place()))


def make_twin():
    os.link(existing(is_file), place())


def change_mode():
    path = existing(lambda path: not os.path.islink(path))
    os.chmod(path, random.choice([0o700, 0o755, 0o775, *([0o600, 0o644] * is_file(path))]))


def remove():
    clear(existing(os.path.lexists))


def move():
    os.rename(existing(os.path.lexists), place())


def perform(seed, count, steps):
    random.seed(seed)
    for _ in range(count):
        with contextlib.suppress(OSError):
            random.choice(steps)()


def main(action, seed, copy=None):
    if action == "prepare":
        perform(f"tree {seed}", 50, [write] * 5 + [make_folder] * 3 + [make_link, change_mode])
        shutil.copytree(".", copy, symlinks=True)
        os.chdir(copy)
    steps = [write, edit_lines, resize, make_folder, make_link, make_twin, change_mode, remove]
    if action == "edit-singly":
        steps.remove(make_twin)
    perform(f"edits {seed}", 30, [*steps, write, edit_lines, edit_lines, move, move])


main(*sys.argv[1:])
