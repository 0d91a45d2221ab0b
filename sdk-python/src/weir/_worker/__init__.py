"""The worker. docs/worker-stream.md has the rules that it follows.

Nearly all of it runs on one event loop of its own, where no handler can block it, and so needs no locks.
Only `handle`, `runner` and `outcome` run on the program's threads, and reach the rest through its inbox.

    handle ─ worker ─┬─ line ── runner ── outcome      which tasks begin, and where they run
                     ├─ window, load                   how many to lease, and how the worker is doing
                     ├─ heartbeats, costs              when to send each
                     ├─ ledger ── open_steps, chunks   the steps inside one handler
                     ├─ step_calls                     their calls, until each has a reply
                     └─ streams ── stream, unary       the carriers that send them
"""
