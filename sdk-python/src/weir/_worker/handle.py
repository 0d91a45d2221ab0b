"""A worker as the program sees it, from its own threads."""

import asyncio
import atexit
from datetime import timedelta

from weir._fork import reset_after_fork
from weir._messages import seconds
from weir._threads import WORKER_LOOP
from weir._transport.connection import Connection
from weir._transport.options import Settings
from weir._worker.options import WorkerOptions
from weir._worker.worker import DEFAULT_GRACE_S, Worker

_running: set["AsyncWorker"] = set()


class AsyncWorker:
    """Leases tasks, runs their handlers and reports the results. Made by `AsyncWeir.worker`."""

    def __init__(self, connection: Connection, options: WorkerOptions) -> None:
        self.id = options.id
        self._connection = connection
        self._worker = Worker(WORKER_LOOP.get(), connection, options)
        _running.add(self)
        reset_after_fork(self)
        self._worker.stopped.add_done_callback(lambda _: _running.discard(self))
        self._worker.inbox.post(self._worker.start)

    def after_fork(self) -> None:
        """The worker goes on in the parent alone, so to the child it has stopped."""
        _running.discard(self)

    async def stop(self, grace: timedelta = timedelta(seconds=DEFAULT_GRACE_S)) -> None:
        """Takes no more tasks, lets handlers finish within `grace`, then hands the rest back."""
        self._begin_to_stop(seconds(grace))
        await self.wait()

    async def wait(self) -> None:
        """Returns once the worker has stopped."""
        if self in _running:
            await asyncio.wrap_future(self._worker.stopped)

    def _begin_to_stop(self, grace_s: float) -> None:
        if self in _running:
            self._worker.inbox.post(self._worker.stop, grace_s)


class Workers:
    """The workers of one client. They share a connection that belongs to the workers' loop."""

    def __init__(self, settings: Settings) -> None:
        self._connection = Connection(settings)
        self._is_used = False

    def start(self, options: WorkerOptions) -> AsyncWorker:
        self._is_used = True
        return AsyncWorker(self._connection, options)

    async def close(self) -> None:
        while own := [worker for worker in list(_running) if worker._connection is self._connection]:
            await asyncio.gather(*(worker.stop() for worker in own))
        if self._is_used:
            await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self._connection.close(), WORKER_LOOP.get())
            )


@atexit.register
def _stop_all() -> None:
    """Handlers run on daemon threads, which an exit would otherwise cut off in the middle of paid work."""
    handles = list(_running)
    for handle in handles:
        handle._begin_to_stop(0 if handle._worker.runner.is_stranded else DEFAULT_GRACE_S)
    for handle in handles:
        handle._worker.stopped.result()
