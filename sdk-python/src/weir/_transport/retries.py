import asyncio
import random
from time import monotonic

from grpc import StatusCode

from weir._errors import WeirError, is_transient
from weir._transport.options import Settings

# An attempt that lasts this long was let in, whatever ends it.
ADMITTED_S = 1


def pause_s(failures: int) -> float:
    """Doubles with each failure. The jitter keeps clients that failed together from returning together."""
    return min(0.05 * 2.0 ** min(failures, 10), 2) * random.uniform(0.5, 1)


def may_have_expired(error: Exception, settings: Settings) -> bool:
    """The service ends a held call or a stream when its token expires. A token function can give another."""
    refused = isinstance(error, WeirError) and error.code is StatusCode.UNAUTHENTICATED
    return refused and settings.token_function is not None


class Retries:
    """Paces the attempts of one call, from its first failure until the client's `retry_for` later."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._failures = 0
        self._first_failure_s: float | None = None
        self._renewed_s: float | None = None

    async def after(self, error: WeirError) -> None:
        """Returns when the next attempt is due, or raises the error."""
        now_s = monotonic()
        if may_have_expired(error, self._settings):
            # A fresh token that is turned away at once is simply wrong.
            if self._renewed_s is not None and now_s - self._renewed_s < ADMITTED_S:
                raise error
            self._renewed_s, self._first_failure_s = now_s, None
            return
        self._first_failure_s = self._first_failure_s or now_s
        left_s = self._first_failure_s + self._settings.retry_for_s - now_s
        if left_s <= 0 or not is_transient(error):
            raise error
        await asyncio.sleep(min(pause_s(self._failures), left_s))
        self._failures += 1
