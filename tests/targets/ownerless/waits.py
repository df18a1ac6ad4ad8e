"""Waits that can never end, waits that only look so, and pools. The argument names the scenario."""

import concurrent.futures as futures
import multiprocessing
import os
import queue
import select
import signal
import socket
import sys
import threading
import time
import weakref


def ready():
    print("ready", flush=True)


def start(function, *arguments, daemon=True):
    thread = threading.Thread(target=function, args=arguments, daemon=daemon)
    thread.start()
    return thread


def rest():
    ready()
    time.sleep(3600)


def starved():
    pool = futures.ThreadPoolExecutor(2, "orders")
    both = threading.Barrier(2)

    def price():
        both.wait()
        return pool.submit(int).result()  # line: starved

    for _ in range(5):
        pool.submit(price)
    rest()


def full(job):
    pool = futures.ThreadPoolExecutor(2, "orders")
    for _ in range(10000):
        pool.submit(job)
    rest()


def full_and_blocked():
    reader, _ = os.pipe()
    full(lambda: os.read(reader, 1))


def full_and_working():
    full(lambda: threading.Event().wait(0.05))


def lost_future():
    result = futures.Future()
    start(lambda unused: None, result).join()
    start(time.sleep, 3600)
    ready()
    result.result()  # line: lost future


def consume(inbox):
    inbox.get()  # line: lost queue


def lost_queue():
    start(consume, queue.Queue())
    rest()


class Job:
    def __init__(self):
        self.done = threading.Event()


def await_job(job):
    job.done.wait()  # line: lost event


def lost_event():
    start(await_job, Job())
    rest()


KEPT = []


def kept():
    """Each of these has just one reference that no sleeper has."""

    def hold(job):
        time.sleep(3600)

    def hold_in_closure():
        job = Job()
        start(await_job, job)
        return lambda: job.done.set()

    def hand_on(mine, other):
        mine.done.wait()
        other.done.set()

    for keep in [
        KEPT.append,
        lambda job: KEPT.append(job.done),
        lambda job: KEPT.append(job.done.set),
        lambda job: KEPT.append(weakref.ref(job)),
        lambda job: start(hold, job),
        lambda job: start(hand_on, KEPT[0], job),
    ]:
        job = Job()
        start(await_job, job)
        keep(job)
        del job
    KEPT.append(hold_in_closure())
    ready()
    threading.Event().wait()


def juggle():
    ring = [queue.Queue() for _ in range(4)]

    def pass_on(source, sink):
        while True:
            sink.put([source.get()[0]])

    for _ in range(3):
        job = Job()
        start(await_job, job)
        ring[0].put([job])
        del job
    for index, source in enumerate(ring):
        start(pass_on, source, ring[index - 1])
    rest()


JOBS = queue.Queue()


def standstill():
    def work():
        JOBS.get()  # It dies before task_done.

    start(work)
    JOBS.put(1)
    ready()
    JOBS.join()  # line: standstill


def idle():
    for _ in range(2):
        start(JOBS.get)
    ready()
    JOBS.get()


class Unreadable(Exception):
    def __init__(self, first, second):
        super().__init__(first)


def fail(_):
    raise Unreadable(1, 2)


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def use_pool(job):
    pool = multiprocessing.get_context("fork").Pool(2)
    ready()
    pool.map(job, [3600])  # line: pool


def dead_handler():
    use_pool(fail)


def dead_worker():
    use_pool(die)


def slow_worker():
    use_pool(time.sleep)


def half_message():
    reader, writer = multiprocessing.Pipe(False)
    os.write(writer.fileno(), (1000).to_bytes(4, "big") + b"half")
    ready()
    reader.recv_bytes()  # line: half message


def forked():
    reader, writer = os.pipe()
    log = open(writer, "wb")  # noqa: SIM115
    start(log.write, bytes(1 << 20))
    os.read(reader, 1)
    if not os.fork():
        print("child", os.getpid(), flush=True)
        ready()
        log.write(b"from the child")  # line: forked
    os.wait()


def not_a_daemon():
    start(JOBS.get, daemon=False).name = "leftover"
    ready()


def connections(work, leaked=0):
    import sqlalchemy

    engine = sqlalchemy.create_engine(
        "sqlite://",
        poolclass=sqlalchemy.pool.QueuePool,
        pool_size=2,
        max_overflow=0,
        pool_timeout=600,
        connect_args={"check_same_thread": False},
    )
    KEPT.extend(engine.connect() for _ in range(leaked))

    def handle():
        while True:
            with engine.connect() as connection:  # line: connect
                work(connection)

    for _ in range(6):
        start(handle)
    rest()


def connections_held():
    connections(lambda connection: JOBS.get())


def connections_leaked():
    connections(id, leaked=2)


def connections_working():
    connections(lambda connection: threading.Event().wait(0.05))


def poll_for_result(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while not select.select([connection], [], [], 0.3)[0]:  # line: polls
            pass


def workers_poll():
    sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
    from prefork import run_in_worker

    listener = socket.create_server(("127.0.0.1", 0))
    run_in_worker(int)
    for _ in range(2):
        run_in_worker(poll_for_result, listener.getsockname()[1])
    ready()
    signal.pause()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
