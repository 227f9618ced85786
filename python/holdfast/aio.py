"""holdfast for asyncio, with no threads. Cancelling a task ends its command before it goes on."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine, Generator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from . import _calls
from ._process import Call, Process
from ._results import Error

if TYPE_CHECKING:
    from typing_extensions import ParamSpec  # which type checkers bring with them

    P = ParamSpec("P")

T = TypeVar("T")

__all__ = ["Sandbox", "apply", "diff", "discard", "eval", "remove_snapshot", "run"]


async def _finish(process: Process) -> None:
    loop = asyncio.get_running_loop()
    while not process.advance():
        woken = asyncio.Event()
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(loop.call_later(process.pause_seconds, woken.set).cancel)
            for fd in process.descriptors:
                loop.add_reader(fd, woken.set)
                cleanup.callback(loop.remove_reader, fd)
            await woken.wait()


async def _perform(call: Call[T]) -> T:
    with Process(call) as process:
        try:
            await _finish(process)
        except asyncio.CancelledError:
            process.abandon()
            await _finish(process)
            if process.undo:
                with contextlib.suppress(Error):
                    await _perform(process.undo)
            raise
        return call.read(process.reply())


def _awaited(describe: Callable[P, Call[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(describe)
    async def operation(*arguments: P.args, **keywords: P.kwargs) -> T:
        return await _perform(describe(*arguments, **keywords))

    return operation


run = _awaited(_calls.run)
eval = _awaited(_calls.eval)
diff = _awaited(_calls.diff)
apply = _awaited(_calls.apply)
discard = _awaited(_calls.discard)
remove_snapshot = _awaited(_calls.remove_snapshot)


class Sandbox(_calls.Handle):
    """Like holdfast.Sandbox. It is created by `async with Sandbox()` or `await Sandbox()`."""

    async def __aenter__(self) -> Sandbox:
        if self._info is None:
            await _perform(self._creation)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Sandbox]:
        return self.__aenter__().__await__()

    @classmethod
    async def attach(cls, name: str, *, host_env: Mapping[str, str] | None = None) -> Sandbox:
        """A handle to one that exists. Closing it leaves the sandbox."""
        return await _perform(cls._bare(name, host_env)._attaching())

    async def fork(self, name: str | None = None) -> Sandbox:
        """Another with the same policy and files, which is temporary unless it has a name."""
        return await _perform(self._forking(name))

    async def close(self) -> None:
        """Removes it if it is temporary. Unapplied changes stay, under `info.id`."""
        if removal := self._closing():
            await _perform(removal)

    exec = _awaited(_calls.Handle._exec)
    eval = _awaited(_calls.Handle._eval)
    read_file = _awaited(_calls.Handle._read_file)
    write_file = _awaited(_calls.Handle._write_file)
    list_files = _awaited(_calls.Handle._list_files)
    upload = _awaited(_calls.Handle._upload)
    download = _awaited(_calls.Handle._download)
    changes = _awaited(_calls.Handle._changes)
    diff = _awaited(_calls.Handle._diff)
    apply = _awaited(_calls.Handle._apply)
    discard = _awaited(_calls.Handle._discard)
    grant = _awaited(_calls.Handle._grant)
    snapshot = _awaited(_calls.Handle._snapshot)
    stop = _awaited(_calls.Handle._stop)
    remove = _awaited(_calls.Handle._remove)
