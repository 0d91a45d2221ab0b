import asyncio

from flows import add, count
from weir import AsyncWeir
from work import converse, work


async def main() -> None:
    async with AsyncWeir() as weir:
        worker = weir.worker(add, count)
        weir.worker(work, converse, concurrency=8192)
        print("ready", flush=True)
        await worker.wait()


asyncio.run(main())
