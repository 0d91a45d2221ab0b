import asyncio

from flows import add
from weir import AsyncWeir
from work import work


async def main() -> None:
    async with AsyncWeir() as weir:
        worker = weir.worker(add)
        weir.worker(work, concurrency=8192)
        print("ready", flush=True)
        await worker.wait()


asyncio.run(main())
