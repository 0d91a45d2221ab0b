"""What is particular to Python. The conformance suite has the rules that every SDK shares."""

import asyncio
import gc
import io
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import wraps
from typing import Any
from uuid import uuid4

import pytest
from live import PATIENCE, chunks_of, eventually, keys_of, kinds_of, start, until_suspended

from weir import (
    AsyncTask,
    Budget,
    RunFailedError,
    State,
    Step,
    StepFailedError,
    Task,
    Verdict,
    Weir,
    WeirError,
    Workflow,
    handler,
)


@dataclass
class Invoice:
    due: date
    total: Decimal


INVOICE = Invoice(date(2030, 1, 2), Decimal("0.10"))


class Held:
    """Stands for whatever a handler keeps in its variables."""


@pytest.fixture
def without_collection() -> Iterator[None]:
    gc.disable()
    yield
    gc.enable()


def test_results_have_their_declared_types_at_first_and_on_replay(weir: Weir) -> None:
    seen: list[object] = []

    def bill(_: Step) -> list[Invoice]:
        return [INVOICE]

    @handler
    def act(state: State, task: Task) -> None:
        seen.append(task.step("declared", bill))
        seen.append(task.step("given", lambda _: INVOICE, result_type=Invoice))
        seen.append(task.step("untyped", lambda _: (INVOICE.due,)))
        seen.append(task.ask("send", result_type=Invoice))

    run = start(weir, act, slots=1)
    until_suspended(run)
    run.answer_gate("approve", INVOICE, step="send")
    run.result(PATIENCE)
    assert seen == [*[[INVOICE], INVOICE, ["2030-01-02"]] * 2, Verdict(True, INVOICE)]


def test_a_result_that_cannot_be_stored_fails_for_good(weir: Weir) -> None:
    @handler
    def act(state: State, task: Task) -> None:
        task.step("fetch", lambda _: {"body": b"bytes"})

    run = start(weir, act)
    with pytest.raises(RunFailedError, match=r"result\.body is not JSON"):
        run.result(PATIENCE)
    assert kinds_of(run).count("task_leased") == 1


@pytest.mark.usefixtures("without_collection")
@pytest.mark.parametrize("kind", ["plain", "async", "decorated"])
def test_a_suspended_handler_is_unwound_and_freed_and_can_do_nothing_more(weir: Weir, kind: str) -> None:
    seen: list[str] = []
    held: list[weakref.ref[Held]] = []

    def last_words(task: Task | AsyncTask) -> list[Callable[[], Any]]:
        task.stream.write("late")
        task.report_cost(50)
        return [
            lambda: task.step("late", lambda _: seen.append("late")),
            lambda: task.artifacts.write("late", ""),
        ]

    def plain(state: State, task: Task) -> None:
        held.append(weakref.ref(_kept := Held()))
        try:
            task.step("outer", lambda _: task.wait_for_signal("go"))
        except Exception:
            seen.append("caught")
        except BaseException:
            for call in last_words(task):
                with suppress(BaseException):
                    call()
            seen.append("unwound")
            raise RuntimeError("a framework's own error") from None

    async def awaiting(state: State, task: AsyncTask) -> None:
        held.append(weakref.ref(_kept := Held()))
        try:
            await task.step("outer", lambda _: task.wait_for_signal("go"))
        except Exception:
            seen.append("caught")
        except BaseException:
            for call in last_words(task):
                with suppress(BaseException):
                    await call()
            seen.append("unwound")

    decorated = wraps(awaiting)(lambda state, task: awaiting(state, task))
    functions: dict[str, Any] = {"plain": plain, "async": awaiting, "decorated": decorated}
    run = start(weir, handler(functions[kind]), slots=1)
    until_suspended(run)
    eventually(lambda: held[0]() is None)
    run.signal("go")
    run.result(PATIENCE)
    assert (seen, keys_of(run), chunks_of(run)) == (["unwound"], ["outer/signal:go", "outer"], [])
    assert not run.status().artifacts
    assert run.status().budget.usage.cost_units < 50
    assert "task_failed" not in kinds_of(run)


def test_a_suspension_lets_the_tasks_of_a_group_clean_up(weir: Weir) -> None:
    cleaned = threading.Event()

    async def branch(task: AsyncTask) -> None:
        try:
            await task.wait_for_signal("go")
        finally:
            await asyncio.sleep(0.2)
            cleaned.set()

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(branch(task))

    until_suspended(start(weir, act, slots=1))
    assert cleaned.wait(5)


def test_branches_that_share_a_name_keep_their_own_results_on_replay(weir: Weir) -> None:
    seen: list[list[str]] = []

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        async def branch(name: str, time_s: float) -> str:
            await asyncio.gather(task.step(name, lambda _: asyncio.sleep(time_s)))
            return await task.step("shared", lambda _: name)

        seen.append([*await asyncio.gather(branch("slow", 0.4), branch("middle", 0.2), branch("quick", 0))])
        if task.attempt == 1:
            raise RuntimeError("crash")

    start(weir, act).result(PATIENCE)
    assert seen == [["slow", "middle", "quick"]] * 2


