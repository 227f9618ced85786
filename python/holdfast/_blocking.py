"""Makes calls, and waits for them. A KeyboardInterrupt ends the command before it goes on."""

from __future__ import annotations

import contextlib
import functools
import select
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from . import _calls
from ._process import Call, Process
from ._results import Error

if TYPE_CHECKING:
    from typing_extensions import ParamSpec  # which type checkers bring with them

    P = ParamSpec("P")

T = TypeVar("T")


def _finish(process: Process) -> None:
    while not process.advance():
        readable = select.poll()
        for fd in process.descriptors:
            readable.register(fd, select.POLLIN)
        readable.poll(process.pause_seconds * 1000)


def _perform(call: Call[T]) -> T:
    with Process(call) as process:
        try:
            _finish(process)
        except BaseException:
            process.abandon()
            _finish(process)
            if process.undo:
                with contextlib.suppress(Error):
                    _perform(process.undo)
            raise
        return call.read(process.reply())


def _blocking(describe: Callable[P, Call[T]]) -> Callable[P, T]:
    @functools.wraps(describe)
    def operation(*arguments: P.args, **keywords: P.kwargs) -> T:
        return _perform(describe(*arguments, **keywords))

    return operation


run = _blocking(_calls.run)
eval = _blocking(_calls.eval)
diff = _blocking(_calls.diff)
apply = _blocking(_calls.apply)
discard = _blocking(_calls.discard)
remove_snapshot = _blocking(_calls.remove_snapshot)


class Sandbox(_calls.Handle):
    """A sandbox whose files, variables and background processes last from one command to the next."""

    def _prepared(self) -> None:
        _perform(self._creation)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @classmethod
    def attach(cls, name: str, *, host_env: Mapping[str, str] | None = None) -> Sandbox:
        """A handle to one that exists. Closing it leaves the sandbox."""
        return _perform(cls._bare(name, host_env)._attaching())

    def fork(self, name: str | None = None) -> Sandbox:
        """Another with the same policy and files, which is temporary unless it has a name."""
        return _perform(self._forking(name))

    def close(self) -> None:
        """Removes it if it is temporary. Unapplied changes stay, under `info.id`."""
        if removal := self._closing():
            _perform(removal)

    exec = _blocking(_calls.Handle._exec)
    eval = _blocking(_calls.Handle._eval)
    read_file = _blocking(_calls.Handle._read_file)
    write_file = _blocking(_calls.Handle._write_file)
    list_files = _blocking(_calls.Handle._list_files)
    upload = _blocking(_calls.Handle._upload)
    download = _blocking(_calls.Handle._download)
    changes = _blocking(_calls.Handle._changes)
    diff = _blocking(_calls.Handle._diff)
    apply = _blocking(_calls.Handle._apply)
    discard = _blocking(_calls.Handle._discard)
    grant = _blocking(_calls.Handle._grant)
    snapshot = _blocking(_calls.Handle._snapshot)
    stop = _blocking(_calls.Handle._stop)
    remove = _blocking(_calls.Handle._remove)
