"""A task holds up the event loop for a second, again and again."""

import asyncio
import time


def crunch():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        pass


async def main():
    print("ready", flush=True)
    while True:
        await asyncio.sleep(0.5)
        crunch()


asyncio.run(main())
