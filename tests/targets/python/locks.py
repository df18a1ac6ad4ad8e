"""Hangs on Python's locks. The argument names one."""

import contextlib
import sys
import threading

from own_view import serve, spawn

both_have_one = threading.Barrier(2)
never = threading.Event()


def cross(first, second):
    with first:
        both_have_one.wait()
        with second:  # cross
            pass


def cycle(kind):
    global accounts, ledger
    accounts, ledger = kind(), kind()
    spawn(cross, accounts, ledger, name="transfer")
    spawn(cross, ledger, accounts, name="audit")


def plain():
    cycle(threading.Lock)


def recursive():
    cycle(threading.RLock)


def conditions():
    cycle(lambda: threading.Condition(threading.Lock()))


class Account:
    def __init__(self):
        self.guard = threading.Lock()

    @contextlib.contextmanager
    def locked(self):
        with self.guard:
            yield

    def pay(self, other):
        with self.locked():
            both_have_one.wait()
            other.guard.acquire()


def attributes():
    one, other = Account(), Account()
    spawn(one.pay, other, name="transfer")
    spawn(other.pay, one, name="audit")


def left_blocks():
    """Neither a block that has ended nor one in Condition.wait holds the lock."""
    lock = threading.Lock()
    condition = threading.Condition(lock)
    passed = threading.Semaphore(0)

    def has_left():
        with contextlib.suppress(OSError), contextlib.suppress(KeyError), lock:
            passed.release()
        never.wait()

    def has_let_go():
        with condition:
            passed.release()
            condition.wait()

    def waiter():
        with lock:
            pass

    spawn(has_left)
    spawn(has_let_go)
    passed.acquire()
    passed.acquire()
    lock.acquire()
    spawn(waiter)


def abandoned():
    global ledger
    ledger = threading.RLock()
    taken = threading.Event()
    spawn(lambda: taken.wait() and ledger.acquire(), name="audit")
    spawn(ledger.acquire).join()
    taken.set()


def worker():
    with ledger:  # worker
        pass


def forked(kind="Lock"):
    import multiprocessing

    global ledger
    ledger = getattr(threading, kind)()

    def hold():
        with ledger:
            both_have_one.wait()
            never.wait()

    spawn(hold)
    both_have_one.wait()
    multiprocessing.get_context("fork").Process(target=worker).start()


globals()[sys.argv[1]](*sys.argv[2:])
serve()
