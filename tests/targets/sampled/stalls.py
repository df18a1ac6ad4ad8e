"""A task holds up the event loop for three seconds, again and again."""

import asyncio
import time


def crunch():
    end = time.monotonic() + 3
    while time.monotonic() < end:
        pass


async def main():
    print("ready", flush=True)
    while True:
        await asyncio.sleep(0.5)
        crunch()


asyncio.run(main())
