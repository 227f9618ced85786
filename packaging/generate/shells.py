"""Each shell's form of the table of commands. What reads it is in packaging/completions."""

from collections.abc import Iterator
from shlex import quote

from description import Command, Description, Option

ZSH_ACTIONS = {
    "folder": "_path_files -/",
    "path": "_files",
    "text": " ",
    "variable": '_parameters -g "*export*"',
}
FISH_VALUES = {
    "folder": "-x -a '(__fish_complete_directories)'",
    "none": "",
    "path": "-r -F",
    "text": "-x",
    "variable": "-x -a '(set --names --export)'",
}


def bash(description: Description) -> Iterator[str]:
    for command in description.commands:
        words = " ".join(below.word for below in description.below(command))
        yield f"{quote(command.name)})"
        yield f"    operands={command.operands} subcommands={quote(words)} options=("
        for option in command.distinct_options:
            value = quote(" ".join([option.kind, *option.choices]))
            yield from (f"        [{name}]={value}" for name in option.names)
        yield "    ) ;;"


def zsh_escaped(text: str, special: str) -> str:
    return "".join("\\" + letter if letter in special else letter for letter in text)


def zsh_option(option: Option, name: str) -> str:
    brief = zsh_escaped(option.brief, "\\[]")
    if not option.placeholder:
        return f"{name}[{brief}]"
    action = f"({' '.join(option.choices)})" if option.choices else ZSH_ACTIONS[option.kind]
    return f"*{name}=[{brief}]:{zsh_escaped(option.placeholder, ':')}:{action}"


def zsh(description: Description) -> Iterator[str]:
    for command in description.commands:
        yield f"{quote(command.name)})"
        yield f"    operands={command.operands} subcommands=("
        yield from ("        " + quote(f"{c.word}:{c.job}") for c in description.below(command))
        yield "    ) flags=("
        for option in command.distinct_options:
            yield from ("        " + quote(zsh_option(option, name)) for name in option.names)
        yield "    ) ;;"


def fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def fish_option(option: Option) -> str:
    letter = f"-s {option.letter[1]}" if option.letter else ""
    value = f"-x -a '{' '.join(option.choices)}'" if option.choices else FISH_VALUES[option.kind]
    parts = [f"-l {option.flag}", letter, value, f"-d {fish_quote(option.brief)}"]
    return " ".join(filter(None, parts))


def fish_command(description: Description, command: Command) -> Iterator[str]:
    valued = [f"--{option.flag}" for option in command.distinct_options if option.placeholder]
    yield f"__holdfast_define '{command.name}' {' '.join([command.operands, *valued])}"
    start = f"complete -c holdfast -n \"__holdfast_takes_options '{command.name}'\""
    yield from (f"{start} {fish_option(option)}" for option in command.distinct_options)
    for below in description.below(command):
        yield f"{start} -a {below.word} -d {fish_quote(below.job or '')}"


def fish(description: Description) -> Iterator[str]:
    for command in description.commands:
        yield from fish_command(description, command)
