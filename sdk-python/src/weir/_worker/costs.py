import asyncio

from weir._worker.attempt import Attempt

# Most handlers report a cost and then return. This wait lets their results carry it, and saves a write.
WAIT_FOR_RESULT_S = 0.01
# A handler may report a cost for every token that a model streams to it.
MIN_INTERVAL_S = 0.1


def plan_cost(attempt: Attempt, loop: asyncio.AbstractEventLoop) -> None:
    """Has the attempt's carrier send its cost soon, unless its result does so first."""
    if attempt.cost_timer is None:
        at_s = max(loop.time() + WAIT_FOR_RESULT_S, attempt.cost_sent_s + MIN_INTERVAL_S)
        attempt.cost_timer = loop.call_at(at_s, _send_cost, attempt, at_s)


def _send_cost(attempt: Attempt, now_s: float) -> None:
    attempt.cost_timer = None
    if attempt.carrier and attempt.cost_units > attempt.sent_cost_units:
        attempt.cost_sent_s = now_s
        attempt.carrier.send_cost(attempt)
