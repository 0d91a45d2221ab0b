"""What handlers may do, without harm to their worker or to each other."""

import asyncio
import sys
import time
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from typing import Any

import pytest
from google.protobuf.duration_pb2 import Duration
from script import Script, leased, scripted
from test_types import result_of

from weir import AsyncWeir, PermanentError, ReleaseTask, State, Task, Weir, handler

tenant: ContextVar[str] = ContextVar("tenant", default="nobody")


def swap_tenant(state: State, task: Task) -> State:
    before = tenant.get()
    tenant.set(task.run_id)
    return {"before": before}


async def swap_tenant_async(state: State, task: Task) -> State:
    return swap_tenant(state, task)


@pytest.mark.parametrize("function", [swap_tenant, swap_tenant_async])
def test_each_attempt_has_a_context_of_its_own(function: Any) -> None:
    async def check(weir: AsyncWeir, script: Script) -> None:
        weir.worker(handler(name="act")(function), concurrency=1)
        stream = await script.open_stream()
        for token in "abcdefgh":
            stream.send(leased(token))
            assert (await stream.result(token)).output_json == '{"before":"nobody"}'

    scripted(check)()


def test_an_async_function_behind_a_decorator_is_awaited_in_the_decorators_context() -> None:
    def bare(state: State, task: Task) -> Any:
        tenant.set("decorator")
        return swap_tenant_async(state, task)

    async def forgetful(state: State, task: Task) -> Any:
        return bare(state, task)

    class Object:
        async def __call__(self, state: State, task: Task) -> Any:
            return await bare(state, task)

    wrapped = wraps(swap_tenant_async)(lambda *args: bare(*args))
    blocking = wraps(swap_tenant_async)(lambda *args: asyncio.run(bare(*args)))
    for function in (bare, wrapped, blocking, forgetful, Object()):
        assert result_of(function).output_json == '{"before":"decorator"}'


def test_a_decorated_async_function_is_cancelled() -> None:
    result = result_of(lambda state, task: asyncio.sleep(1000), timeout=Duration(nanos=10**8))
    assert (result.error.message, result.interrupted) == ("asyncio.exceptions.CancelledError", True)


class Unusual(BaseException):
    pass


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), Unusual(), asyncio.CancelledError()])
def test_no_error_in_a_sub_task_freezes_the_blocking_client(error: BaseException) -> None:
    async def fail() -> None:
        raise error

    @handler
    async def act(state: State, task: Task) -> None:
        if task.step_name == "awaits":
            await asyncio.create_task(fail())
        elif task.step_name == "forgets":
            asyncio.get_running_loop().call_soon(sys.exit)

    async def check(_: AsyncWeir, script: Script) -> None:
        weir = Weir(script.address)
        weir.worker(act)
        stream = await script.open_stream()
        for token in ("awaits", "forgets", "healthy"):
            stream.send(leased(token))
            assert (type(error).__name__ in (await stream.result(token)).error.message) == (token == "awaits")
        await asyncio.to_thread(weir.close)

    scripted(check)()


def caused(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def circular() -> BaseException:
    first = OSError("first")
    return caused(first, caused(OSError("second"), first))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (caused(OSError("outer"), caused(ValueError("inner"), TimeoutError())), "outer: inner: TimeoutError"),
        (caused(OSError("failed (inner)"), ValueError("inner")), "OSError: failed (inner)"),
        (circular(), "OSError: first: second"),
        (ExceptionGroup("group", [OSError("one!"), OSError("two!")]), "(2 sub-exceptions): one!: two!"),
    ],
)
def test_an_error_is_recorded_with_its_causes(error: BaseException, message: str) -> None:
    def act(state: State, task: Task) -> None:
        raise error

    assert result_of(act).error.message.endswith(message)


def test_a_permanent_error_is_recorded_as_its_own_words() -> None:
    def act(state: State, task: Task) -> None:
        raise PermanentError("declined")

    assert result_of(act).error.message == "declined"


def test_a_task_group_hides_neither_a_permanent_error_nor_a_release() -> None:
    def raising(*errors: Exception) -> Any:
        def act(state: State, task: Task) -> None:
            raise ExceptionGroup("group", errors)

        return result_of(act)

    assert raising(PermanentError()).error.permanent
    assert not raising(PermanentError(), OSError()).error.permanent
    assert raising(ReleaseTask(timedelta(seconds=3))).release_after.seconds == 3


@scripted
async def test_a_blocked_loop_holds_up_neither_results_nor_heartbeats(_: AsyncWeir, script: Script) -> None:
    @handler
    async def act(state: State, task: Task) -> None:
        while task.step_name == "blocks" and not task.stopped.is_set():
            time.sleep(0.01)  # noqa: ASYNC251

    weir = Weir(script.address)
    weir.worker(act)
    stream = await script.open_stream()
    stream.send(leased("quick"), leased("blocks", lease=Duration(seconds=1)), leased("behind"))
    assert (await stream.result("quick")).output_json == "{}"
    behind = await stream.result("behind")
    assert (behind.HasField("release_after"), behind.interrupted) == (True, False)
    await stream.until(lambda: stream.all("heartbeats").count("blocks") >= 3)
    assert stream.slots[-1] == 1
    stream.send(stale_tokens=["blocks"])
    assert (await stream.result("blocks")).interrupted
    await asyncio.to_thread(weir.close)
