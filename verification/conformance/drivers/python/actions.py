"""The parts of the handler `script` that need no waiting, and so are the same in both drivers."""

from collections import Counter
from datetime import timedelta
from math import inf
from typing import Any

import weir
from protocol import Fields, breach_of, reason_of, send

_reached: Counter[tuple[str, str]] = Counter()


def do_at_once(action: Fields, task: weir.Task | weir.AsyncTask) -> object:
    match action["do"]:
        case "value":
            return action["value"]
        case "attempt":
            return task.attempt
        case "budget":
            return None if task.budget.cost_units_left == inf else task.budget.cost_units_left
        case "cost":
            task.report_cost(action["units"])
        case "write":
            task.stream.write(action["value"])
        case "fail":
            _reached[task.run_id, action["message"]] += 1
            if _reached[task.run_id, action["message"]] <= action.get("times", inf):
                raise (weir.PermanentError if action.get("permanent") else RuntimeError)(action["message"])
        case unknown:
            raise weir.PermanentError(f"there is no action {unknown!r}")
    return None


def send_called(action: Fields, task: weir.Task | weir.AsyncTask, step: weir.Step) -> None:
    about = {"name": action["name"], "stepId": step.id, "attempt": step.attempt}
    send(notice="called", runId=task.run_id, taskId=task.id, **about)


def caught(error: Exception, task: weir.Task | weir.AsyncTask) -> Fields:
    send(notice="caught", runId=task.run_id)
    match error:
        case weir.BudgetExceededError(budget=budget):
            return {"error": "budget", "budget": breach_of(budget)}
        case weir.StepFailedError(step=step, permanent=permanent, failure=failure):
            about = {"step": step, "permanent": permanent, "reason": reason_of(failure) if failure else ""}
            return {"error": "step", "message": str(error), **about}
    return {"error": "other", "message": str(error)}


def options(action: Fields) -> dict[str, Any]:
    """The keyword arguments for a step or a wait."""
    names = {
        "costUnits": "cost_units",
        "limitGroup": "limit_group",
        "limitGroupValue": "limit_group_value",
        "byKey": "by_key",
        **{name: name for name in ("kind", "prompt", "quorum")},
        **({"name": "name"} if action["do"] in ("sleep", "run", "runs") else {}),
    }
    chosen = {name: action[field] for field, name in names.items() if field in action}
    if "timeoutMs" in action:
        chosen["timeout"] = timedelta(milliseconds=action["timeoutMs"])
    if "maxAttempts" in action:
        pause = timedelta(milliseconds=1)
        chosen["retry"] = weir.Retry(max_attempts=action["maxAttempts"], initial_backoff=pause)
    return chosen
