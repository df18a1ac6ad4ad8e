"""asyncio tasks. The argument says what they do."""

import asyncio
import sys
import time

from own_view import place, serve, spawn

HAVE_NAMES = hasattr(asyncio.Task, "set_name")
started = []


def start(coroutine, name=None):
    started.append(loop.create_task(coroutine))
    if name and HAVE_NAMES:
        started[-1].set_name(name)
    return started[-1]


async def rows(source):
    yield await source.get()


class Service:
    async def read(self, source):
        async for _ in rows(source):  # read
            pass

    def __await__(self):
        sleep = asyncio.sleep(1000)
        yield from sleep.__await__() if hasattr(sleep, "__await__") else sleep  # await


async def handle(awaitable):
    await awaitable  # handle


async def healthy():
    global inbox, stopping, reply
    inbox, stopping = asyncio.Queue(), asyncio.Event()
    reply = loop.create_future()
    sleeper = start(handle(asyncio.sleep(1000)), "sleeper")
    start(handle(sleeper), "follower")
    start(handle(handle(inbox.get())), "consumer")
    start(handle(stopping.wait()), "stopper")
    start(handle(reply))
    start(handle(asyncio.gather(sleeper, started[1])), "gatherer")
    await start(asyncio.sleep(0), "finished")


async def wrappers():
    start(Service().read(asyncio.Queue()), "reader")
    start(handle(Service()), "custom")


async def cross(first, second):
    async with first:
        await asyncio.sleep(0)
        async with second:  # cross
            pass


async def locks(limit=None):
    global accounts, ledger
    accounts, ledger = asyncio.Lock(), asyncio.Lock()
    transfer = cross(accounts, ledger)
    start(asyncio.wait_for(transfer, int(limit)) if limit else transfer, "transfer")
    start(cross(ledger, accounts), "audit")


async def each_other():
    async def await_task(index):
        await started[index]

    start(await_task(1), "transfer")
    start(await_task(0), "audit")


async def blocked():
    async def resize_image():
        time.sleep(1000)  # blocks

    for _ in range(20):
        start(asyncio.sleep(1000))
    start(handle(resize_image()), "thumbnail")


async def many(count):
    for _ in range(int(count)):
        start(handle(handle(asyncio.sleep(1000))))


async def gatherers():
    """The list of each gather's children is freed, and reused for one that has the parent in it."""

    async def gather_for_ever():
        while True:
            await asyncio.gather(
                *(loop.create_task(asyncio.sleep(0.004), name="child") for _ in "ab")
            )
            lists = [[asyncio.current_task()] for _ in range(20)]
            await asyncio.sleep(0.004)
            lists.clear()

    for _ in range(200):
        start(gather_for_ever(), "parent")


async def in_python():
    started.append(asyncio.tasks._PyTask(handle(asyncio.sleep(1000)), name="sleeper"))


def view():
    found = {}
    for task in (task for task in started if not task.done()):
        chain, awaited = [], task._coro
        while hasattr(awaited, "cr_frame") or hasattr(awaited, "gi_frame"):
            is_old = hasattr(awaited, "gi_frame")
            chain.insert(0, place(awaited.gi_frame if is_old else awaited.cr_frame))
            awaited = awaited.gi_yieldfrom if is_old else awaited.cr_await
        found[task.get_name() if HAVE_NAMES else hex(id(task))] = chain
    return found


def run():
    asyncio.set_event_loop(loop)
    loop.run_until_complete(globals()[sys.argv[1]](*sys.argv[2:]))
    loop.run_forever()


loop = asyncio.new_event_loop()
spawn(run, name="loop")
serve(view)
