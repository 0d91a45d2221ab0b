from collections.abc import Iterator

from weir._errors import BudgetExceededError, StepFailedError, WeirError
from weir.v1.handler_step_pb2 import StoredStep


class Failures:
    """The errors that an attempt's steps have raised, and which of them its handler did not catch."""

    def __init__(self) -> None:
        # By identity, since not every exception can be hashed. An entry keeps its error's id in use.
        self._raised: dict[int, tuple[WeirError, list[str], bool]] = {}
        self._since_last_step: list[BaseException] = []

    def error_of(self, stored: StoredStep, keys: list[str]) -> WeirError:
        """`keys` are those of every try, and of the pauses between them."""
        failure = stored.failure if stored.HasField("failure") else None
        error: WeirError
        if failure is None:
            own = stored.error
            error = StepFailedError(own.message, stored.key, error_type=own.type, permanent=own.permanent)
        elif failure.HasField("budget"):
            message = f'the step "{stored.key}" does not fit: {failure.message}'
            error = BudgetExceededError(message, failure.budget)
        else:
            error = StepFailedError(failure.message, stored.key, failure=failure)
        self._raised[id(error)] = error, keys, failure is not None
        self._since_last_step.append(error)
        return error

    def step_begun(self) -> None:
        self._since_last_step.clear()

    def is_behind(self, raised: BaseException) -> bool:
        """Whether a failed step is what led to this."""
        return any(id(error) in self._raised for error in errors_behind(raised))

    def uncaught_keys(self, raised: BaseException) -> list[str]:
        """A framework may raise an error that names no cause. The last steps' failures are then to blame."""
        errors = errors_behind(raised) if self.is_behind(raised) else self._since_last_step
        found = [self._raised[id(error)] for error in errors if id(error) in self._raised]
        # The service looks for a failure of its own in the last key.
        return [key for _, keys, _ in sorted(found, key=lambda each: each[2]) for key in keys]

    def clear(self) -> None:
        """An error's traceback holds the handler's variables, which hold the task, which holds this."""
        self._raised.clear()
        self._since_last_step.clear()


def errors_behind(error: BaseException) -> Iterator[BaseException]:
    """It, its causes and its members.

    A `__context__` is left out: a step in an `except` block has the caught failure as that of its own.
    """
    seen: set[int] = set()
    pending = [error]
    while pending:
        error = pending.pop()
        if id(error) not in seen:
            seen.add(id(error))
            yield error
            pending += [error.__cause__] if error.__cause__ else []
            pending += reversed(error.exceptions) if isinstance(error, BaseExceptionGroup) else []
