import asyncio
import json
import os
import sys
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from actions import caught, do_at_once, options, send_called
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
    note_item,
    send,
    send_events,
    send_started,
    target_and_input,
)
from weir import AsyncTask, AsyncWeir, AsyncWorker, State, Step, dump_json, handler, parse_json

clients: dict[str, AsyncWeir] = {}
workers: dict[str, AsyncWorker] = {}
releases: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)


async def until_released(state: State, task: AsyncTask) -> State:
    send_started(task)
    try:
        await releases[task.run_id].wait()
    except asyncio.CancelledError:
        send(notice="aborted", runId=task.run_id)
        raise
    return {"held": True}


hold = handler(name="hold")(until_released)


@handler
async def persist(state: State, task: AsyncTask) -> State:
    with suppress(asyncio.CancelledError):
        await until_released(state, task)
    await releases[task.run_id].wait()
    return {"held": True}


@handler
async def block(state: State, task: AsyncTask) -> None:
    keep_busy(state)


@handler
async def risk(state: State, task: AsyncTask) -> None:
    send_started(task)
    await asyncio.sleep(state["ms"] / 1000)
    crash_if_asked(state)


async def follow(actions: list[Fields], task: AsyncTask) -> list[object]:
    return [await perform(action, task) for action in actions]


async def perform(action: Fields, task: AsyncTask) -> object:
    body, name = action.get("body", []), action.get("name", "")

    async def run_body(step: Step) -> list[object]:
        send_called(action, task, step)
        return await follow(body, task)

    match action["do"]:
        case "hold":
            return await until_released({}, task)
        case "parallel":
            return await asyncio.gather(*(perform(each, task) for each in body))
        case "try":
            try:
                return await follow(body, task)
            except Exception as error:
                return caught(error, task)
        case "step":
            return await task.step(name, run_body, **options(action))
        case "sleep":
            await task.sleep(timedelta(milliseconds=action["ms"]), **options(action))
            return None
        case "signal":
            return await task.wait_for_signal(name, **options(action))
        case "ask":
            return await task.ask(name, **options(action))
        case "run":
            return await task.run_workflow(action["workflow"], action["value"], **options(action))
        case "runs":
            return await task.wait_for_workflows(action["ids"], **options(action))
        case "save":
            return (await task.artifacts.write(name, action["text"])).size_bytes
        case "load":
            return (await task.artifacts.read(name)).decode()
    return do_at_once(action, task)


@handler
async def script(state: State, task: AsyncTask) -> State:
    return {"results": await follow(state["script"], task)}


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
            case "stream":
                items = run.stream(after_position=request.get("afterPosition", ""))
                result["items"] = [note_item(request["runId"], item) async for item in items]
            case "writeArtifact":
                content_type = request.get("contentType", "")
                stored = await run.artifacts.write(
                    request["name"], request["text"], content_type=content_type
                )
                result.update(sizeBytes=stored.size_bytes, sha256=stored.sha256)
            case "readArtifact":
                result["text"] = (await run.artifacts.read(request["name"])).decode()
            case "createToken":
                lifetime = timedelta(milliseconds=request["lifetimeMs"])
                made = await run.create_token(request["rights"], lifetime=lifetime)
                result.update(token=made.token, expireTimeMs=made.expire_time.ToMilliseconds())
            case "startWorker":
                workers[request["worker"]] = client.worker(
                    *SHARED_HANDLERS,
                    block,
                    hold,
                    persist,
                    risk,
                    script,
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
