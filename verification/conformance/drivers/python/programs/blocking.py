"""Serves queued runs with a handler that blocks, and prints how many attempts failed."""

import asyncio
import sys
import time
from datetime import timedelta
from uuid import uuid4

from weir import AsyncWeir, State, Task, TaskSpec, Workflow, handler

kind = sys.argv[1]
count, busy_s, lease_s = map(float, sys.argv[2:])


def compute(state: State, task: Task) -> None:
    end_s = time.thread_time() + busy_s
    while time.thread_time() < end_s:
        sum(range(10_000))


async def block(state: State, task: Task) -> None:
    time.sleep(busy_s)  # noqa: ASYNC251


async def main() -> None:
    spec = TaskSpec(handler(block if kind == "async" else compute), lease=timedelta(seconds=lease_s))
    flow = Workflow("blocking", queue=str(uuid4())).step(spec)
    async with AsyncWeir() as weir:
        runs = await asyncio.gather(*(weir.dispatch(flow) for _ in range(int(count))))
        weir.worker(flow)
        await asyncio.gather(*(run.result() for run in runs), return_exceptions=True)
        print(sum([event.HasField("task_failed") for run in runs async for event in run.history()]))


asyncio.run(main())
