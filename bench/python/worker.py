import asyncio

from flows import add
from weir import AsyncWeir


async def main() -> None:
    async with AsyncWeir() as weir:
        worker = weir.worker(add)
        print("ready", flush=True)
        await worker.wait()


asyncio.run(main())
