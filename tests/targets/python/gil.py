"""Hangs in which the GIL has a part. The argument names one."""

import re
import sys
import threading
import time

from own_view import serve, spawn


def heartbeat():
    while True:
        time.sleep(0.01)


def validate(name):
    return re.match(r"(a+)+$", name)  # validate


def regex(heartbeats):
    for _ in range(int(heartbeats)):
        spawn(heartbeat)
    print("ready", flush=True)
    validate("a" * 60 + "!")


def crowded():
    """So many threads that their frames are copied ahead of the stop."""
    for _ in range(300):
        spawn(threading.Event().wait)
    regex(0)


def mutex():
    import extension

    spawn(heartbeat)
    spawn(lambda: extension.fetch(), name="fetch")
    print("ready", flush=True)
    extension.stats()


def callback():
    import extension

    def inner():
        threading.Event().wait()

    def middle():
        extension.call_back(inner)

    def outer():
        extension.call_back(middle)

    spawn(outer)
    serve()


def busy():
    def count():
        while True:
            sum(number for number in range(1000))

    for _ in range(3):
        spawn(count)
    serve()


globals()[sys.argv[1]](*sys.argv[2:])
