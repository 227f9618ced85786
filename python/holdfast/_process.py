"""One start of the holdfast program. Waiting is left to the caller, who may block or await."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar

from ._results import Error

T = TypeVar("T")

DEFAULT_PATH = "/usr/local/bin:/usr/bin"
STOP_PATIENCE_SECONDS = 10  # from SIGTERM to SIGKILL
COMPLAINTS_MAX_BYTES = 4096
CHUNK_BYTES = 65536


@dataclass(frozen=True)
class Reply:
    output: bytes
    complaints: str
    exit_code: int | None  # None if this process ignores SIGCHLD

    def json(self) -> dict[str, Any]:
        """The exit code is not consulted: it may be the command's."""
        with contextlib.suppress(ValueError):
            answer = json.loads(self.output)
            if isinstance(answer, dict):
                return answer
        raise self._failure()

    def checked(self) -> Reply:
        failed = bool(self.complaints) if self.exit_code is None else self.exit_code != 0
        if failed:
            raise self._failure()
        return self

    def _failure(self) -> Error:
        said = self.complaints.removeprefix("holdfast: ").rstrip()
        return Error(said or f"holdfast ended with code {self.exit_code} and no answer")


@dataclass(frozen=True)
class Call(Generic[T]):
    """What to ask of holdfast, and how to read its reply."""

    words: Sequence[str]
    read: Callable[[Reply], T]
    operands: Sequence[str] = ()  # after "--"
    stdin: bytes = b""
    policy: bytes | None = None
    folder: str | None = None
    host_env: Mapping[str, str] | None = None
    max_output_bytes: int | None = None
    # A call that has this is not stopped halfway. It finishes, and is undone if it succeeded.
    undo: Call[Any] | None = None


def find_program() -> str:
    """An empty or relative entry leads into the current folder, which a sandbox may have written."""
    named = os.environ.get("HOLDFAST_PROGRAM")
    if named and not os.path.isabs(named):
        raise Error(f"HOLDFAST_PROGRAM needs an absolute path, not {named!r}")
    if named:
        return named
    for folder in (os.environ.get("PATH") or DEFAULT_PATH).split(":"):
        path = os.path.join(folder, "holdfast")
        if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise Error(
        "the holdfast program is in none of PATH's absolute folders. "
        "Install it, or set HOLDFAST_PROGRAM to its path"
    )


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Pythons that were built for an old glibc lack it
        return open(os.memfd_create("holdfast"), "w+b")
    return tempfile.TemporaryFile()


def _file_of(content: bytes) -> IO[bytes]:
    """A file never makes its writer wait. Its number is none that a closed stream has left free."""
    with _nameless_file() as file:
        file.write(content)
        file.seek(0)
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "rb", buffering=0)


def _spawn(call: Call[Any]) -> subprocess.Popen[bytes]:
    with _file_of(call.stdin) as stdin, _file_of(call.policy or b"") as policy:
        policies = [] if call.policy is None else [policy.fileno()]
        options = [f"--policy=/dev/fd/{fd}" for fd in policies]
        operands = ["--", *call.operands] if call.operands else []
        return subprocess.Popen(
            [find_program(), *call.words, *options, *operands],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=policies,
            cwd=call.folder,
            env={**os.environ, **call.host_env} if call.host_env else None,
        )


class _Stream:
    def __init__(self, pipe: IO[bytes] | None, max_bytes: int | None) -> None:
        assert pipe
        os.set_blocking(pipe.fileno(), False)
        self.pipe = pipe
        self.max_bytes = max_bytes
        self.kept = bytearray()
        self.overflowed = False

    def read_chunk(self) -> bool:
        """Was there anything? Past the bound it reads on, so that holdfast can end."""
        if self.pipe.closed:
            return False
        try:
            chunk = os.read(self.pipe.fileno(), CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self.pipe.close()
        self.kept += chunk
        if self.max_bytes is not None and len(self.kept) > self.max_bytes:
            del self.kept[self.max_bytes :]
            self.overflowed = True
        return bool(chunk)


class Process:
    """Until `advance` returns True, wait for one of `descriptors` for up to `pause_seconds`."""

    def __init__(self, call: Call[Any]) -> None:
        try:
            self._child = _spawn(call)
        except OSError as error:
            raise Error(f"cannot start holdfast: {error}") from error
        self._undo = call.undo
        self._output = _Stream(self._child.stdout, call.max_output_bytes)
        self._complaints = _Stream(self._child.stderr, COMPLAINTS_MAX_BYTES)
        self._kill_at: float | None = None

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.kill()  # if even the wait for its end was interrupted
        self._child.wait()
        self._output.pipe.close()
        self._complaints.pipe.close()

    @property
    def descriptors(self) -> list[int]:
        pipes = (self._output.pipe, self._complaints.pipe)
        return [pipe.fileno() for pipe in pipes if not pipe.closed]

    @property
    def pause_seconds(self) -> float:
        """The pipes end just before the process does, unless a fork of ours holds them open."""
        return 0.25 if self.descriptors else 0.001

    def advance(self) -> bool:
        has_ended = self._child.poll() is not None
        while self._output.read_chunk() and has_ended and not self._output.overflowed:
            pass
        self._complaints.read_chunk()
        if self._output.overflowed:
            self.abandon()
        if self._kill_at is not None and time.monotonic() >= self._kill_at:
            self._child.kill()
        return has_ended

    def abandon(self) -> None:
        """The answer is no longer wanted. Advance to the end all the same, and then see `undo`."""
        if self._kill_at is None and not self._undo:
            self._child.terminate()
            self._kill_at = time.monotonic() + STOP_PATIENCE_SECONDS

    @property
    def undo(self) -> Call[Any] | None:
        return self._undo if self._output.kept else None

    def reply(self) -> Reply:
        if self._output.overflowed:
            raise Error(f"there is more than max_bytes ({self._output.max_bytes}) to read")
        is_known = signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN
        return Reply(
            bytes(self._output.kept),
            self._complaints.kept.decode(errors="replace"),
            self._child.returncode if is_known else None,
        )
