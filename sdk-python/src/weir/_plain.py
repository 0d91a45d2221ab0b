"""The blocking API: the asyncio one, run on a background thread."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from weir._artifacts import Artifacts, AsyncArtifacts
from weir._callers import BLOCKING, wait_on
from weir._client import AsyncWeir
from weir._dispatcher import DispatchOptions
from weir._json import Data
from weir._run import AsyncDispatchedRun, AsyncRunHandle, Result
from weir._threads import CLIENT_LOOP, HANDLER_LOOP
from weir._transport.options import ClientOptions
from weir._worker.handle import AsyncWorker
from weir._workflow import Target

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


def _client_loop() -> asyncio.AbstractEventLoop:
    if HANDLER_LOOP.is_current or CLIENT_LOOP.is_current:
        raise RuntimeError("Weir would block its own event loop: use AsyncWeir in an async handler")
    return CLIENT_LOOP.get()


def _wait(work: Coroutine[Any, Any, T]) -> T:
    try:
        loop = _client_loop()
    except RuntimeError:
        work.close()
        raise
    return wait_on(loop, work)


class _Facade(Generic[T]):
    def __init__(self, inner: T) -> None:
        self._inner = inner


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[_Facade[Any], P], R]:
    @wraps(method)
    def call(self: _Facade[Any], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return _wait(method(self._inner, *args, **kwargs))

    return call


def _wrapped(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T] | T], facade: Callable[[T], R]
) -> Callable[Concatenate[_Facade[Any], P], R]:
    """For a method whose result needs a facade of its own."""

    @wraps(method)
    async def on_loop(inner: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: Any = method(inner, *args, **kwargs)
        return facade(await result if asyncio.iscoroutine(result) else result)

    return _blocking(on_loop)


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate[_Facade[Any], P], Generator[R, None, None]]:
    @wraps(method)
    def call(self: _Facade[Any], /, *args: P.args, **kwargs: P.kwargs) -> Generator[R, None, None]:
        # Once it is dropped, the event loop closes it, and with it any stream.
        items = method(self._inner, *args, **kwargs)

        async def take() -> R | None:
            return await anext(items, None)

        while (item := _wait(take())) is not None:
            yield item

    return call


class RunHandle(_Facade[AsyncRunHandle]):
    """Names a run. Of its status, it keeps only the visit of a gate that the program has last seen."""

    # Written out, as `Weir.execute` is, since a type checker loses the default of `Result` in `_blocking`.
    def result(self, timeout: timedelta | None = None, *, result_type: type[Result] | None = None) -> Result:
        """Waits for the final state. Raises `RunFailedError`, `RunCancelledError` or `TimeoutError`."""
        return _wait(self._inner.result(timeout, result_type=result_type))

    status = _blocking(AsyncRunHandle.status)
    signal = _blocking(AsyncRunHandle.signal)
    answer_gate = _blocking(AsyncRunHandle.answer_gate)
    cancel = _blocking(AsyncRunHandle.cancel)
    retry = _blocking(AsyncRunHandle.retry)
    set_budget = _blocking(AsyncRunHandle.set_budget)
    pause = _blocking(AsyncRunHandle.pause)
    resume = _blocking(AsyncRunHandle.resume)
    export = _blocking(AsyncRunHandle.export)
    history = _iterating(AsyncRunHandle.history)
    watch = _iterating(AsyncRunHandle.watch)
    events = _iterating(AsyncRunHandle.events)
    stream = _iterating(AsyncRunHandle.stream)
    create_token = _blocking(AsyncRunHandle.create_token)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(AsyncArtifacts(self._inner._connection, self._inner._run, BLOCKING, _client_loop))


class DispatchedRun(RunHandle):
    def __init__(self, inner: AsyncDispatchedRun) -> None:
        super().__init__(inner)
        self.id = inner.id
        self.created = inner.created
        self.mismatch = inner.mismatch
        self.duplicate_signal = inner.duplicate_signal


class Worker(_Facade[AsyncWorker]):
    """Works in the background. Made by `Weir.worker`."""

    def __init__(self, inner: AsyncWorker) -> None:
        super().__init__(inner)
        self.id = inner.id

    stop = _blocking(AsyncWorker.stop)
    wait = _blocking(AsyncWorker.wait)


class Weir(_Facade[AsyncWeir]):
    """A blocking client, which any number of threads may share. It connects on first use."""

    def __init__(self, address: str | Sequence[str] | None = None, **options: Unpack[ClientOptions]) -> None:
        super().__init__(AsyncWeir(address, **options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    register = _blocking(AsyncWeir.register)
    get_definition = _blocking(AsyncWeir.get_definition)
    dispatch = _wrapped(AsyncWeir.dispatch, DispatchedRun)
    list_runs = _iterating(AsyncWeir.list_runs)
    watch_runs = _iterating(AsyncWeir.watch_runs)
    call = _blocking(AsyncWeir.call)
    stream = _iterating(AsyncWeir.stream)
    worker = _wrapped(AsyncWeir.worker, Worker)
    close = _blocking(AsyncWeir.close)

    def execute(
        self,
        workflow: Target,
        input: Data | None = None,
        *,
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Result:
        """Dispatches, and waits for the final state. A short run takes a single call."""
        return _wait(
            self._inner.execute(workflow, input, timeout=timeout, result_type=result_type, **options)
        )

    def run(self, run_id: str) -> RunHandle:
        return RunHandle(self._inner.run(run_id))

    def run_by_key(self, idempotency_key: str) -> RunHandle:
        return RunHandle(self._inner.run_by_key(idempotency_key))
