"""A healthy program whose threads wait in each of the library's ways."""

import concurrent.futures
import queue
import threading

from own_view import serve, spawn

jobs = queue.Queue()
simple_jobs = getattr(queue, "SimpleQueue", queue.Queue)()
full = queue.Queue(1)
go = threading.Event()
permits = threading.Semaphore(0)
meeting = threading.Barrier(2)
signal = threading.Lock()


class Cache:
    def __init__(self):
        self.changed = threading.Condition()

    def watch(self):
        with self.changed:
            self.changed.wait()


def work():
    threading.current_thread().name = "worker"
    go.wait()


def result():
    answer = pool.submit(work)
    answer.result()


full.put(1)
signal.acquire()
pool = concurrent.futures.ThreadPoolExecutor(1)
idle_pool = concurrent.futures.ThreadPoolExecutor(1, "idle")
idle_pool.submit(int).result()
getter = spawn(lambda: jobs.get(), name="get")
spawn(lambda: simple_jobs.get(), name="simple get")
spawn(lambda: full.put(2), name="put")
spawn(lambda: full.join(), name="queue join")
spawn(lambda: go.wait(1000), name="event")
spawn(lambda: permits.acquire(), name="semaphore")
spawn(lambda: meeting.wait(), name="barrier")
spawn(lambda: getter.join(), name="join")
spawn(lambda: signal.acquire(), name="signal")
spawn(Cache().watch)
spawn(result)
serve()
