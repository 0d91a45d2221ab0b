import asyncio
import json
import os
import sys
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from built import BUILT
from protocol import (
    SHARED_HANDLERS,
    Fields,
    answering,
    client_options,
    crash_if_asked,
    dispatch_options,
    keep_busy,
    last_tasks,
    send,
    send_events,
    send_started,
    target_and_input,
)
from weir import AsyncWeir, AsyncWorker, State, Task, dump_json, handler, parse_json

clients: dict[str, AsyncWeir] = {}
workers: dict[str, AsyncWorker] = {}
releases: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)


async def until_released(state: State, task: Task) -> State:
    send_started(task)
    try:
        await releases[task.run_id].wait()
    except asyncio.CancelledError:
        send(notice="aborted", runId=task.run_id)
        raise
    return {"held": True}


hold = handler(name="hold")(until_released)


@handler
async def persist(state: State, task: Task) -> State:
    with suppress(asyncio.CancelledError):
        await until_released(state, task)
    await releases[task.run_id].wait()
    return {"held": True}


@handler
async def block(state: State, task: Task) -> None:
    keep_busy(state)


@handler
async def risk(state: State, task: Task) -> None:
    send_started(task)
    await asyncio.sleep(state["ms"] / 1000)
    crash_if_asked(state)


async def serve(request: Fields) -> None:
    with answering(request) as result:
        if request["op"] == "connect":
            clients[request["client"]] = AsyncWeir(request["address"], **client_options(request))
        client = clients[request["client"]]
        run = client.run(request.get("runId", ""))
        match request["op"]:
            case "register":
                result["definitionHash"] = await client.register(BUILT[request["built"]])
            case "dispatch":
                started = await client.dispatch(*target_and_input(request), **dispatch_options(request))
                result.update(runId=started.id, created=started.created, mismatch=started.mismatch)
            case "signal":
                data = parse_json(request["dataJson"])
                delivery = await run.signal(request["name"], data, signal_id=request.get("signalId"))
                result["duplicate"] = delivery.duplicate
            case "result":
                result["stateJson"] = dump_json(await run.result())
            case "cancel":
                await run.cancel(request["reason"])
            case "watch":
                async for update in run.watch(after_sequence=request["afterSequence"]):
                    send_events(update)
            case "startWorker":
                workers[request["worker"]] = client.worker(
                    *SHARED_HANDLERS,
                    block,
                    hold,
                    persist,
                    risk,
                    queue=request["queue"],
                    concurrency=request["concurrency"],
                )
            case "stopWorker":
                await workers[request["worker"]].stop(timedelta(milliseconds=request["graceMs"]))
            case "reportCost":
                last_tasks[request["runId"]].report_cost(request["units"])
            case "release":
                releases[request["runId"]].set()


async def main() -> None:
    requests = asyncio.StreamReader(limit=2**24)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(requests), sys.stdin
    )
    async with asyncio.TaskGroup() as serving:
        async for line in requests:
            serving.create_task(serve(json.loads(line)))
        os._exit(0)


asyncio.run(main())
