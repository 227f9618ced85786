"""
Prints a template, with each line that holds a marker such as @BASH@ replaced by that table.

    fill.py DESCRIPTION.json TEMPLATE
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import description
import manuals
import shells

TABLES: dict[str, Callable[[description.Description], Iterator[str]]] = {
    "BASH": shells.bash,
    "COMMANDS": manuals.commands,
    "FISH": shells.fish,
    "KEYS": manuals.keys,
    "ZSH": shells.zsh,
}


def main(described: str, template: str) -> None:
    tables = description.load(Path(described))
    for line in Path(template).read_text(encoding="utf-8").splitlines():
        if marker := re.fullmatch(r"( *)[#;] @(\w+)@", line):
            print(*(marker[1] + row for row in TABLES[marker[2]](tables)), sep="\n")
        else:
            print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
