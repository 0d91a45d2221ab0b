import logging

log = logging.getLogger("weir")


class Outage:
    """Logs a failure once, however often it repeats, until things have worked again."""

    def __init__(self, worker_id: str, what: str) -> None:
        self._worker_id = worker_id
        self._what = what
        self._logged = False

    def failed(self, error: Exception) -> None:
        if not self._logged:
            log.error("worker %r: %s failed, and it keeps trying: %r", self._worker_id, self._what, error)
        self._logged = True

    def ended(self) -> None:
        self._logged = False
