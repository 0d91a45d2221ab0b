import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import timedelta
from threading import Thread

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
from weir import State, Step, Task, Weir, Worker, dump_json, handler, parse_json

clients: dict[str, Weir] = {}
workers: dict[str, Worker] = {}
released: set[str] = set()


def until_released(state: State, task: Task) -> State:
    send_started(task)
    while task.run_id not in released:
        if task.stopped.wait(0.02):
            send(notice="aborted", runId=task.run_id)
            raise InterruptedError
    return {"held": True}


hold = handler(name="hold")(until_released)


@handler
def persist(state: State, task: Task) -> State:
    with suppress(InterruptedError):
        until_released(state, task)
    while task.run_id not in released:
        time.sleep(0.02)
    return {"held": True}


@handler
def block(state: State, task: Task) -> None:
    keep_busy(state)


@handler
def risk(state: State, task: Task) -> None:
    send_started(task)
    time.sleep(state["ms"] / 1000)
    crash_if_asked(state)


def follow(actions: list[Fields], task: Task) -> list[object]:
    return [perform(action, task) for action in actions]


def perform(action: Fields, task: Task) -> object:
    body, name = action.get("body", []), action.get("name", "")

    def run_body(step: Step) -> list[object]:
        send_called(action, task, step)
        return follow(body, task)

    match action["do"]:
        case "hold":
            return until_released({}, task)
        case "parallel":
            with ThreadPoolExecutor(len(body)) as pool:
                branches = [pool.submit(copy_context().run, perform, each, task) for each in body]
                return [branch.result() for branch in branches]
        case "try":
            try:
                return follow(body, task)
            except Exception as error:
                return caught(error, task)
        case "step":
            return task.step(name, run_body, **options(action))
        case "sleep":
            task.sleep(timedelta(milliseconds=action["ms"]), **options(action))
            return None
        case "signal":
            return task.wait_for_signal(name, **options(action))
        case "ask":
            return task.ask(name, **options(action))
        case "run":
            return task.run_workflow(action["workflow"], action["value"], **options(action))
        case "runs":
            return task.wait_for_workflows(action["ids"], **options(action))
        case "save":
            return (task.artifacts.write(name, action["text"])).size_bytes
        case "load":
            return (task.artifacts.read(name)).decode()
    return do_at_once(action, task)


@handler
def script(state: State, task: Task) -> State:
    return {"results": follow(state["script"], task)}


def serve(request: Fields) -> None:
    with answering(request) as result:
        if request["op"] == "connect":
            clients[request["client"]] = Weir(request["address"], **client_options(request))
        client = clients[request["client"]]
        run = client.run(request.get("runId", ""))
        match request["op"]:
            case "register":
                result["definitionHash"] = client.register(BUILT[request["built"]])
            case "dispatch":
                started = client.dispatch(*target_and_input(request), **dispatch_options(request))
                result.update(runId=started.id, created=started.created, mismatch=started.mismatch)
            case "signal":
                data = parse_json(request["dataJson"])
                delivery = run.signal(request["name"], data, signal_id=request.get("signalId"))
                result["duplicate"] = delivery.duplicate
            case "result":
                result["stateJson"] = dump_json(run.result())
            case "cancel":
                run.cancel(request["reason"])
            case "watch":
                for update in run.watch(after_sequence=request["afterSequence"]):
                    send_events(update)
            case "stream":
                items = run.stream(after_position=request.get("afterPosition", ""))
                result["items"] = [note_item(request["runId"], item) for item in items]
            case "writeArtifact":
                content_type = request.get("contentType", "")
                stored = run.artifacts.write(request["name"], request["text"], content_type=content_type)
                result.update(sizeBytes=stored.size_bytes, sha256=stored.sha256)
            case "readArtifact":
                result["text"] = (run.artifacts.read(request["name"])).decode()
            case "createToken":
                lifetime = timedelta(milliseconds=request["lifetimeMs"])
                made = run.create_token(request["rights"], lifetime=lifetime)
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
                workers[request["worker"]].stop(timedelta(milliseconds=request["graceMs"]))
            case "reportCost":
                last_tasks[request["runId"]].report_cost(request["units"])
            case "release":
                released.add(request["runId"])


for line in sys.stdin:
    Thread(target=serve, args=[json.loads(line)]).start()
os._exit(0)
