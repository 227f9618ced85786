"""The manuals' lists of commands and of policy keys, in scdoc's markup."""

import re
from collections.abc import Iterator

from description import Command, Description, Option


def escaped(text: str) -> str:
    """One line of running text, in which `code` becomes bold."""
    plain = re.sub(r"([\\*_])", r"\\\1", " ".join(text.split()))
    return re.sub(r"`([^`]*)`", r"*\1*", plain)


def label(option: Option) -> str:
    names = ", ".join(f"*{name}*" for name in option.names)
    return f"{names} _{escaped(option.placeholder)}_" if option.placeholder else names


def option_entries(command: Command, explained: dict[str, list[Option]]) -> Iterator[str]:
    """A list that an earlier command has in full is not spelt out again."""
    options = [option for option in command.options if option.flag != "help"]
    for name, earlier in explained.items():
        if len(options) > 1 and all(option in earlier for option in options):
            absent = ", ".join(f"*--{o.flag}*" for o in earlier if o not in options)
            yield f"It takes the options of *{name}*{absent and ', except '}{absent}.\n"
            return
    explained[command.name] = options
    yield from (f"{label(option)}\n\t{escaped(option.text)}.\n" for option in options)


def commands(description: Description) -> Iterator[str]:
    explained: dict[str, list[Option]] = {}
    for command in description.commands:
        if command.operands == "subcommand":
            continue
        yield f"## {command.usage}\n"
        yield f"{escaped(command.summary)}\n"
        yield from option_entries(command, explained)
        if command.notes:
            yield f"{escaped(command.notes)}\n"
        yield from ["```", *(f"$ {example}" for example in command.examples), "```\n"]


def keys(description: Description) -> Iterator[str]:
    for key in description.keys:
        flags = "".join(f", or {label(option)}" for option in key.options)
        text = key.options[0].text.removesuffix(" (repeatable)") if key.options else key.text
        yield f"*{escaped(key.name)}*{' (a list)' if key.is_list else ''}{flags}"
        yield f"\t{escaped(text)}.\n"
