"""Changes itself when it gets a line, and says "ready" each time that it has come to rest."""

import asyncio
import ctypes
import os
import sys
import threading
import types


def ready():
    print("ready", flush=True)


def compiled(name, source):
    scope = {}
    exec(compile(source.replace("NAME", name), f"{name}.py", "exec"), scope)
    return scope[name].__code__


def copy_of(code, at=None):
    """A function whose code is at that address, where other code has just been freed."""
    kept = []
    for _ in range(10_000):
        kept.append(code.replace(co_flags=code.co_flags))
        if at in (None, id(kept[-1])):
            return types.FunctionType(kept.pop(), {})
    raise SystemExit("the address was not used again")


async def next_line():
    await asyncio.get_running_loop().run_in_executor(None, sys.stdin.readline)


async def task_code():
    gate = asyncio.Event()
    source = "async def NAME(gate):\n    await gate.wait()\n"
    former, latter = compiled("former", source), compiled("latter", "\n\n" + source)

    async def job():
        function = copy_of(former)
        address = id(function.__code__)
        await function(gate)
        gate.clear()
        del function
        await copy_of(latter, address)(gate)

    task = asyncio.create_task(job(), name="job")
    while not task.done():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        ready()
        await next_line()
        gate.set()


async def holders():
    lock, gate = asyncio.Lock(), asyncio.Queue()

    async def take_turns():
        while True:
            async with lock:
                await gate.get()

    tasks = [asyncio.create_task(take_turns(), name=name) for name in ("one", "other")]
    while tasks:
        for _ in range(5):
            await asyncio.sleep(0)
        ready()
        await next_line()
        gate.put_nowait(None)


def thread_code():
    source = "def NAME(ready, read):\n    ready()\n    read()\n"
    function, latter = copy_of(compiled("former", source)), compiled("latter", source)
    address = id(function.__code__)
    function(ready, sys.stdin.readline)
    del function
    never_called = copy_of(latter, address)
    ready()
    sys.stdin.readline()
    return never_called


def descriptor():
    ready()
    os.read(0, 100)
    os.dup2(os.open(__file__, os.O_RDONLY), 0)
    ready()
    threading.Event().wait()


def handover():
    """Two threads each wait for the other's mutex, until a third unlocks one of them."""
    libc = ctypes.CDLL(None)
    mutexes = [ctypes.create_string_buffer(64) for _ in range(2)]
    both_have_one = threading.Barrier(3)

    def lock_both(own, other):
        libc.pthread_mutex_lock(own)
        both_have_one.wait()
        libc.pthread_mutex_lock(other)
        ready()
        threading.Event().wait()

    for order in (mutexes, mutexes[::-1]):
        threading.Thread(target=lock_both, args=order, daemon=True).start()
    both_have_one.wait()
    ready()
    sys.stdin.readline()
    libc.pthread_mutex_unlock(mutexes[0])
    sys.stdin.readline()


started = globals()[sys.argv[1]]()
if asyncio.iscoroutine(started):
    asyncio.run(started)
