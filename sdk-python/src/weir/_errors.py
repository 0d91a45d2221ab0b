from collections.abc import Mapping

from grpc import StatusCode

from weir.v1.run_pb2 import BudgetExceeded, Failure, Run


class WeirError(Exception):
    """A call failed, or the SDK refused a value."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        """Celery and multiprocessing pickle errors, and by default would call `__init__` with `args`."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class BudgetExceededError(WeirError):
    """A call, or a step inside a handler, was refused because it would break a limit."""

    def __init__(self, message: str, budget: BudgetExceeded) -> None:
        super().__init__(StatusCode.FAILED_PRECONDITION, message)
        self.budget = budget


class StepFailedError(WeirError):
    """A step inside a handler has failed. A replay raises the same, but without the `__cause__`."""

    def __init__(
        self,
        message: str,
        step: str,
        *,
        error_type: str = "",
        permanent: bool = False,
        failure: Failure | None = None,
    ) -> None:
        super().__init__(StatusCode.ABORTED, message)
        self.step = step
        """As the history shows it."""
        self.error_type = error_type
        """The name of the exception that the step's function raised, if it raised one."""
        self.permanent = permanent
        self.failure = failure
        """Set if the service failed the step, as for a timeout."""


class RunFailedError(WeirError):
    """The run failed. `retry()` can resume it."""

    def __init__(self, run: Run) -> None:
        message = f"run {run.id} failed at step {run.current_step!r}: {run.failure.message}"
        super().__init__(StatusCode.ABORTED, message)
        self.run = run
        self.failure = run.failure


class RunCancelledError(WeirError):
    """The run was cancelled."""

    def __init__(self, run: Run) -> None:
        reason = f": {run.cancel_reason}" if run.cancel_reason else ""
        super().__init__(StatusCode.ABORTED, f"run {run.id} was cancelled{reason}")
        self.run = run


def invalid(message: str) -> WeirError:
    return WeirError(StatusCode.INVALID_ARGUMENT, message)


def check_keys(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    """`**options` would otherwise swallow a misspelt name."""
    for name in options:
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")


def is_transient(error: WeirError) -> bool:
    """Whether the same call may succeed later. It may also have taken effect already."""
    return error.code in (StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED, StatusCode.DEADLINE_EXCEEDED)
