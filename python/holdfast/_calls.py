"""
Every operation, as a Call that is yet to be made. `_blocking` and `aio` make them, and take their
signatures and docstrings from here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ._options import (
    Command,
    Duration,
    Option,
    Path,
    Policy,
    as_bytes,
    checked_name,
    command_words,
    flags,
    host_path,
    policy_flags,
    policy_text,
)
from ._process import Call
from ._results import (
    Applied,
    Change,
    Copied,
    Error,
    EvalResult,
    Listing,
    RecordT,
    Result,
    SandboxInfo,
    Snapshot,
)

T = TypeVar("T")
HandleT = TypeVar("HandleT", bound="Handle")

READ_MAX_BYTES = 256 << 20


def _asking(read: Callable[[dict[str, Any]], T], *words: str) -> Call[T]:
    return Call([*words, "--json"], lambda reply: read(reply.json()))


def _for_record(record: type[RecordT], *words: str) -> Call[RecordT]:
    return _asking(record.from_json, *words)


def _for_effect(*words: str) -> Call[None]:
    return _asking(lambda _: None, *words)


def _under(
    call: Call[T], policy: Policy | None, folder: Path | None, host_env: Mapping[str, str] | None
) -> Call[T]:
    return replace(
        call,
        words=[*call.words, *policy_flags(policy)],
        policy=policy_text(policy),
        folder=None if folder is None else os.fspath(folder),
        host_env=host_env,
    )


def _of_command(
    words: Sequence[str], command: Command, stdin: str | bytes, options: Mapping[str, Option]
) -> Call[Result]:
    call = _for_record(Result, *words, *flags(options))
    return replace(call, operands=command_words(command), stdin=as_bytes(stdin))


def _of_code(code: str, language: str, options: Mapping[str, Option]) -> Call[EvalResult]:
    call = _for_record(EvalResult, "eval", f"--lang={language}", *flags(options))
    return replace(call, operands=["-"], stdin=code.encode())


def _about_paths(call: Call[T], paths: Sequence[Path]) -> Call[T]:
    return replace(call, operands=[os.fspath(path) for path in paths])


def run(
    command: Command,
    *,
    stdin: str | bytes = b"",
    timeout: Duration | None = None,
    policy: Policy | None = None,
    folder: Path | None = None,
    host_env: Mapping[str, str] | None = None,
    **options: Option,
) -> Call[Result]:
    """
    Runs a list of words, or a string for the shell, in a fresh sandbox.

    `policy` is a mapping or a file's path. `folder` stands in for the current folder. `host_env`
    adds to holdfast's own environment, where secrets come from. Every other keyword is a flag of
    `holdfast run`: memory="1G", allow=["example.com"], input="sales.csv", env={"CI": "1"}.
    """
    options = {"timeout": timeout, "owner": os.getpid(), **options}
    return _under(_of_command(["run"], command, stdin, options), policy, folder, host_env)


def eval(
    code: str,
    *,
    language: str = "python",
    timeout: Duration | None = None,
    policy: Policy | None = None,
    folder: Path | None = None,
    host_env: Mapping[str, str] | None = None,
    **options: Option,
) -> Call[EvalResult]:
    """Runs code in a fresh sandbox, as a notebook would. The keywords are those of `run`."""
    options = {"timeout": timeout, "owner": os.getpid(), **options}
    return _under(_of_code(code, language, options), policy, folder, host_env)


def diff(id: str, *paths: Path) -> Call[str]:
    """The changes that the run with this id left, as a patch."""
    call = Call(
        ["diff", checked_name(id)], lambda r: r.checked().output.decode(errors="surrogateescape")
    )
    return _about_paths(call, paths)


def apply(id: str, *paths: Path, force: bool = False) -> Call[Applied]:
    """Makes those changes in the real folder: all, or those at and below the paths."""
    call = _for_record(Applied, "apply", checked_name(id), *flags({"force": force}))
    return _about_paths(call, paths)


def discard(id: str) -> Call[None]:
    """Drops those changes."""
    return _for_effect("discard", checked_name(id))


def remove_snapshot(name: str) -> Call[None]:
    """Sandboxes that were created from it are not harmed."""
    return _for_effect("snapshot", "rm", checked_name(name))


class Handle:
    """What the blocking Sandbox and the asyncio one share."""

    def __init__(
        self,
        name: str | None = None,
        *,
        snapshot: str | None = None,
        timeout: Duration | None = None,
        policy: Policy | None = None,
        folder: Path | None = None,
        host_env: Mapping[str, str] | None = None,
        **options: Option,
    ) -> None:
        """
        Without a name it is temporary, and goes when it is closed or this process ends. One with a
        name stays. `snapshot` gives its first files, and `timeout` holds for each command. The
        other keywords are those of `run`.
        """
        self._identify(name, host_env)
        words = flags({"from": snapshot, "timeout": timeout, **options})
        self._creation = _under(self._making(["create"], words), policy, folder, self._host_env)
        self._prepared()

    def _prepared(self) -> None:
        """A constructor cannot await, so only the blocking one creates the sandbox here."""

    def _identify(self, name: str | None, host_env: Mapping[str, str] | None) -> None:
        self.name = f"tmp-{os.urandom(8).hex()}" if name is None else checked_name(name)
        self._owner = os.getpid() if name is None else None
        self._host_env = dict(host_env or {})  # for every call, since any may restart the sandbox
        self._info: SandboxInfo | None = None
        self._is_closed = False

    @classmethod
    def _bare(cls: type[HandleT], name: str | None, host_env: Mapping[str, str] | None) -> HandleT:
        handle = cls.__new__(cls)
        handle._identify(name, host_env)
        return handle

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @property
    def info(self) -> SandboxInfo:
        """As it was when this handle was made."""
        if self._info is None:
            raise Error("the sandbox is not yet created. Use `async with`, or await it")
        return self._info

    def _opened(self: HandleT, answer: Mapping[str, Any]) -> HandleT:
        self._info = SandboxInfo.from_json(answer)
        return self

    def _making(self: HandleT, words: Sequence[str], options: Sequence[str] = ()) -> Call[HandleT]:
        call = _asking(self._opened, *words, self.name, *flags({"owner": self._owner}), *options)
        return replace(call, undo=replace(_for_effect("rm", self.name), host_env=self._host_env))

    def _attaching(self: HandleT) -> Call[HandleT]:
        def choose(listing: Mapping[str, Any]) -> HandleT:
            for sandbox in listing["sandboxes"]:
                if sandbox["name"] == self.name:
                    return self._opened(sandbox)
            raise Error(f"there is no sandbox called {self.name!r}")

        return replace(_asking(choose, "ls"), host_env=self._host_env)

    def _forking(self: HandleT, name: str | None) -> Call[HandleT]:
        return self._own(self._bare(name, self._host_env)._making(["fork", self.name]))

    def _closing(self) -> Call[None] | None:
        """A forked child has a copy of the handle, but the sandbox is still its parent's."""
        is_ours = self._info and not self._is_closed and self._owner == os.getpid()
        call = self._remove() if is_ours else None
        self._is_closed = True
        return call

    def _own(self, call: Call[T]) -> Call[T]:
        name = self.info.name  # which fails until it is created
        if self._is_closed:
            raise Error(f"the sandbox {name} is closed")
        return replace(call, host_env=self._host_env)

    def _reviewing(self, call: Call[T]) -> Call[T]:
        """Paths start at the sandbox's folder, like those that it lists."""
        return replace(self._own(call), folder=self.info.folder if call.operands else None)

    def _place(self, path: Path) -> str:
        return f"{self.name}:{os.fspath(path)}"

    def _exec(
        self,
        command: Command,
        *,
        stdin: str | bytes = b"",
        timeout: Duration | None = None,
        **options: Option,
    ) -> Call[Result]:
        """Runs a list of words, or a string for the shell. Keywords are flags: cwd, env..."""
        options = {"timeout": timeout, **options}
        return self._own(_of_command(["exec", self.name], command, stdin, options))

    def _eval(
        self,
        code: str,
        *,
        language: str = "python",
        timeout: Duration | None = None,
        **options: Option,
    ) -> Call[EvalResult]:
        """Runs code as a notebook would, and keeps its variables."""
        return self._own(_of_code(code, language, {"timeout": timeout, **options, "in": self.name}))

    def _read_file(self, path: Path, *, max_bytes: int = READ_MAX_BYTES) -> Call[bytes]:
        """The content of a file inside. More than `max_bytes` is an error."""
        words = ["cp", self._place(path), "-"]
        return self._own(Call(words, lambda r: r.checked().output, max_output_bytes=max_bytes))

    def _write_file(self, path: Path, content: str | bytes) -> Call[None]:
        """Makes or replaces a file inside, and the folders above it."""
        call = _for_effect("cp", "-", self._place(path))
        return self._own(replace(call, stdin=as_bytes(content)))

    def _list_files(self, path: Path = ".") -> Call[Listing]:
        """What a folder inside holds."""
        return self._own(_for_record(Listing, "ls", self._place(path)))

    def _upload(self, source: Path, destination: Path = ".") -> Call[Copied]:
        """Copies a file or folder of the host in."""
        return self._own(_for_record(Copied, "cp", host_path(source), self._place(destination)))

    def _download(
        self, source: Path, destination: Path = ".", *, overwrite: bool = False
    ) -> Call[Copied]:
        """Copies a file or folder out. It is an error if a file has to wait for review instead."""
        words = [self._place(source), host_path(destination), *flags({"overwrite": overwrite})]
        call = Call(["cp", *words, "--json"], lambda r: Copied.from_json(r.checked().json()))
        return self._own(call)

    def _changes(self) -> Call[tuple[Change, ...]]:
        """What it has changed in its view of the current folder."""

        def read(answer: Mapping[str, Any]) -> tuple[Change, ...]:
            return tuple(Change.from_json(change) for change in answer["changes"])

        return self._own(_asking(read, "diff", self.name))

    def _diff(self, *paths: Path) -> Call[str]:
        """Those changes as a patch."""
        return self._reviewing(diff(self.name, *paths))

    def _apply(self, *paths: Path, force: bool = False) -> Call[Applied]:
        """Makes those changes in the real folder: all, or those at and below the paths."""
        return self._reviewing(apply(self.name, *paths, force=force))

    def _discard(self) -> Call[None]:
        """Drops those changes from the review. The sandbox still has them."""
        return self._own(discard(self.name))

    def _grant(self, **options: Option) -> Call[SandboxInfo]:
        """Lays flags over its policy, for good: allow="example.com"."""
        return self._own(_for_record(SandboxInfo, "grant", self.name, *flags(options)))

    def _snapshot(self, name: str) -> Call[Snapshot]:
        """Keeps its files, for Sandbox(snapshot=name)."""
        call = _for_record(Snapshot, "snapshot", "save", self.name, checked_name(name))
        return self._own(replace(call, undo=self._own(remove_snapshot(name))))

    def _stop(self) -> Call[SandboxInfo]:
        """Ends its processes and keeps its files. It starts again when it is next used."""
        return self._own(_for_record(SandboxInfo, "stop", self.name))

    def _remove(self) -> Call[None]:
        """Removes it, also if it has a name. Unapplied changes stay, under `info.id`."""

        def mark_closed(_: object) -> None:
            self._is_closed = True

        return self._own(_asking(mark_closed, "rm", self.name))
