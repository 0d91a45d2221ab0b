"""The steps and waits inside a handler, as far as they run on the handler's own thread or event loop.

`steps` names each one, replays it or calls its function. It leaves the talking to the worker's `ledger`.
Both kinds of handler share this code, which waits only through a caller from `weir._callers`.
"""
