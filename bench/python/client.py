"""Does the jobs that ../src/load.ts defines. A wrong result or a failed call ends the process."""

import asyncio
import json
import math
import os
import re
import sys
from itertools import count
from time import perf_counter
from uuid import uuid4

import grpc
from google.protobuf.duration_pb2 import Duration

from flows import COUNTING, GATE, PARENT, STEPS
from weir import AsyncWeir, RunStatus, Workflow, WorkflowRef
from weir.v1.workflow_service_pb2 import DispatchRequest
from weir.v1.workflow_service_pb2_grpc import WorkflowServiceStub
from work import AGENT, SUM_DIGITS, random_text, work_chain

USED_KEYS = 64
PARKING_S = 0.05


def check(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"expected {expected!r}, and got {found!r}")


class Load:
    """Each operation checks its result. One that prepares returns when its measured part began."""

    def __init__(self, weir: AsyncWeir, channel: grpc.aio.Channel) -> None:
        self.weir = weir
        self.stub = WorkflowServiceStub(channel)
        self.used_keys: list[str] = []
        self.shape: dict[str, int] = {}

    async def steps(self, size: int, n: int, key: str | None = None) -> None:
        state = await self.weir.execute(STEPS[size], {"n": n}, idempotency_key=key or str(uuid4()))
        check(state["n"], n + size)

    async def stubs(self, size: int, n: int) -> None:
        request = DispatchRequest(
            workflow=WorkflowRef(name=f"steps{size}"),
            input_json=json.dumps({"n": n}),
            idempotency_key=str(uuid4()),
            wait=Duration(seconds=25),
        )
        run = (await self.stub.Dispatch(request)).run
        check((run.status, json.loads(run.state_json)["n"]), (RunStatus.RUN_STATUS_COMPLETED, n + size))

    async def handler_steps(self, size: int, n: int) -> None:
        state = await self.weir.execute(COUNTING, {"n": n, "size": size}, idempotency_key=str(uuid4()))
        check(state["n"], n + size)

    async def work(self, size: int, n: int) -> None:
        await self._work(work_chain(size), f"output{size - 1}", size, n)

    async def handler_work(self, size: int, n: int) -> None:
        await self._work(AGENT, "last", size, n)

    async def _work(self, workflow: Workflow, last_key: str, size: int, n: int) -> None:
        document_bytes, add_bytes = self.shape["documentBytes"], self.shape["addBytes"]
        given = {"n": n, "steps": size, "document": random_text(document_bytes), **self.shape}
        last = (await self.weir.execute(workflow, given, idempotency_key=str(uuid4())))[last_key]
        check((len(last), int(last[:SUM_DIGITS])), (add_bytes, n + document_bytes + (size - 1) * add_bytes))

    async def children(self, size: int, n: int) -> None:
        items = [{"n": n + index} for index in range(size)]
        state = await self.weir.execute(PARENT, {"items": items}, idempotency_key=str(uuid4()))
        check([state["children"][run_id]["n"] for run_id in state["ids"]], [item["n"] + 1 for item in items])

    async def used_key(self, size: int, index: int) -> None:
        n = index % USED_KEYS
        run = await self.weir.dispatch(STEPS[3], {"n": n}, idempotency_key=self.used_keys[n])
        check((run.created, run.mismatch), (False, False))

    async def signal(self, size: int, n: int) -> float:
        run = await self.weir.dispatch(GATE, idempotency_key=str(uuid4()))
        result = asyncio.create_task(run.result())
        await asyncio.sleep(PARKING_S)
        start_s = perf_counter()
        state, _ = await asyncio.gather(result, run.signal("go", {"n": n}))
        check(state["n"], n)
        return start_s

    async def measure(self, kind: str, size: int, in_flight: int, seconds: float) -> dict[str, float]:
        if kind == "used-key" and not self.used_keys:
            self.used_keys = [str(uuid4()) for _ in range(USED_KEYS)]
            await asyncio.gather(*(self.steps(size, n, key) for n, key in enumerate(self.used_keys)))
        operate = getattr(self, re.sub("-|(?=[A-Z])", "_", kind).lower())
        latencies_ms: list[float] = []
        numbers = count()
        start_s = perf_counter()

        async def keep_going() -> None:
            while (n := next(numbers)) == 0 or perf_counter() < start_s + seconds:
                began_s = perf_counter()
                began_s = await operate(size, n) or began_s
                latencies_ms.append((perf_counter() - began_s) * 1000)

        await asyncio.gather(*(keep_going() for _ in range(in_flight)))
        elapsed_ms = (perf_counter() - start_s) * 1000
        latencies_ms.sort()
        p50, p99 = (latencies_ms[math.ceil(fraction * len(latencies_ms)) - 1] for fraction in (0.5, 0.99))
        return {"count": len(latencies_ms), "elapsedMs": elapsed_ms, "p50Ms": p50, "p99Ms": p99}


async def main() -> None:
    async with AsyncWeir() as weir, grpc.aio.insecure_channel(os.environ["WEIR_ADDRESS"]) as channel:
        await weir.register(STEPS[3])
        load = Load(weir, channel)
        print("ready", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            job = json.loads(line)
            load.shape = job.get("shape", {})
            outcome = await load.measure(job["kind"], job["size"], job["inFlight"], job["seconds"])
            print(json.dumps(outcome), flush=True)


asyncio.run(main())