def test_a_cancelled_step_is_charged_and_frees_its_reservation(weir: Weir) -> None:
    @handler
    async def act(state: State, task: AsyncTask) -> State:
        async def hang(step: Step) -> None:
            step.report_cost(3)
            limit.reschedule(0)
            await asyncio.Event().wait()

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await task.step("hang", hang, cost_units=10)
        return {"next": await task.step("next", lambda _: 1, cost_units=10)}

    run = start(weir, act, budget=Budget(max_cost_units=14))
    run.result(PATIENCE)
    assert (run.status().budget.usage.cost_units, keys_of(run)[-1]) == (13, "next")


def test_a_step_that_outlives_its_worker_is_charged_and_its_handler_ends(weir: Weir) -> None:
    began, may_end, ended = threading.Event(), threading.Event(), threading.Event()

    def linger(step: Step) -> None:
        began.set()
        may_end.wait()
        step.report_cost(7)

    @handler
    def act(state: State, task: Task) -> None:
        try:
            task.step("linger", linger, cost_units=2)
        finally:
            ended.set()

    flow = Workflow("outlived", queue=str(uuid4())).step(act)
    worker, run = weir.worker(flow), weir.dispatch(flow)
    assert began.wait(PATIENCE.total_seconds())
    worker.stop(timedelta())
    may_end.set()
    assert ended.wait(PATIENCE.total_seconds())
    eventually(lambda: run.status().budget.usage.cost_units == 7)


def test_a_step_that_outlives_its_handler_is_cancelled_with_its_run(weir: Weir) -> None:
    ended, cancelled = threading.Event(), threading.Event()

    async def hang(_: Step) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        try:
            await asyncio.gather(task.step("hang", hang), task.step("fail", lambda _: 1 / 0))
        finally:
            ended.set()

    run = start(weir, act)
    assert ended.wait(PATIENCE.total_seconds())
    assert not cancelled.wait(0.2)
    run.cancel()
    assert cancelled.wait(PATIENCE.total_seconds())


def test_a_step_in_an_except_block_fails_on_its_own_account(weir: Weir) -> None:
    calls: list[str] = []

    @handler
    def act(state: State, task: Task) -> None:
        def call(name: str) -> None:
            calls.append(name)
            if task.attempt == 1:
                raise KeyError(name)

        try:
            task.step("first", lambda _: call("first"))
        except StepFailedError as error:
            calls.append(error.error_type)
            task.step("fallback", lambda _: call("fallback"))

    start(weir, act).result(PATIENCE)
    assert calls == ["first", "KeyError", "fallback", "KeyError", "fallback"]


def test_artifacts_come_from_files_and_iterators_and_whole_or_not_at_all(weir: Weir) -> None:
    data = bytes(range(256)) * 5000

    def broken() -> Iterator[bytes]:
        yield data
        raise OSError("the disk has gone")

    @handler
    async def act(state: State, task: AsyncTask) -> None:
        await task.wait_for_signal("go")

        async def doubled() -> AsyncIterator[bytes]:
            async for piece in task.artifacts.stream("file"):
                yield piece * 2

        await task.artifacts.write("doubled", doubled())

    run = start(weir, act, budget=Budget(max_artifact_bytes=3 * len(data)))
    run.artifacts.write("file", io.BytesIO(data))
    with pytest.raises(OSError, match="has gone"):
        run.artifacts.write("file", broken())
    with pytest.raises(WeirError, match="max_artifact_bytes"):
        run.artifacts.write("large", [data] * 20)
    run.signal("go")
    run.result(PATIENCE)
    assert b"".join(run.artifacts.stream("file")) == data
    sizes = {each.name: each.size_bytes for each in run.status().artifacts}
    assert sizes == {"file": len(data), "doubled": 2 * len(data)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda task: task.step("", print), "1 to 256 bytes"),
        (lambda task: task.step("a", print, cost_units=-1), "a cost must be"),
        (lambda task: task.step("a", print, limit_group_value="b"), "needs a limit_group"),
        (lambda task: task.step("a", "b"), "needs a function"),
        (lambda task: task.step("a", lambda _: asyncio.sleep(0)), "needs an async handler"),
        (lambda task: task.sleep(3), "timedelta"),
        (lambda task: task.sleep(timedelta(seconds=-1)), "negative"),
        (lambda task: task.ask("a", kind="quiz"), "a gate's kind"),
        (lambda task: task.wait_for_signal("a", timeout=timedelta()), "was refused"),
        (lambda task: task.wait_for_workflows("id"), "list of strings"),
        (lambda task: task.stream.write("x" * 300_000), "a chunk takes"),
    ],
)
def test_bad_input_is_refused(weir: Weir, call: Callable[[Task], object], message: str) -> None:
    @handler
    def act(state: State, task: Task) -> State:
        with pytest.raises(WeirError) as refusal:
            call(task)
        return {"message": str(refusal.value)}

    assert message in start(weir, act).result(PATIENCE)["message"]
