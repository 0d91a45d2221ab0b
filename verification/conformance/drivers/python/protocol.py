"""What the two drivers share."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import weir
from built import BUILT
from weir.v1.run_pb2 import BudgetExceeded, Failure

Fields = dict[str, Any]

_writing = threading.Lock()
last_tasks: dict[str, weir.Task | weir.AsyncTask] = {}


def send(**message: object) -> None:
    with _writing:
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()


class Trouble(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        send(notice="trouble", message=record.getMessage())


logging.getLogger("weir").addHandler(Trouble(logging.ERROR))


@contextmanager
def answering(request: Fields) -> Iterator[Fields]:
    """Yields the result, to be filled in."""
    result: Fields = {}
    try:
        yield result
    except Exception as error:
        code = error.code.name.lower() if isinstance(error, weir.WeirError) else "unknown"
        send(id=request["id"], error={"code": code, "message": str(error), **_details(error)})
    else:
        send(id=request["id"], result=result)


def _details(error: Exception) -> Fields:
    match error:
        case weir.BudgetExceededError(budget=budget):
            return {"type": "budget", "budget": breach_of(budget)}
        case weir.RunFailedError(failure=failure):
            budgets = {"budget": breach_of(failure.budget)} if failure.HasField("budget") else {}
            return {"type": "run_failed", "reason": reason_of(failure), **budgets}
        case weir.RunCancelledError(run=run):
            return {"type": "run_cancelled", "reason": run.cancel_reason}
    return {"type": "call" if isinstance(error, weir.WeirError) else "driver"}


def reason_of(failure: Failure) -> str:
    return weir.FailureReason.Name(failure.reason).removeprefix("FAILURE_REASON_").lower()


def breach_of(budget: BudgetExceeded) -> Fields:
    return {"limitName": budget.limit_name, "limit": budget.limit, "needed": budget.needed}


def client_options(request: Fields) -> weir.ClientOptions:
    return {
        "namespace": request.get("namespace"),
        "token": Path(request["tokenFile"]).read_text if "tokenFile" in request else request.get("token"),
        "tls": weir.Tls(ca=request["caPem"].encode()) if "caPem" in request else False,
        "retry_for": timedelta(milliseconds=request.get("retryForMs", 120_000)),
    }


def target_and_input(request: Fields) -> tuple[weir.Workflow | str, weir.State]:
    target = BUILT[request["built"]] if "built" in request else request["workflow"]
    return target, weir.parse_json(request["inputJson"])


def dispatch_options(request: Fields) -> weir.DispatchOptions:
    return {
        "idempotency_key": request.get("key"),
        "reject_mismatch": request.get("rejectMismatch", False),
        "budget": weir.Budget(
            max_state_bytes=request.get("maxStateBytes"), max_artifact_bytes=request.get("maxArtifactBytes")
        ),
    }


def send_events(update: weir.RunUpdate) -> None:
    for event in update.events:
        send(notice="event", runId=update.run.id, sequence=event.sequence)


def note_item(run_id: str, item: weir.StreamItem) -> Fields:
    send(notice="item", runId=run_id)
    text = "" if item.retracted else weir.dump_json(item.chunk)
    return {"position": item.position, "part": item.part, "retracted": item.retracted, "chunkJson": text}


def send_started(task: weir.Task | weir.AsyncTask) -> None:
    last_tasks[task.run_id] = task
    send(notice="started", runId=task.run_id, attempt=task.attempt, taskId=task.id)


@weir.handler
def undo(state: weir.State, task: weir.Task) -> None:
    assert task.undo
    send(
        notice="undone",
        runId=task.run_id,
        cause=task.undo.cause,
        reason=task.undo.reason,
        failedStep=task.undo.failure.step if task.undo.failure else "",
        outcomeKnown=task.undo.outcome_known,
        taskId=task.undo.task_id or "",
        taskIds=task.undo.task_ids,
        resultKeys=sorted(task.item),
    )


@weir.handler
def echo(state: weir.State, task: weir.Task) -> weir.State:
    return {"n": state["n"] + 1, task.step_name: state["value"]}


@weir.handler
def fail(state: weir.State, task: weir.Task) -> None:
    raise (weir.PermanentError if state["permanent"] else RuntimeError)(state["message"])


@weir.handler
def wrap(state: weir.State, task: weir.Task) -> None:
    raise RuntimeError("outer") from ValueError("inner")


@weir.handler
def spoil(state: weir.State, task: weir.Task) -> weir.State:
    output = {"n": state["n"] + 1, "seen": len(state["doc"])}
    state["doc"].clear()
    return output


def keep_busy(state: weir.State) -> None:
    end_s = time.thread_time() + state["ms"] / 1000
    # Reading this clock is a system call, so most of the time must go elsewhere to be Python's own.
    while time.thread_time() < end_s:
        sum(range(1000))


def crash_if_asked(state: weir.State) -> None:
    if state.get("crash"):
        os._exit(1)


SHARED_HANDLERS = (echo, fail, spoil, undo, wrap)
