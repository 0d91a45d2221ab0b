from datetime import timedelta

from pydantic_ai import ToolCallPart, ToolDenied

from weir._callers import AWAITING
from weir._errors import StepFailedError
from weir._json import dump_json
from weir.pydantic_ai._context import current_steps
from weir.v1.run_pb2 import FAILURE_REASON_TIMED_OUT

MAX_PROMPT_BYTES = 16384


async def approval_of(call: ToolCallPart, timeout: timedelta | None) -> bool | ToolDenied:
    """Asks at a gate whether the tool may be called with these arguments."""
    prompt = f"{call.tool_name}({dump_json(call.args_as_dict(), 'arguments')})"
    # Cut short, it would have someone approve what they have not seen.
    if len(prompt.encode()) > MAX_PROMPT_BYTES:
        return _denied("its arguments are too long to show for approval.")
    try:
        verdict = await current_steps().waits.ask(AWAITING, call.tool_name, prompt=prompt, timeout=timeout)
    except StepFailedError as error:
        if error.failure is None or error.failure.reason != FAILURE_REASON_TIMED_OUT:
            raise
        return _denied("nobody approved it in time.")
    if verdict.approved:
        return True
    reason = verdict.data.get("reason")
    return _denied(reason) if isinstance(reason, str) else ToolDenied()


def _denied(reason: str) -> ToolDenied:
    return ToolDenied(f"The call was denied: {reason}")
