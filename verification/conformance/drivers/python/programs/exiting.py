"""Comes to its end while a handler is running. Its arguments are a way to do so, and a queue."""

import asyncio
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta

from weir import AsyncWeir, State, Task, Weir, handler

way, queue = sys.argv[1:]
began = threading.Event()


def hang(state: State, task: Task) -> None:
    began.set()
    threading.Event().wait()


async def hang_async(state: State, task: Task) -> None:
    began.set()
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


def finish(state: State, task: Task) -> State:
    began.set()
    time.sleep(0.5)
    return {"finished": True}


async def exit_in_sub_task(state: State, task: Task) -> None:
    async def leave() -> None:
        sys.exit(0)

    await asyncio.create_task(leave())


async def with_asyncio() -> None:
    async with AsyncWeir() as weir:
        function = exit_in_sub_task if way == "sub-task" else hang_async
        worker = weir.worker(handler(name="act")(function), queue=queue)
        while not began.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await worker.stop(timedelta())


if way in ("asyncio", "sub-task"):
    asyncio.run(with_asyncio())
else:
    worker = Weir().worker(handler(name="act")(hang if way == "plain" else finish), queue=queue)
    began.wait()
    if way == "plain":
        worker.stop(timedelta())
