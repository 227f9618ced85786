"""Folders as values, and a reader of the change sets that holdfast keeps."""

import json
import os
import stat
from pathlib import Path
from urllib.parse import unquote_to_bytes


def snapshot(top):
    """{path: (mode, content or link target)} for everything below `top`."""
    entries = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                content = path.read_bytes()
            entries[str(path.relative_to(top))] = (mode, content)
    return entries


def unescape(text):
    return os.fsdecode(unquote_to_bytes(text))


def kept_sets(state):
    return sorted(state.glob("changes/*/*"))


class KeptSet:
    def __init__(self, state, result):
        (self.folder,) = state.glob(f"changes/*/{result.id}")
        lines = (self.folder / "manifest.jsonl").read_bytes().splitlines()
        self.header, *records = map(json.loads, lines)
        assert self.header["lines"] == len(records)
        self.records = {unescape(record["path"]): record for record in records}
        self.data = (self.folder / "data").read_bytes()

    def content(self, path):
        record = self.records[path]
        if stat.S_ISLNK(record["new_mode"]):
            return unescape(record["target"])
        if not stat.S_ISREG(record["new_mode"]):
            return None
        content = bytearray(record["size"])
        for start, length, offset in record["extents"]:
            content[start : start + length] = self.data[offset : offset + length]
        return bytes(content)

    def replay(self, before):
        """The snapshot that results when the set is applied to the snapshot `before`."""
        after = dict(before)
        for path, record in self.records.items():
            assert record["old_mode"] == before.get(path, (0, None))[0], path
            if record["new_mode"]:
                after[path] = (record["new_mode"], self.content(path))
            else:
                del after[path]
        return after
