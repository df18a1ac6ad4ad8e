"""Each program in this folder deadlocks two tasks if it can, and reads its input in `inner`."""

import sys
import threading

both = threading.Barrier(2)


def cross(first, second):
    with first:
        both.wait()
        with second:
            pass


def inner():
    print("ready", flush=True)
    sys.stdin.read()  # line: inner


def outer():
    inner()  # line: outer


locks = threading.RLock(), threading.RLock()
for pair in locks, locks[::-1]:
    threading.Thread(target=cross, args=pair).start()
outer()
