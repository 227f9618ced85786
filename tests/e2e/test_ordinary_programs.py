"""Real programs at their everyday work. The cases are in programs/ordinary.toml."""

import shlex
import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads((Path(__file__).parent / "programs/ordinary.toml").read_text())


# Under `write` other system calls are mended than under `review`.
@pytest.mark.parametrize("mode", ["review", "write"])
@pytest.mark.parametrize("name", CASES)
def test_program(caller, name, mode):
    case = CASES[name]
    caller.write("~/.gitconfig", "[user]\nname = Me\nemail = me@example.test\n")
    if "setup" in case:
        caller.on_host(case["setup"])
    script = case.get("script") or f"python3 -c {shlex.quote(case['python'])}"
    output = caller.prints(script, "--workdir", mode, "--timeout=50", *case.get("flags", []))
    assert output == case.get("output", output)
