"""Tries several things side by side, each in a fork of one prepared sandbox."""

import asyncio

from holdfast import aio


async def attempt(base: aio.Sandbox, command: str) -> str:
    async with await base.fork() as box:
        return (await box.exec(command)).stdout.strip()


async def main() -> None:
    async with aio.Sandbox(workdir="none") as base:
        await base.write_file("words", "pear\napple\nfig\n")
        commands = ["sort words | head -1", "wc -l <words", "rm words; ls | wc -l"]
        print(await asyncio.gather(*(attempt(base, command) for command in commands)))


asyncio.run(main())
