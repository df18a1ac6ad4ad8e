"""Threads, tasks and code that come and go. Each step_N only ever calls step_N+1, on line 2N+2."""

import asyncio
import gc
import itertools
import time

from own_view import serve, spawn

STEPS = 6
STEADY = 50


def make_steps(is_async, last):
    keyword, wait = ("async def", "await") if is_async else ("def", "")
    lines = [f"{keyword} step_{n}():\n {wait} step_{n + 1}()\n" for n in range(STEPS)]
    scope = {f"step_{STEPS}": last}
    exec(compile("".join(lines), "steps.py", "exec"), scope)
    return scope["step_0"]


def short_threads():
    while True:
        spawn(make_steps(False, lambda: time.sleep(0.0002))).join()


def computes():
    for count in itertools.count():
        make_steps(False, lambda: sum(range(2000)))()
        if count % 200 == 0:
            gc.collect()


async def stay():
    await asyncio.sleep(1000)


async def short_tasks():
    steady = [asyncio.ensure_future(stay()) for _ in range(STEADY)]
    await asyncio.sleep(0)
    spawn(serve)
    lock = asyncio.Lock()

    async def last():
        async with lock:
            await asyncio.sleep(0)

    while steady:
        steps = make_steps(True, last)
        await asyncio.gather(*(steps() for _ in range(100)))


spawn(short_threads)
spawn(computes)
asyncio.new_event_loop().run_until_complete(short_tasks())
