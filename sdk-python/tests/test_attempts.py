"""What a worker sends about an attempt that is slow, paid for or no longer wanted."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import pytest
from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode
from script import Script, scripted

from weir import AsyncWeir, AsyncWorker, PermanentError, ReleaseTask, State, Task, Undo, handler
from weir.v1 import worker_service_pb2 as work
from weir.v1.run_pb2 import Failure

LONG = Duration(seconds=10**6)
TAKEN = work.HeartbeatResponse()
STALE = work.HeartbeatResponse(stale_tokens=["token"])


class Started:
    """One task on a worker with one slot. Its handler outlasts cancellation, and ends as it is told to."""

    worker: AsyncWorker
    task: Task

    def __init__(self) -> None:
        self.cancellations = 0
        self.ending: asyncio.Queue[Callable[[], Any]] = asyncio.Queue()

    async def begin(self, weir: AsyncWeir, script: Script, **fields: Any) -> "Started":
        began = asyncio.Event()

        @handler
        async def act(state: State, task: Task) -> Any:
            self.task = task
            began.set()
            # The second cancellation, as when a failed test closes its loop, ends it.
            while self.cancellations < 2:
                with suppress(asyncio.CancelledError):
                    return (await self.ending.get())()
                self.cancellations += 1

        self.worker = weir.worker(act, concurrency=1)
        leased = work.LeasedTask(token="token", handler="act", state_json="{}", **fields)
        await script.expect("PollTasks", work.PollTasksResponse(tasks=[leased]))
        await began.wait()
        return self

    async def finish(self, script: Script, end: Callable[[], Any]) -> Any:
        """Stops the worker first, so that no poll follows the report."""
        self.stopped = asyncio.create_task(self.worker.stop())
        await asyncio.sleep(0)
        self.ending.put_nowait(end)
        while (call := await script.calls.get())[0] != "ReportTasks":
            pass
        call[2].set_result(work.ReportTasksResponse())
        return call[1].results[0]


def raising(error: Exception) -> Callable[[], None]:
    def end() -> None:
        raise error

    return end


@scripted
async def test_a_cost_is_sent_until_it_is_accepted_even_after_the_result(
    weir: AsyncWeir, script: Script
) -> None:
    async def cost(answer: object) -> object:
        return (await script.expect("Heartbeat", answer)).costs[0].cost_units

    started = await Started().begin(weir, script, lease=LONG)
    await asyncio.to_thread(started.task.report_cost, 3)
    assert [await cost(StatusCode.UNAVAILABLE), await cost(STALE)] == [3, 3]
    assert await asyncio.to_thread(started.task.stopped.wait, 30)
    assert (await started.finish(script, lambda: started.task.report_cost(4))).cost_units == 7
    started.task.report_cost(1)
    assert [await cost(StatusCode.UNAVAILABLE), await cost(TAKEN)] == [8, 8]
    await started.stopped
    started.task.report_cost(1)
    assert await cost(TAKEN) == 9


@scripted
async def test_a_result_carries_the_cost_that_came_just_before_it(weir: AsyncWeir, script: Script) -> None:
    started = await Started().begin(weir, script, lease=LONG)
    assert (await started.finish(script, lambda: started.task.report_cost(4))).cost_units == 4
    await started.stopped
    assert script.calls.empty()


@pytest.mark.parametrize("timeout", [None, Duration(nanos=10**6)])
@pytest.mark.parametrize(
    ("end", "outcome", "interrupted"),
    [
        (dict, "output_json", True),
        (raising(OSError()), "error", True),
        (raising(ReleaseTask()), "release_after", True),
        (raising(PermanentError()), "error", False),
    ],
)
def test_an_unwanted_attempt_sends_heartbeats_until_its_handler_ends(
    timeout: Duration | None, end: Callable[[], Any], outcome: str, interrupted: bool
) -> None:
    async def check(weir: AsyncWeir, script: Script) -> None:
        started = await Started().begin(weir, script, lease=Duration(nanos=3 * 10**8), timeout=timeout)
        while not started.cancellations:
            await script.expect("Heartbeat", TAKEN if timeout else STALE)
        for _ in range(2):
            await script.expect("Heartbeat", STALE)
        result = await started.finish(script, end)
        assert (result.WhichOneof("outcome"), result.interrupted) == (outcome, interrupted)
        assert started.cancellations == 1

    scripted(check)()


@scripted
async def test_a_stopping_worker_interrupts_only_what_had_begun(weir: AsyncWeir, script: Script) -> None:
    started = await Started().begin(weir, script, lease=LONG)
    stopped = asyncio.create_task(started.worker.stop(timedelta()))
    unbegun = work.LeasedTask(token="unbegun", handler="act", lease=LONG)
    first = (await script.expect("ReportTasks", work.ReportTasksResponse(tasks=[unbegun]))).results[0]
    second = (await script.expect("ReportTasks", work.ReportTasksResponse())).results[0]
    assert [(each.HasField("release_after"), each.interrupted) for each in (first, second)] == [
        (True, True),
        (True, False),
    ]
    started.ending.put_nowait(dict)
    await stopped


def test_a_compensation_knows_what_it_undoes() -> None:
    def undo_of(**fields: Any) -> Undo | None:
        return Task(work.LeasedTask(undo=work.Undo(**fields))).undo

    failure = Failure(message="broken")
    assert undo_of(cancel_reason="why", task_id="t") == Undo("cancelled", "why", None, False, "t", ["t"], [])
    assert undo_of(failure=failure, outcome_known=True, item_indexes=[0, 2], task_id_prefix="t.") == Undo(
        "failed", "", failure, True, None, ["t.0", "t.2"], [0, 2]
    )
    assert Task(work.LeasedTask()).undo is None
