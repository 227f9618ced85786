"""Run commands and code in holdfast's sandboxes. `holdfast.aio` has the same for asyncio."""

from ._blocking import Sandbox, apply, diff, discard, eval, remove_snapshot, run
from ._results import (
    Applied,
    Change,
    CommandError,
    Copied,
    Denial,
    Display,
    Entry,
    Error,
    EvalResult,
    Finding,
    Listing,
    Network,
    Output,
    Raised,
    Result,
    SandboxInfo,
    Snapshot,
    Usage,
)

__version__ = "0.1.0"

__all__ = [
    "Applied",
    "Change",
    "CommandError",
    "Copied",
    "Denial",
    "Display",
    "Entry",
    "Error",
    "EvalResult",
    "Finding",
    "Listing",
    "Network",
    "Output",
    "Raised",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "Snapshot",
    "Usage",
    "apply",
    "diff",
    "discard",
    "eval",
    "remove_snapshot",
    "run",
]
