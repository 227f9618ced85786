"""Starts a program as if the kernel lacked something."""

from pathlib import Path

PROGRAM = (Path(__file__).parent / "programs/older_kernel.py").read_text()


def lacking(fault):
    """The words that go before a command line."""
    return "python3", "-Sc", PROGRAM, fault
