"""Runs each of the framework's operations as a step. Only its result is stored, never its input."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal, cast

from pydantic_ai import ModelResponse, TextPart
from pydantic_ai import durable_exec as durable
from pydantic_ai.exceptions import ModelAPIError, UserError

from weir._callers import AWAITING
from weir._durable.keys import digest_of
from weir._errors import StepFailedError
from weir._messages import MAX_NAME_BYTES
from weir._step import Step
from weir._task import HandlerStepOptions
from weir.pydantic_ai._context import CURRENT_STEP, RUN_SUFFIX, current_steps, setting
from weir.pydantic_ai._model_errors import broke_off, is_refusal, model_error_of
from weir.pydantic_ai._options import Options

Operation = durable.DurableOperation[Any, Any, Any]

TOOL_OPTIONS_KEY = "weir"


class Backend(durable.DurableOperationBackend[HandlerStepOptions]):
    def __init__(self, options: Options) -> None:
        self._options = options

    def bind(self, operation: Operation) -> durable.BoundDurableOperation[Any, Any, Any]:
        return _Bound(operation, self._options)

    def config_for_tool(
        self, operation: Operation, *, tool: Any, tool_name: str
    ) -> HandlerStepOptions | Literal[False]:
        given = (tool.tool_def.metadata or {}).get(TOOL_OPTIONS_KEY, {}) if tool else {}
        if not isinstance(given, dict):
            raise UserError(
                f"the metadata {TOOL_OPTIONS_KEY!r} of {tool_name!r} must be a dict of a step's options"
            )
        is_call = isinstance(operation.operation_id, durable.ToolsetCallToolId)
        return cast(HandlerStepOptions, given if is_call else {})

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass(frozen=True)
class _Bound:
    operation: Operation
    options: Options

    async def __call__(self, params: Any, *, config: Any = None) -> Any:
        match kind := self.operation.operation_id:
            case durable.EventStreamHandlerId():
                # It has no result to store, and a step for each event would be a commit for each.
                return await self.operation.handler(params)
            case durable.ModelRequestId():
                return await self._call_model(self.options.name, kind.model_name, params, not kind.streaming)
            case durable.ModelCompactMessagesId():
                return await self._call_model(
                    f"{self.options.name} compaction", kind.model_name, params, False
                )
            case durable.ToolsetCallToolId():
                name = f"{params.name} {params.ctx.tool_call_id}"
            case durable.ToolsetValidateToolArgumentsId():
                name = f"check of {params.name} {params.ctx.tool_call_id}"
            case _:
                name = durable.JournalOperationNamer(self.options.name).operation_name(kind)
        return await self._step(
            name, lambda _: self.operation.handler(params), config or HandlerStepOptions()
        )

    async def _call_model(self, name: str, model_name: str, params: Any, writes_whole: bool) -> Any:
        options = self.options

        async def call(step: Step) -> ModelResponse:
            try:
                response: ModelResponse = await self.operation.handler(params)
            except Exception as error:
                if is_refusal(error):
                    step.report_cost(0)
                raise
            if broke_off(response):
                raise ModelAPIError(model_name, "the reply broke off before its end")
            # Without usage the call was not free: its cost is unknown, and the reservation stands.
            if response.usage.total_tokens:
                step.report_cost(ceil(options.cost_of(response)))
            for part in response.parts if writes_whole and options.write_text else ():
                if isinstance(part, TextPart):
                    step.stream.write(part.content)
            return response

        reserved = (
            options.cost_units(_as_request(params)) if callable(options.cost_units) else options.cost_units
        )
        step_options = HandlerStepOptions(
            cost_units=ceil(reserved),
            limit_group=options.limit_group,
            limit_group_value=options.limit_group_value,
            retry=options.retry,
        )
        try:
            return await self._step(name, call, step_options)
        except StepFailedError as failure:
            if error := model_error_of(failure, model_name):
                raise error from failure
            raise

    async def _step(
        self, name: str, call: Callable[[Step], Awaitable[object]], options: HandlerStepOptions
    ) -> Any:
        codec = self.operation.result_codec

        async def run(step: Step) -> object:
            with setting(CURRENT_STEP, step), durable.durable_unit_scope():
                return codec.dump(await call(step))

        return codec.load(
            await current_steps().step(AWAITING, _fitted(name + RUN_SUFFIX.get()), run, **options)
        )


def _as_request(
    params: durable.ModelRequestParams | durable.ModelCompactMessagesParams,
) -> durable.ModelRequestParams:
    if isinstance(params, durable.ModelRequestParams):
        return params
    request = params.request_context
    return durable.ModelRequestParams(
        params.model_id,
        messages=request.messages,
        model_settings=request.model_settings,
        model_request_parameters=request.model_request_parameters,
        run_context=params.run_context,
    )


def _fitted(name: str) -> str:
    """Some providers put a whole signature into a tool call's id."""
    return (
        name if len(name.encode()) <= MAX_NAME_BYTES else f"{name[: MAX_NAME_BYTES // 8]} {digest_of(name)}"
    )
