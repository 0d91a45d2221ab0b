import json
import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from threading import Thread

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
from weir import State, Task, Weir, Worker, dump_json, handler, parse_json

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
                workers[request["worker"]].stop(timedelta(milliseconds=request["graceMs"]))
            case "reportCost":
                last_tasks[request["runId"]].report_cost(request["units"])
            case "release":
                released.add(request["runId"])


for line in sys.stdin:
    Thread(target=serve, args=[json.loads(line)]).start()
os._exit(0)
