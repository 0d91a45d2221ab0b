"""The steps of the realistic workloads, as ../src/work.ts defines them."""

import asyncio
import os
import random
from base64 import b64encode
from functools import cache, reduce

from weir import AsyncTask, State, Workflow, handler

SUM_DIGITS = 12


def random_text(length: int) -> str:
    return b64encode(os.urandom(length * 3 // 4 + 3)).decode()[:length]


async def do_step(given: State, earlier: list[str]) -> str:
    if given["sleepMs"] > 0:
        await asyncio.sleep(given["sleepMs"] / 1000 * (0.5 + random.random()))
    total = given["n"] + len(given["document"]) + sum(map(len, earlier))
    return str(total).zfill(SUM_DIGITS) + random_text(given["addBytes"] - SUM_DIGITS)


@handler
async def work(state: State, task: AsyncTask) -> State:
    earlier: list[str] = []
    while output := state.get(f"output{len(earlier)}"):
        earlier.append(output)
    return {f"output{len(earlier)}": await do_step(state, earlier)}


@handler
async def converse(state: State, task: AsyncTask) -> State:
    """The same work as `work_chain`, as steps inside one handler."""
    outputs: list[str] = []
    while len(outputs) < state["steps"]:
        outputs.append(await task.step("turn", lambda _: do_step(state, outputs)))
    return {"last": outputs[-1]}


AGENT = Workflow("agent").step(converse)


@cache
def work_chain(size: int) -> Workflow:
    return reduce(Workflow.step, [work] * size, Workflow(f"work{size}"))
