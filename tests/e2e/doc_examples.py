"""The fenced examples of a page, and a reader who types them into one shell."""

import json
import re
import shlex
import subprocess
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from machine import PATIENCE

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
PAGES["python/README.md"] = ROOT / "python/README.md"
FIGURES = ("", "text")  # diagrams, and output with no command
SERVER_KEYS = re.compile(r"^(listen|tenants|defaults):", re.M)

# What stands in for the documents' hosts, in this order.
HOSTS = {
    r"\b(api|minio)\.example\.com": "api.test",
    r"\bsqs\.[\w-]+\.amazonaws\.com": "api.test",
    r"-- aws s3 ": "--aws api.test -- aws --endpoint-url https://api.test s3 ",
    r"\bother\.example\.com": "other.test",
    r"\bexample\.com": "web.test",
    r"\bexample\.org": "org.test",
    r"\.svc\.cluster\.local": ".test",
}
# In shown output, these stand for any text of the same form: ids, times and measurements.
VARYING = (
    r"\b(?=[a-z]*\d)[0-9a-z]{12}\b",
    r"\d{4}-\d\d-\d\dT[\d:.]+Z",
    r"(?:uid|duration_ms|changes)=\d+",
    r"\d+  # it used .*",
    r"\d+/\w{40}",
)

# The tests' servers have private addresses.
WRAPPER = """
case " $* " in
*" --allow "* | *" --secret "* | *" --package"* | *" --aws "* | *" --network "*)
    extra=--allow-private=127.0.0.0/8 ;;
esac
command=$1
shift
exec {binary} "$command" $extra "$@"
"""


@dataclass
class Example:
    """A command with the output that is shown for it, or a whole block of another language."""

    language: str
    text: str
    shown: list = field(default_factory=list)


def blocks_of(text):
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", text, re.M | re.S)
    assert len(re.findall("```|~~~", text)) == 2 * len(blocks), "a fence would be passed over"
    return blocks


def examples_of(name):
    found = []
    for language, block in blocks_of(PAGES[name].read_text()):
        lines = textwrap.dedent(block).replace("\\\n", "").splitlines()
        if language in FIGURES:
            assert not lines[0].startswith("$ "), f"{name}: mark {lines[0]} as console"
        elif language == "sh":
            found += [Example("console", line) for line in lines]
        elif language == "console":
            assert lines[0].startswith("$ "), f"{name}: {lines[0]} is no command"
            for line in filter(None, lines):
                if line.startswith("$ "):
                    found.append(Example(language, line[2:]))
                else:
                    found[-1].shown.append(line)
        else:
            found.append(Example(language, "\n".join(lines) + "\n"))
    return found


def pattern_of(shown):
    """Whole lines that follow each other. A line of dots is any lines, and dots within one any text."""
    pattern = ""
    for line in shown:
        if line == "...":
            pattern += r"(?:.*\n)*"
            continue
        for index, piece in enumerate(re.split(rf"(\.\.\.|{'|'.join(VARYING)})", line)):
            forms = (form for form in VARYING if re.fullmatch(form, piece))
            pattern += next(forms, ".*") if index % 2 else re.escape(piece)
        pattern += r"\n"
    return re.compile(f"^{pattern}", re.M)


class Reader:
    """Goes through a page's examples in order. Each must be run or taken before the test ends."""

    def __init__(self, caller, examples, patience=PATIENCE):
        self.caller = caller
        self.patience = patience
        self.left = examples
        self.spellings = {**HOSTS, "/home/me": str(caller.home)}
        self.bash = None
        caller.program("~/bin/holdfast", WRAPPER.format(binary=caller.binary))
        caller.put_on_path("~/bin")

    def spell(self, text):
        for pattern, here in self.spellings.items():
            text = re.sub(pattern, here, text)
        return text

    def files(self, contents):
        for name, content in contents.items():
            self.caller.write(name, content)

    def type(self, command):
        """Returns its exit code and what it printed. Variables and jobs last."""
        if not self.bash:
            self.bash = self.caller.spawn("bash", stderr=subprocess.STDOUT)
        self.bash.seen = b""
        self.bash.send(f"{{ {command}\n}} </dev/null; printf '\\nexit %d, and done' $?\n")
        printed = self.bash.expect(", and done", self.patience).seen.decode()
        printed, code = re.match(r"(.*)\nexit (\d+), and done", printed, re.S).groups()
        if command.startswith("holdfast serve"):
            self.bash.expect('"listening"')
        return int(code), printed.removesuffix("\n") + "\n"

    def do(self, command):
        code, printed = self.type(command)
        assert code == 0, f"{command}\n{printed}"
        return printed

    def check(self, example, printed):
        shown = [self.spell(line) for line in example.shown]
        assert pattern_of(shown).search(printed), f"{example.text}\n{printed}"

    def python(self, code):
        return self.do(f"python3 -c {shlex.quote(code)}")

    def run(self, example):
        text = self.spell(example.text)
        if example.language == "console" and example.shown:
            self.check(example, self.type(text)[1])
        elif example.language == "console":
            self.do(text)
        elif example.language == "python":
            self.python(text)
        elif example.language == "yaml" and SERVER_KEYS.search(text):
            self.serve(text)
        elif example.language == "yaml":
            self.do(f"holdfast policy show --policy {self.caller.write('~/example.yaml', text)}")
        else:
            raise AssertionError(f"its page's scene must take this example:\n{text}")

    def serve(self, configuration):
        path = self.caller.write("~/example.yaml", configuration)
        state = {"HOLDFAST_HOME": str(self.caller.path("~/server"))}
        argv = (self.caller.binary, "serve", "--config", path, "--listen=127.0.0.1:7460")
        self.caller.spawn(*argv, env=state, stderr=subprocess.STDOUT).expect('"listening"').end()

    def read_up_to(self, words):
        """Runs the examples before the one that has these words."""
        while words not in self.left[0].text:
            self.run(self.left.pop(0))

    def take(self, words):
        """The same, and hands that one over."""
        self.read_up_to(words)
        example = self.left.pop(0)
        example.text = self.spell(example.text)
        return example

    def take_json(self, words):
        return json.loads(self.take(words).text)

    def read_on(self):
        while self.left:
            self.run(self.left.pop(0))
