"""Forks after it has used the SDK, as gunicorn --preload and Celery do. Its argument says how it has."""

import asyncio
import os
import signal
import sys

from weir import AsyncWeir, State, Task, Weir, Workflow, handler


@handler
def whose(state: State, task: Task) -> State:
    return {"pid": os.getpid()}


def own_flow() -> Workflow:
    return Workflow(f"forking-{os.getpid()}", queue=str(os.getpid())).step(whose)


async def many_at_once() -> list[State]:
    async with AsyncWeir() as weir:
        return await asyncio.gather(*(weir.execute(own_flow()) for _ in range(20)))


def work(weir: Weir) -> None:
    weir.worker(own_flow())
    run = weir.dispatch(own_flow())
    assert list(run.events())
    assert [run.result(), *asyncio.run(many_at_once())] == [{"pid": os.getpid()}] * 21


async def register() -> None:
    async with AsyncWeir() as weir:
        await weir.register(own_flow())


inherited = Weir()
match sys.argv[1]:
    case "a worker that is running":
        work(inherited)
    case "a client that is open":
        inherited.register(own_flow())
    case "a client that is closed":
        asyncio.run(register())
for name in ("new", "inherited", "idle"):
    if os.fork() == 0:
        signal.alarm(30)
        if name != "idle":
            work(Weir() if name == "new" else inherited)
        sys.exit()
    print(name, os.wait()[1], flush=True)
work(inherited)
