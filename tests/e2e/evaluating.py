"""Cells for `holdfast eval`, in a named sandbox that goes when the test ends."""

import os
import textwrap

from harness import Result

LANGUAGES = ("python", "javascript", "bash")


class Notebook:
    name = "notebook"

    def __init__(self, caller, language, *flags):
        self.caller = caller
        self.language = language
        made = caller.holdfast("create", self.name, "--owner", str(os.getpid()), *flags)
        assert made.code == 0, made
        caller.cleanup.callback(caller.holdfast, "rm", self.name)

    def run(self, code, *flags):
        where = ("--in", self.name, "--lang", self.language)
        feed = textwrap.dedent(code).removeprefix("\n")
        return Result.of(self.caller.holdfast("eval", "--json", *where, *flags, "-", feed=feed))

    def ok(self, code, *flags):
        result = self.run(code, *flags)
        assert (result.status, result.error, result.state_kept) == ("completed", None, True), result
        return result

    def value(self, code):
        return self.ok(code).value

    def error(self, code):
        result = self.run(code)
        assert (result.status, result.state_kept) == ("failed", True), result
        return result.error

    def interrupted(self, code):
        result = self.run(code, "--timeout", "300ms")
        assert (result.status, result.code, result.state_kept) == ("timeout", 124, True), result
        return result


def evaluate(caller, code, *flags):
    """The result of one cell in a fresh sandbox."""
    return Result.of(caller.holdfast("eval", "--json", *flags, "-", feed=textwrap.dedent(code)))
