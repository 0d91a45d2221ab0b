"""The SDK's own threads. They are daemons, so that a handler which never returns cannot hold up an exit."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from weir._fork import reset_after_fork

IDLE_THREAD_S = 60


class BackgroundLoop:
    """An event loop on a thread of its own, which starts on first use."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def get(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=_run, args=[self._loop], name=self._name, daemon=True)
                self._thread.start()
            return self._loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two end the loop from any task. The task keeps them for whoever awaits it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class ThreadPool:
    """Has as many threads as there are jobs. The standard pool would make the process wait for them at exit.

    Starting a thread means waiting for its turn at the interpreter, which is slow beside busy handlers. So
    the pool keeps a spare thread, which starts the next one when it takes a job, and `submit` does not wait.
    """

    def __init__(self) -> None:
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._counting = threading.Lock()
        self._idle = 0
        self._started = False

    def submit(self, job: Callable[[], object]) -> None:
        """The job must not raise."""
        if not self._started:
            self._start_spare()
            self._started = True
        self._jobs.put(job)

    def _start_spare(self) -> None:
        threading.Thread(target=self._work, name="weir-thread", daemon=True).start()

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._counting:
            self._idle += 1
        try:
            job = self._jobs.get(timeout=IDLE_THREAD_S)
        except Empty:
            job = None
        with self._counting:
            self._idle -= 1
            was_last = self._idle == 0
        if job is None:
            return was_last
        if was_last:
            # If the system has no thread left to give, later jobs wait for one that exists.
            with suppress(RuntimeError):
                self._start_spare()
        job()
        return True


THREADS = ThreadPool()
# Runs the calls of the blocking client.
CLIENT_LOOP = BackgroundLoop("weir-client")
# Runs the async handlers of the blocking client's workers.
HANDLER_LOOP = BackgroundLoop("weir-handlers")
# Carries every worker's traffic. No handler ever runs here, so none can hold up a heartbeat.
WORKER_LOOP = BackgroundLoop("weir-worker")
