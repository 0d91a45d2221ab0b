"""The rules of docs/worker-stream.md."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import pytest
from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode
from script import Script, WorkStream, leased, scripted, serving

from weir import AsyncTask, AsyncWeir, AsyncWorker, PermanentError, ReleaseTask, State, Task, handler
from weir._worker import line, load
from weir._worker.window import Window, shares
from weir.v1 import worker_service_pb2 as work
from weir.v1.handler_step_pb2 import STEP_STATE_DONE, StepReply


class Scene:
    """A worker whose handlers outlast a cancellation, and end as they are told to."""

    worker: AsyncWorker

    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.states: dict[str, State] = {}
        self.cancellations: defaultdict[str, int] = defaultdict(int)
        self._began: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._endings: defaultdict[str, asyncio.Queue[Callable[[], Any]]] = defaultdict(asyncio.Queue)

    async def start(self, weir: AsyncWeir, script: Script, **options: Any) -> WorkStream:
        @handler
        async def act(state: State, task: Task) -> Any:
            self.tasks[task.step_name], self.states[task.step_name] = task, state
            self._began[task.step_name].set()
            while self.cancellations[task.step_name] < 2:
                with suppress(asyncio.CancelledError):
                    return (await self._endings[task.step_name].get())()
                self.cancellations[task.step_name] += 1

        self.worker = weir.worker(act, **options)
        return await script.open_stream()

    async def began(self, *tokens: str) -> None:
        for token in tokens:
            await self._began[token].wait()

    def end(self, *tokens: str, how: Callable[[], Any] = dict) -> None:
        for token in tokens:
            self._endings[token].put_nowait(how)


def raising(error: Exception) -> Callable[[], None]:
    def end() -> None:
        raise error

    return end


def suspect(token: str, most: int, alone: bool = False) -> work.LeasedTask:
    return leased(token, confirm_start=True, suspicion=work.Suspicion(max_suspects=most, alone=alone))


@scripted
async def test_the_window_doubles_while_it_is_used_and_a_stop_closes_the_stream(
    weir: AsyncWeir, script: Script
) -> None:
    scene = Scene()
    stream = await scene.start(weir, script, concurrency=20, poll_wait=timedelta(seconds=1))
    hello = stream.requests[0]
    assert (hello.hello.state_cache_bytes, hello.load.slots, stream.slots) == (64 * 2**20, 20, [8])
    stream.send(*map(leased, "abcd"))
    await stream.until(lambda: stream.slots[-1] == 16)
    stream.send(*map(leased, "efgh"))
    await stream.until(lambda: stream.slots[-1] == 20)

    stopped = asyncio.create_task(scene.worker.stop())
    await stream.until(lambda: stream.slots[-1] == 0)
    stream.send(leased("late"))
    assert (await stream.result("late")).HasField("release_after")
    scene.end(*"abcdefgh")
    await stopped
    assert (len(stream.all("results")), stream.closed_by_worker, "late" in scene.tasks) == (9, True, False)


@scripted
async def test_tasks_beyond_the_concurrency_wait_or_are_released(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script, concurrency=1)
    stream.send(*map(leased, "abc"))
    scene.end("a")
    assert (await stream.result("c")).HasField("release_after")
    assert list(scene.tasks) == ["a", "b"]
    scene.end("b")


@pytest.mark.parametrize("how", ["fails", "closes", "falls silent"])
def test_another_stream_gets_all_that_was_not_acknowledged(how: str) -> None:
    async def check(weir: AsyncWeir, script: Script) -> None:
        scene = Scene()
        first = await scene.start(weir, script)
        first.send(leased("acked"), leased("ended"), leased("runs", lease=Duration(seconds=2)))
        scene.end("acked")
        await first.result("acked")
        first.acks = False
        first.send(leased("confirms", confirm_start=True))
        scene.end("ended")
        scene.tasks["runs"].report_cost(5)
        await first.until(lambda: first.all("costs") and first.all("starting") and first.all("results")[1:])
        if how != "falls silent":
            first.responses.put_nowait(
                StatusCode.UNAVAILABLE if how == "fails" else work.WorkResponse(closing=True)
            )

        second = await script.open_stream()
        assert sorted(set(second.all("heartbeats"))) == ["confirms", "runs"]
        assert [result.token for result in second.all("results")] == ["ended"]
        assert second.all("costs") == [work.TaskCost(token="runs", cost_units=5)]
        assert second.all("starting") == ["confirms"]
        if how == "closes":
            assert not first.closed_by_worker
            first.acknowledge_all()
            await first.until(lambda: first.closed_by_worker)
        scene.end("runs", "confirms")
        assert (await second.result("runs")).cost_units == 5
        assert (await second.result("confirms")).output_json == "{}"

    scripted(check)()


@scripted
async def test_an_outage_is_logged_once(weir: AsyncWeir, script: Script) -> None:
    with pytest.MonkeyPatch.context() as patch:
        logged: list[object] = []
        patch.setattr("weir._worker.trouble.log.error", lambda *words: logged.append(words))
        stream = await Scene().start(weir, script)
        for _ in range(3):
            stream.responses.put_nowait(StatusCode.UNAVAILABLE)
            stream = await script.open_stream()
        assert len(logged) == 1


@scripted
async def test_streams_share_the_window_and_carry_their_own_tasks(_: AsyncWeir, script: Script) -> None:
    async with serving() as other, AsyncWeir([script.address, other.address]) as weir:
        scene = Scene()
        busy, idle = await scene.start(weir, script, concurrency=8), await other.open_stream()
        await busy.until(lambda: busy.slots[-1] == 4)
        assert busy.requests[0].hello.state_cache_bytes == 32 * 2**20
        busy.send(*map(leased, "abcd"))
        await busy.until(lambda: busy.slots[-1] == 6)
        await idle.until(lambda: idle.slots[-1] == 2)
        idle.send(leased("e"))
        scene.end(*"abcde")
        await asyncio.gather(idle.result("e"), *map(busy.result, "abcd"))


def test_shares_add_up_to_the_window() -> None:
    numbers = random.Random(1)
    for _ in range(1000):
        size, held = numbers.randrange(40), [numbers.randrange(12) for _ in range(numbers.randint(1, 5))]
        slots = shares(size, held)
        rooms = [mine - taken for mine, taken in zip(slots, held, strict=True)]
        assert sum(slots) == size
        assert max(rooms) <= 0 if sum(held) >= size else 0 <= min(rooms) >= max(rooms) - 1


@scripted
async def test_starts_are_confirmed_one_at_a_time_at_first(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script)
    stream.acks = False
    tokens = [str(at) for at in range(12)]
    stream.send(*(leased(token, confirm_start=True) for token in ["stale", *tokens]))
    await stream.until(lambda: stream.all("starting"))
    stream.send(stale_tokens=["stale"], acked_ids=[request.id for request in stream.requests])
    assert (await stream.result("stale")).HasField("release_after")
    await stream.until(lambda: "0" in stream.all("starting"))
    assert not scene.tasks
    stream.acknowledge_all()
    await scene.began(*tokens)
    assert [len(request.starting) for request in stream.requests if request.starting][:10] == [1] * 9 + [2]
    scene.end(*tokens)


@scripted
async def test_suspects_are_kept_apart_and_others_pass_them(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script)
    stream.send(suspect("a", 2), suspect("strict", 1), suspect("b", 9), suspect("c", 9), leased("plain"))
    await scene.began("a", "b", "plain")
    # Waiting as a suspect is no reason to be released.
    await asyncio.sleep(1.3)
    assert (stream.all("starting"), stream.all("results")) == (["a", "b"], [])
    scene.end("a")
    await scene.began("c")
    assert "strict" not in stream.all("starting")
    scene.end("b", "c", "plain", "strict")
    assert (await stream.result("strict")).output_json == "{}"


@pytest.mark.parametrize("others_end", [True, False])
def test_a_suspect_that_must_be_alone_empties_the_worker(others_end: bool, monkeypatch: Any) -> None:
    async def check(weir: AsyncWeir, script: Script) -> None:
        scene = Scene()
        stream = await scene.start(weir, script)
        stream.send(leased("runs"))
        await scene.began("runs")
        stream.send(leased("before"), suspect("alone", 1, alone=True), leased("after"))
        assert all([(await stream.result(token)).HasField("release_after") for token in ("before", "after")])
        assert (stream.slots[-1], stream.all("starting")) == (0, [])
        if others_end:
            scene.end("runs")
        else:
            monkeypatch.setattr(line, "MAX_WAIT_TO_BE_ALONE_S", 0)
        await scene.began("alone")
        assert stream.slots[-1] == 0
        scene.end("alone", "runs")
        await stream.until(lambda: stream.slots[-1] > 0)

    scripted(check)()


@scripted
async def test_each_task_gets_its_own_copy_of_the_state_as_it_left_it(
    weir: AsyncWeir, script: Script
) -> None:
    def update(token: str, reset: bool = False, **values: str) -> work.LeasedTask:
        members = [work.StateMember(key_json=f'"{key}"', value_json=value) for key, value in values.items()]
        return leased(token, run_id="run", state_update=work.StateUpdate(reset=reset, members=members))

    scene = Scene()
    stream = await scene.start(weir, script)
    tasks = update("a", True, x="[1]", y="1"), update("stale", z="3"), update("b", y="2"), update("c", True)
    stream.send(*tasks, stale_tokens=["stale"], forget_run_ids=["run"])
    await scene.began(*"abc")
    scene.states["a"]["x"].clear()
    assert scene.states == {"a": {"x": [], "y": 1}, "b": {"x": [1], "y": 2, "z": 3}, "c": {}}
    scene.end(*"abc")


@scripted
async def test_results_share_requests_of_a_bounded_size(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script, concurrency=400)
    tokens = [str(at) for at in range(300)]
    stream.send(*map(leased, [*tokens, "big", "bigger", "too big"]))
    await scene.began(*tokens, "too big")
    scene.end(*tokens)
    for token, size in (("big", 3_000_000), ("bigger", 3_000_000), ("too big", 9_000_000)):
        scene.end(token, how={"text": "x" * size}.copy)
    await stream.until(lambda: len(stream.all("results")) == 303)
    assert 1 < max(len(request.results) for request in stream.requests) <= 128
    assert "too many for a request" in (await stream.result("too big")).error.message


@scripted
async def test_costs_are_gathered_and_count_whenever_they_come(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script)
    stream.send(leased("a"), leased("b"))
    await scene.began("a", "b")
    scene.end("a", how=lambda: scene.tasks["a"].report_cost(4))
    assert (await stream.result("a")).cost_units == 4
    for _ in range(1000):
        scene.tasks["b"].report_cost(1)
    await stream.until(lambda: work.TaskCost(token="b", cost_units=1000) in stream.all("costs"))
    assert len(stream.all("costs")) < 10
    assert {cost.token for cost in stream.all("costs")} == {"b"}
    scene.end("b")
    scene.tasks["a"].report_cost(1)
    await scene.worker.stop()
    assert stream.all("costs")[-1] == work.TaskCost(token="a", cost_units=5)
    scene.tasks["a"].report_cost(1)
    for answer in (StatusCode.UNAVAILABLE, work.HeartbeatResponse()):
        assert (await script.expect("Heartbeat", answer)).costs[0].cost_units == 6


@pytest.mark.parametrize("timeout", [None, Duration(nanos=10**7)])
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
        scene = Scene()
        stream = await scene.start(weir, script)
        stream.send(leased("a", lease=Duration(nanos=2 * 10**8), timeout=timeout))
        await scene.began("a")
        stream.send(stale_tokens=[] if timeout else ["a"])
        await stream.until(lambda: len(stream.all("heartbeats")) >= 2)
        stream.send(stale_tokens=["a"])
        await stream.until(lambda: len(stream.all("heartbeats")) >= 4)
        scene.end("a", how=end)
        result = await stream.result("a")
        assert (result.WhichOneof("outcome"), result.interrupted) == (outcome, interrupted)
        assert scene.cancellations["a"] == 1

    scripted(check)()


@scripted
async def test_an_abandoned_handler_is_released_and_then_reported_by_unary_calls(
    weir: AsyncWeir, script: Script
) -> None:
    scene = Scene()
    stream = await scene.start(weir, script)
    stream.send(leased("slow"), leased("quick"))
    await scene.began("slow", "quick")
    stream.acks = False
    stopped = asyncio.create_task(scene.worker.stop(timedelta()))
    for token in ("slow", "quick"):
        release = await stream.result(token)
        assert (release.HasField("release_after"), release.still_running) == (True, True)
    scene.end("quick")
    await asyncio.sleep(0.1)
    assert (len(stream.all("results")), script.calls.empty()) == (2, True)
    stream.acknowledge_all()
    assert (await script.expect("Heartbeat", work.HeartbeatResponse())).tokens == ["slow"]
    assert (await script.expect("ReportTasks", work.ReportTasksResponse())).results[0].token == "quick"
    await stopped
    scene.end("slow")
    for answer in (StatusCode.UNAVAILABLE, work.ReportTasksResponse()):
        (result,) = (await script.expect("ReportTasks", answer)).results
        assert (result.token, result.output_json, result.interrupted) == ("slow", "{}", True)


@pytest.mark.parametrize("is_revoked", [True, False])
def test_handlers_that_do_not_return_are_reported(is_revoked: bool, monkeypatch: Any, caplog: Any) -> None:
    monkeypatch.setattr(load, "OVERDUE_S" if is_revoked else "STALL_S", 0.2)

    async def check(weir: AsyncWeir, script: Script) -> None:
        scene = Scene()
        stream = await scene.start(weir, script, concurrency=1)
        stream.send(leased("stuck"))
        await scene.began("stuck")
        stream.send(stale_tokens=["stuck"] if is_revoked else [])
        await stream.until(lambda: stream.requests[-1].load.stalled)
        sent = stream.requests[-1].load
        assert (sent.busy_slots, sent.overdue_slots, sent.longest_handler) == (1, is_revoked, "act")
        scene.end("stuck")
        await stream.until(lambda: stream.requests[-1].load == work.WorkerLoad(slots=1))

    scripted(check)()
    assert ["overdue" in line for line in caplog.messages] == [True] * is_revoked + [False]
    assert all("handler 'act' of run stuck has not returned" in line for line in caplog.messages)


def test_the_window_stops_growing_beside_busy_threads_and_falls_when_late() -> None:
    window = Window(256)
    for lag_s, size in ((0.05, 16), (0.05, 16), (0.05, 16), (0, 16), (0, 32), (0, 64)):
        window.note_lag(lag_s)
        window.grow(window.size)
        assert window.size == size
    window.note_delay(0.25, running=0)
    window.grow(1)
    assert window.size == 1


@scripted
async def test_no_heartbeat_follows_a_result(weir: AsyncWeir, script: Script) -> None:
    scene = Scene()
    stream = await scene.start(weir, script)
    stream.acks = False
    stream.send(*(leased(token, lease=Duration(nanos=10**8)) for token in ("ends", "runs")))
    scene.end("ends")
    await stream.result("ends")
    stream.requests.clear()
    await stream.until(lambda: stream.all("heartbeats").count("runs") >= 3)
    heartbeats = set(stream.all("heartbeats"))
    stream.send(acked_ids=range(1, 100))
    stream.acks = True
    scene.end("runs")
    assert heartbeats == {"runs"}


@scripted
async def test_a_step_call_follows_its_task_to_another_stream(weir: AsyncWeir, script: Script) -> None:
    @handler
    async def act(state: State, task: AsyncTask) -> State:
        return {"sum": await task.step("add", lambda _: 1 + 2)}

    weir.worker(act)
    first = await script.open_stream()
    first.send(leased("a"))
    await first.until(lambda: first.all("step_calls"))
    first.responses.put_nowait(StatusCode.UNAVAILABLE)

    second = await script.open_stream()
    (call,) = second.all("step_calls")
    assert [call] == first.all("step_calls")
    assert (call.key, call.end.output_json, second.all("results")) == ("add", "3", [])
    second.send(step_replies=[StepReply(id=call.id, state=STEP_STATE_DONE)] * 2)
    assert (await second.result("a")).output_json == '{"sum":3}'
