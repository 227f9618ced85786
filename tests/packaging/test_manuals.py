"""The manuals, as man shows them."""

import json
import os
import re
import textwrap

import pytest
from imitation import BUILD, output_of

HOLDFAST = BUILD / "holdfast"


def shown(page, width=80):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": str(width)}
    return output_of("man", "--warnings", "--local-file", BUILD / "man" / page, env=environment)


def each_help(*words):
    text = output_of(HOLDFAST, *words, "--help")
    yield text
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for line in listed.splitlines():
        yield from each_help(*words, line.split()[0])


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", ["holdfast.1", "holdfast-policy.5"])
def test_it_is_laid_out_without_complaint(page):
    text = shown(page)
    assert text.startswith(page.rpartition(".")[0]) and "troff:" not in text
    assert not re.search(r"@[A-Z]+@|[`\\]", text)


def test_every_command_and_option_of_the_help_is_there():
    manual = squeezed(shown("holdfast.1", width=2000))
    helps = [text for text in each_help() if "\nCommands:\n" not in text]
    assert len(helps) >= 9
    for text in helps:
        assert text.splitlines()[0].removeprefix("Usage: ") in manual
        options = text.partition("\nOptions:\n")[2].partition("\n\n")[0]
        for entry in re.split(r"\n(?=  --)", options):
            assert "--help" in entry or squeezed(entry) in manual


def test_every_key_of_a_policy_is_there():
    manual = shown("holdfast-policy.5", width=2000)
    for name, value in json.loads(output_of(HOLDFAST, "policy", "show", "--json")).items():
        for key in [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]:
            assert re.search(rf"^ +{key}\b", manual, re.MULTILINE), key


def test_the_example_is_a_policy(tmp_path):
    example = shown("holdfast-policy.5").partition("\nEXAMPLE\n")[2].partition("\nSEE ALSO")[0]
    (tmp_path / "policy").write_text(textwrap.dedent(example))
    assert "debug" in output_of(HOLDFAST, "policy", "show", "--policy", tmp_path / "policy")
