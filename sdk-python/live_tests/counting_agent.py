"""A worker for the tests to kill. Its argument names its workflow and its queue."""

import sys
from datetime import timedelta

from live import QUICKLY
from pydantic_ai import Agent

from weir import State, Task, TaskSpec, Weir, Workflow, handler
from weir.pydantic_ai import WeirDurability

agent = Agent("openai-chat:scripted", capabilities=[WeirDurability(cost_of=lambda _: 1)])


@agent.tool_plain
def add_one(n: int) -> int:
    return n + 1


@handler
def count(state: State, task: Task) -> State:
    return {"answer": agent.run_sync("Count.").output}


flow = Workflow(sys.argv[1], queue=sys.argv[1], retry=QUICKLY).step(
    TaskSpec(count, lease=timedelta(seconds=2))
)

with Weir() as weir:
    weir.register(flow)
    worker = weir.worker(flow)
    print("ready", flush=True)
    worker.wait()
