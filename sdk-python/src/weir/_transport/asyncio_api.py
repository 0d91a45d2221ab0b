"""Keeps gRPC's asyncio API, which does not support forks, from hanging or crashing a forked child.

The API has one thread for the whole process, which the child lacks and cannot start again. So the child of a
process that has used it takes the blocking API, which works there, and costs a thread for each stream.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from grpc import aio

from weir._fork import reset_after_fork

# In a child, gRPC fails the inherited calls, and tells that thread through a record on the thread's stack.
# By then the C library has given the stack to a new thread, unless it is too small to be of use.
SMALL_STACK_BYTES = 1024 * 1024


class AsyncioApi:
    def __init__(self) -> None:
        self.works = True
        self._is_used = False
        self._making = threading.Lock()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self.works = not (self._is_used or self._making.locked())

    def make_channel(self, connect: Callable[[Any], Any]) -> Any:
        if self._is_used:
            return connect(aio)
        # The first channel starts the thread.
        with self._making:
            usual_bytes = threading.stack_size(SMALL_STACK_BYTES)
            try:
                channel = connect(aio)
            finally:
                threading.stack_size(usual_bytes)
            # Freeing the last channel waits for the thread to end, which in a child is for ever. So this one
            # is never freed, not even at exit. It can still be closed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel))
            self._is_used = True
        return channel


ASYNCIO_API = AsyncioApi()
