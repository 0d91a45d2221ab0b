from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    AgentStreamEvent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import WrapRunHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    ModelRequestParams,
)
from pydantic_ai.models import Model

from weir._handler import PermanentError
from weir._messages import check_cost, check_name, duration
from weir._steps import Retry
from weir._task import CURRENT_STEPS
from weir.pydantic_ai._approvals import approval_of
from weir.pydantic_ai._backend import TOOL_OPTIONS_KEY, Backend
from weir.pydantic_ai._context import CURRENT_STEP, RUN_SUFFIX, current_steps, setting
from weir.pydantic_ai._options import Options, total_tokens


class WeirDurability(BaseDurabilityCapability[Any]):
    """Inside a handler, each call of the model or of a tool is a step. Elsewhere the agent runs as before."""

    engine_spec = DurabilityEngineSpec(
        engine_name="Weir",
        durable_unit_noun="step",
        durable_container_noun="handler",
        codec=JSON_CODEC,
        # Another try would be paid for and end alike.
        serialization_failure=lambda error: PermanentError(f"the result is not JSON: {error}"),
        # Their tools would be called outside any step, and so again by every replay.
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        tool_config_key=TOOL_OPTIONS_KEY,
    )

    def __init__(
        self,
        *,
        cost_units: int | Callable[[ModelRequestParams], float] = 1,
        cost_of: Callable[[ModelResponse], float] = total_tokens,
        limit_group: str = "",
        limit_group_value: str = "",
        retry: Retry | None = None,
        name: str = "model",
        write_text: bool = True,
        approval_timeout: timedelta | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[Any] | None = None,
    ) -> None:
        """Each model call reserves `cost_units`, and is then charged what `cost_of` gives, rounded up."""
        # Any handler makes the framework ask the model for a stream, even in a plain `agent.run`.
        listener = partial(_write_text, event_stream_handler) if write_text else event_stream_handler
        super().__init__(models=models, event_stream_handler=listener, name=check_name("name", name))
        duration(approval_timeout)
        self._options = Options(
            name=name,
            cost_units=cost_units if callable(cost_units) else check_cost(cost_units),
            cost_of=cost_of,
            limit_group=limit_group,
            limit_group_value=limit_group_value,
            retry=retry,
            write_text=write_text,
            approval_timeout=approval_timeout,
        )

    @property
    def in_durable_context(self) -> bool:
        return CURRENT_STEPS.get() is not None

    def get_durable_operation_backend(self) -> Backend:
        return Backend(self._options)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        use = current_steps().count_use(self.name) if self.in_durable_context else 1
        with setting(RUN_SUFFIX, f" ({use})" if use > 1 else ""):
            return await super().wrap_run(ctx, handler=handler)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if not (self.in_durable_context and requests.approvals):
            return None
        timeout = self._options.approval_timeout
        # A run shows one gate at a time, so nothing would be gained by asking side by side.
        answers = {call.tool_call_id: await approval_of(call, timeout) for call in requests.approvals}
        return DeferredToolResults(approvals={**answers})


async def _write_text(
    then: EventStreamHandler[Any] | None, ctx: RunContext[Any], events: AsyncIterable[AgentStreamEvent]
) -> None:
    """The framework calls it inside a model's step, as the reply arrives, and not when that is replayed."""
    step = CURRENT_STEP.get()

    async def written() -> AsyncIterator[AgentStreamEvent]:
        async for event in events:
            match event:
                case (
                    PartStartEvent(part=TextPart(content=text))
                    | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                ) if step and text:
                    step.stream.write(text)
            yield event

    passing = written()
    if then:
        await then(ctx, passing)
    async for _ in passing:
        pass
