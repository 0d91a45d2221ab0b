import json
import os
import sys
from datetime import timedelta
from threading import Thread

from built import BUILT
from protocol import (
    POLL_WAIT,
    Fields,
    answering,
    client_options,
    dispatch_options,
    echo,
    fail,
    send,
    send_events,
    target_and_input,
)
from weir import State, Task, Weir, Worker, dump_json, handler, parse_json

clients: dict[str, Weir] = {}
workers: dict[str, Worker] = {}
released: set[str] = set()


@handler
def hold(state: State, task: Task) -> State | None:
    send(notice="started", runId=task.run_id, attempt=task.attempt)
    while task.run_id not in released:
        if task.stopped.wait(0.02):
            send(notice="aborted", runId=task.run_id)
            return None
    return {"held": True}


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
                    echo,
                    fail,
                    hold,
                    queue=request["queue"],
                    concurrency=request["concurrency"],
                    poll_wait=POLL_WAIT,
                )
            case "stopWorker":
                workers[request["worker"]].stop(timedelta(milliseconds=request["graceMs"]))
            case "release":
                released.add(request["runId"])


for line in sys.stdin:
    Thread(target=serve, args=[json.loads(line)]).start()
os._exit(0)
