"""Terminals for a caller to sit at: a bare pty, and tmux where a screen has to be drawn."""

import fcntl
import os
import re
import shlex
import struct
import termios
import time

from harness import read_some
from machine import PATIENCE, wait_until

PROMPT = "host> "
SHELL = ("bash", "--norc", "--noprofile", "--noediting", "-i")


class Terminal:
    """Runs a program on the host, with a new pty as its controlling terminal."""

    def __init__(self, caller, *argv):
        self.outer, self.inner = os.openpty()
        caller.cleanup.callback(self.close)
        self.name = caller.own(os.ttyname(self.inner))
        self.resize(30, 100)
        self.first_settings = self.settings()
        self.unread = ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.inner)
        env = {"TERM": "xterm", "PS1": PROMPT, "HISTFILE": ""}
        self.job = caller.spawn("setsid", "--ctty", *argv, env=env, own_session=False, **streams)

    def hang_up(self):
        os.close(self.outer)
        self.outer = None

    def close(self):
        if self.outer is not None:
            self.hang_up()
        os.close(self.inner)

    def settings(self):
        return termios.tcgetattr(self.inner)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ISIG)

    def resize(self, rows, columns):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.outer, keys.encode())

    def expect(self, pattern):
        """Waits for output that matches, and passes over all output up to there."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern, self.unread)):
            more = read_some(self.outer, deadline, f"{pattern!r} in {self.unread[-500:]!r}")
            assert more, f"the terminal closed before {pattern!r}: {self.unread!r}"
            self.unread += more.decode(errors="replace")
        self.unread = self.unread[match.end() :]
        return match

    def await_raw(self):
        wait_until(self.is_raw, "holdfast to take the terminal")

    def exit_code(self):
        return self.job.finish().code


class Tmux:
    """A tmux server on a private socket, with one window that runs a shell on the host."""

    def __init__(self, caller):
        self.caller = caller
        self.command = ("tmux", "-S", str(caller.folder / "tmux"), "-f", "/dev/null")
        caller.spawn(*self.command, "-D", env={"SHELL": "/bin/sh"})  # -D: in the foreground
        wait_until(lambda: self.call("-N", "list-commands").code == 0, "tmux to start")
        shell = shlex.join(["env", f"PS1={PROMPT}", "HISTFILE=", *SHELL])
        assert self.call("new-session", "-d", "-x", "100", "-y", "30", shell).code == 0
        self.await_prompt(PROMPT)

    def call(self, *arguments):
        job = self.caller.spawn(*self.command, *arguments)
        return job.finish()

    def press(self, *keys):
        self.call("send-keys", *keys)

    def enter(self, line):
        self.press("-l", line)
        self.press("Enter")

    def screen(self):
        return self.call("capture-pane", "-p").out

    def expect(self, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.screen(), re.MULTILINE), repr(pattern))
        except AssertionError as error:
            raise AssertionError(f"{error} on this screen:\n{self.screen()}") from None

    def await_prompt(self, prompt):
        self.expect(rf"^{re.escape(prompt.strip())}\s*\Z")
