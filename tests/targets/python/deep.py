"""deep.py THREADS DEPTH: threads that sleep that many calls deep."""

import sys
import threading

from own_view import serve, spawn

never = threading.Event()


def descend(depth):
    return descend(depth - 1) if depth else never.wait()


for _ in range(int(sys.argv[1])):
    spawn(descend, int(sys.argv[2]))
serve()
