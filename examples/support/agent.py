"""The support agent, in Python.

It finds Weir by WEIR_ADDRESS, and its model by OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL.
"""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from pydantic import PositiveFloat
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.openai import OpenAIChatModel

from weir import AsyncTask, AsyncWeir, Budget, State, TaskSpec, Workflow, handler
from weir.pydantic_ai import WeirDurability, current_step

if not (os.environ.get("OPENAI_BASE_URL") and os.environ.get("OPENAI_MODEL")):
    raise SystemExit("set OPENAI_BASE_URL and OPENAI_MODEL")


@dataclass
class Order:
    item: str
    amount: float
    status: str


ORDERS = {"A-1001": Order("teapot", 40, "delivered"), "A-1002": Order("kettle", 65, "shipped")}

agent = Agent(
    OpenAIChatModel(os.environ["OPENAI_MODEL"]),
    instructions="You answer a shop's customers, briefly. Look an order up before you refund it.",
    capabilities=[WeirDurability(cost_units=4000)],
)


@agent.tool_plain
def look_up_order(order_id: str) -> Order:
    """Gives an order's item, amount and status."""
    if order_id not in ORDERS:
        raise ModelRetry(f"there is no order {order_id}")
    return ORDERS[order_id]


@agent.tool_plain(requires_approval=True)
def refund(order_id: str, amount: PositiveFloat) -> State:
    """Pays an amount back to the customer."""
    if amount > look_up_order(order_id).amount:
        raise ModelRetry("that is more than the order cost")
    # A payment service would take the step's id as its idempotency key, and so pay once.
    return {"refunded": amount, "reference": current_step().id}


@handler
async def support(state: State, task: AsyncTask) -> State:
    return {"answer": (await agent.run(state["question"])).output}


# The short lease lets another worker take over soon after this one is killed.
flow = Workflow("support", budget=Budget(max_cost_units=20_000)).step(
    TaskSpec(support, lease=timedelta(seconds=3))
)


async def main() -> None:
    async with AsyncWeir() as weir:
        await weir.register(flow)
        worker = weir.worker(flow)
        print(f"The agent is working. Kill it mid-reply with: kill -9 {os.getpid()}", flush=True)
        await worker.wait()


with suppress(KeyboardInterrupt):
    asyncio.run(main())
