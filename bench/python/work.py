"""The steps of the realistic workloads, as ../src/work.ts defines them."""

import asyncio
import os
import random
from base64 import b64encode
from functools import cache, reduce

from weir import State, Task, Workflow, handler

SUM_DIGITS = 12


def random_text(length: int) -> str:
    return b64encode(os.urandom(length * 3 // 4 + 3)).decode()[:length]


@handler
async def work(state: State, task: Task) -> State:
    if state["sleepMs"] > 0:
        await asyncio.sleep(state["sleepMs"] / 1000 * (0.5 + random.random()))
    total, count = state["n"] + len(state["document"]), 0
    while output := state.get(f"output{count}"):
        total, count = total + len(output), count + 1
    return {f"output{count}": str(total).zfill(SUM_DIGITS) + random_text(state["addBytes"] - SUM_DIGITS)}


@cache
def work_chain(size: int) -> Workflow:
    return reduce(Workflow.step, [work] * size, Workflow(f"work{size}"))
