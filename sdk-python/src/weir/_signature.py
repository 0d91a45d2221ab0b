"""Reads from a handler's signature what it takes and returns."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError

from weir._annotations import MAX_ADAPTERS, adapter_for, is_plain_json
from weir._errors import WeirError, invalid
from weir._json import State
from weir._task import AsyncTask, Task

_TASKS = (Task, AsyncTask)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

_result_types: dict[tuple[object, object], Any] = {}


@dataclass(frozen=True)
class Types:
    """Each is None where the handler takes or gives JSON as it is."""

    state: Any
    item: Any
    output: Any
    awaits: bool
    """The task goes to async code, whatever decorators stand in between, and is not declared a `Task`."""


def check_signature(function: Callable[..., object], name: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise invalid(f"handler {name!r} must return its output, and not yield it")
    outer, inner = inspect.signature(function, follow_wrapped=False), inspect.signature(function)
    try:
        outer.bind(None, None)
        # A decorator that passes on whatever it gets may add arguments of its own.
        if any(each.kind is Parameter.VAR_POSITIONAL for each in outer.parameters.values()):
            inner.bind_partial(None, None)
    except TypeError as error:
        raise invalid(f"handler {name!r} must take (state, task), but takes {inner}: {error}") from None


def read_types(function: Callable[..., object], name: str) -> Types:
    """Raises `NameError` for an annotation that names something which is not defined, or not yet."""
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.kind in _POSITIONAL]
    resolve = partial(_resolve, _globals_of(function))
    # A decorator may put arguments of its own first, so the state is the one before the task.
    at = next((at for at, each in enumerate(parameters) if _is_task(resolve, each.annotation)), 1)
    if at == 0 and len(parameters) > 1:
        raise invalid(f"handler {name!r} must take (state, task), in that order")
    state, task = [*(resolve(each.annotation) for each in parameters[max(at - 1, 0) : at + 1]), Any, Any][:2]
    declared = (task, get_origin(task))
    item = get_args(task)[0] if get_origin(task) in _TASKS else Any
    output = _awaited(resolve(signature.return_annotation))
    if state in (str, int, float, bool, list) or get_origin(state) is list:
        raise invalid(f"handler {name!r} takes a state of {state!r}, but a state is a JSON object")
    try:
        return Types(
            state=None if state in _TASKS or is_plain_json(state) else _checked(state),
            item=None if item is Any else _checked(item),
            output=None if is_plain_json(output) else _checked(output),
            awaits=AsyncTask in declared or (Task not in declared and _is_async(function)),
        )
    except PydanticUserError as error:
        raise _unfillable(f"handler {name!r}", error) from None


def result_type_of(function: Callable[..., object], name: str) -> Any:
    """What a step's function is declared to return, or None if that is JSON as it is."""
    inner = _innermost(function)
    annotation = getattr(inner, "__annotations__", {}).get("return")
    if annotation is None:
        return None
    try:
        return _result_type(annotation, inner)
    except NameError as error:
        advice = "define it in its module at run time, or give the step a result_type"
        raise invalid(
            f"the step {name!r} has an annotation that cannot be read ({error}): {advice}"
        ) from None
    except PydanticUserError as error:
        raise _unfillable(f"the step {name!r}", error) from None


def _result_type(annotation: object, function: Any) -> Any:
    """A function inside a handler is made anew for each attempt, so the cache goes by its code."""
    key = function.__code__, annotation
    try:
        return _result_types[key]
    except (KeyError, TypeError):
        result = _awaited(_resolve(_globals_of(function), annotation))
        result = None if is_plain_json(result) else _checked(result)
    if len(_result_types) >= MAX_ADAPTERS:
        _result_types.clear()
    # Not every annotation can be hashed.
    with suppress(TypeError):
        _result_types[key] = result
    return result


def _unfillable(what: str, error: PydanticUserError) -> WeirError:
    # The rest of the message is advice on options that do not apply here.
    return invalid(f"{what} has an annotation that JSON cannot fill: {error.message.partition('. ')[0]}")


def _awaited(annotation: object) -> Any:
    return get_args(annotation)[-1] if get_origin(annotation) in (Awaitable, Coroutine) else annotation


def _innermost(function: Any) -> Any:
    """The function that does the work, behind decorators, partials and callable objects."""
    inner = inspect.unwrap(function)
    if isinstance(inner, partial):
        return _innermost(inner.func)
    return inner if inspect.isroutine(inner) else type(inner).__call__


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(_innermost(function))


def _checked(annotation: object) -> object:
    adapter_for(annotation)
    return annotation


def _is_task(resolve: Callable[[object], Any], annotation: object) -> bool:
    try:
        resolved = resolve(annotation)
    except NameError:
        return False
    return (get_origin(resolved) or resolved) in _TASKS


def _globals_of(function: Any) -> dict[str, Any]:
    inner = inspect.unwrap(function)
    if isinstance(inner, partial):
        return _globals_of(inner.func)
    own = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
    # Linters move imports that only annotations use under `if TYPE_CHECKING`, where they never run.
    usual = {
        each.__name__: each for each in (Any, Awaitable, Coroutine, Mapping, *_TASKS, sys.modules["weir"])
    }
    return {**usual, "State": State, **own}


def _resolve(names: dict[str, Any], annotation: object) -> Any:
    if annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return get_type_hints(holder, names, include_extras=True)["value"]
