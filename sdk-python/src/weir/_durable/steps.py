"""Names, replays and runs the steps of one attempt."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from time import monotonic
from typing import Any

from weir._callers import AWAITING, Caller
from weir._durable import options, results
from weir._durable.failures import Failures, errors_behind
from weir._durable.keys import Keys, digest_of, escaped, key_of_try
from weir._durable.link import Link
from weir._durable.scope import Scope
from weir._durable.turns import LIVE, Turns
from weir._durable.waits import Waits
from weir._errors import invalid
from weir._handler import ReleaseTask
from weir._messages import MAX_BATCH_BYTES
from weir._signature import result_type_of
from weir._step import Step, Stream
from weir._steps import Retry
from weir._worker.open_steps import OpenStep
from weir.v1.handler_step_pb2 import StepEnd, StepWait, StoredStep

Ended = tuple[StoredStep, BaseException | None]
"""How a step ended, and what its function raised if that was just now."""


class Steps:
    """Steps and waits take their keys when they are called, as asyncio may start tasks in any order."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.failures = Failures()
        self._keys = Keys()
        self._stored: dict[str, StoredStep] = {}
        self._open: set[OpenStep] = set()
        self._turns: dict[asyncio.AbstractEventLoop, Turns] = {}

    async def load(self, caller: Caller) -> None:
        """Call it before the handler, so that no branch of a replay can get ahead while another loads."""
        self._stored = await self.link.ask(caller, self.link.ledger.load)
        self.link.check_wanted()

    def step(
        self,
        caller: Caller,
        name: str,
        function: Callable[[Step], object],
        *,
        cost_units: int = 0,
        limit_group: str = "",
        limit_group_value: str = "",
        retry: Retry | None = None,
        result_type: Any = None,
    ) -> Coroutine[Any, Any, Any]:
        if not callable(function):
            raise invalid(f"the step {name!r} needs a function, not a {type(function).__name__}")
        start = options.start(cost_units, limit_group, limit_group_value)
        as_type = result_type or result_type_of(function, name)
        max_attempts = options.max_attempts(retry)
        outer = self.link.scope
        key = self._next_key(outer, escaped("a step's name", name), start is not None or max_attempts > 1)

        async def perform(attempt: int, step: OpenStep) -> Ended:
            if stored := await self.link.begin(caller, step, start):
                return stored, None
            holds = start is not None or (outer is not None and outer.holds)
            scope = Scope(self.link, step, key, cost_units, holds)
            return await self._perform(
                caller, scope, partial(function, self._context(scope, key, attempt)), as_type
            )

        async def run() -> Any:
            """Each try is stored as a step, and each pause as a wait. So a crash forgets neither."""
            tried: list[str] = []
            for attempt in range(1, max_attempts + 1):
                tried.append(key_of_try(key, attempt))
                stored, cause = await self._within(caller, tried[-1], outer, partial(perform, attempt))
                if (
                    not (retry and stored.HasField("error"))
                    or stored.error.permanent
                    or attempt == max_attempts
                ):
                    break
                tried.append(f"{tried[-1]}~pause")
                await self._wait(caller, tried[-1], outer, options.backoff(retry, attempt))
            return self._result(stored, tried, as_type, cause)

        return run()

    @property
    def waits(self) -> Waits:
        return Waits(self._named_wait)

    def _named_wait(
        self, caller: Caller, name: str, wait: StepWait, as_type: Any
    ) -> Coroutine[Any, Any, Any]:
        # It would otherwise fail the request that carries it, with the calls of other tasks.
        if (size := wait.ByteSize()) > MAX_BATCH_BYTES:
            raise invalid(f'the wait "{name}" takes {size} bytes, which is too many')
        outer = self.link.scope
        key = self._next_key(outer, name, True)

        async def run() -> Any:
            stored, _ = await self._wait(caller, key, outer, wait)
            return self._result(stored, [key], as_type, None)

        return run()

    def count_use(self, name: str) -> int:
        """Numbers something that is no step, such as an agent's run, in the way that steps are numbered."""
        outer = self.link.scope
        return (outer.keys if outer else self._keys).count_use(f"count:{name}")

    def _next_key(self, outer: Scope | None, name: str, may_wait: bool) -> str:
        # A step that waited inside one that holds room could be waiting for that very room.
        if may_wait and outer and outer.holds:
            holder = f'"{outer.step.key}", which has a cost or a group'
            raise invalid(f'"{name}" cannot wait, reserve or join a group inside {holder}')
        self.failures.step_begun()
        return (outer.keys if outer else self._keys).next(name)

    def _context(self, scope: Scope, key: str, attempt: int) -> Step:
        link = self.link
        step_id = f"{link.attempt.leased.task_id}-{digest_of(key)}"
        stream = Stream(partial(link.write, scope=scope))
        return Step(step_id, attempt, stream, partial(link.report_cost, scope=scope))

    def _result(self, stored: StoredStep, keys: list[str], as_type: Any, cause: BaseException | None) -> Any:
        if not stored.HasField("output_json"):
            raise self.failures.error_of(stored, keys) from cause
        return results.parsed(stored.output_json, as_type)

    async def _wait(self, caller: Caller, key: str, outer: Scope | None, wait: StepWait) -> Ended:
        async def act(step: OpenStep) -> Ended:
            return await self.link.ask(caller, self.link.ledger.wait, step, wait), None

        return await self._within(caller, key, outer, act)

    async def _within(
        self,
        caller: Caller,
        key: str,
        outer: Scope | None,
        act: Callable[[OpenStep], Coroutine[Any, Any, Ended]],
    ) -> Ended:
        link = self.link
        link.check_wanted()
        step = OpenStep(key, outer.step if outer else None)
        self._open.add(step)
        link.post(link.ledger.open, step)
        try:
            stored = self._stored.pop(key, None)
            ended = (stored, None) if stored else await act(step)
            # Threads have no order that a replay could keep.
            if caller is AWAITING and (stored or len(self._open) > 1):
                loop = asyncio.get_running_loop()
                await self._turns.setdefault(loop, Turns(loop)).take(stored.sequence if stored else LIVE)
            return ended
        finally:
            self._open.discard(step)
            link.post(link.ledger.close, step)

    async def _perform(self, caller: Caller, scope: Scope, work: Callable[[], object], as_type: Any) -> Ended:
        began_s = monotonic()
        cause: BaseException | None = None
        try:
            with scope.entered():
                result = work()
                if caller is AWAITING and inspect.isawaitable(result):
                    result = await scope.cancellable(result)
        except Exception as error:
            if self._breaks_off(error):
                await self.link.end(caller, scope, StepEnd(), began_s)
                raise
            end, cause = results.raised(error), error
        except BaseException:
            # A caller that is cancelled must not wait. The ledger keeps the step open until this is stored.
            self.link.post_end(scope, StepEnd(), began_s, lambda _: None)
            raise
        else:
            end = results.returned(result, as_type)
        return await self.link.end(caller, scope, end, began_s), cause

    def _breaks_off(self, error: Exception) -> bool:
        """These say nothing of the step, which the next attempt takes up again."""
        is_released = any(isinstance(each, ReleaseTask) for each in errors_behind(error))
        return is_released or self.link.attempt.stopped.is_set() or self.failures.is_behind(error)
