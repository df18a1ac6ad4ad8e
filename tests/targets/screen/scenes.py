"""scenes.py SCENE [ARGUMENT]: small services in trouble."""

import fcntl
import os
import resource
import socket
import sys
import threading
import time


def ready(*words):
    print("ready", *words, flush=True)


def in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def ask(port):
    connection = socket.create_connection(("127.0.0.1", int(port)))
    connection.sendall(b"question\n")
    connection.recv(1)  # line: ask


def client(port):
    ready()
    ask(port)


def two_clients(port):
    in_thread(ask, port)
    in_thread(ask, port)
    in_thread(time.sleep, 3600)
    ready()
    sys.stdin.read()


def relay(port):
    """Passes each request on, in a thread of its own."""
    listener = socket.create_server(("127.0.0.1", 0))
    ready(listener.getsockname()[1])
    kept = []
    while True:
        kept.append(listener.accept()[0])
        kept[-1].recv(100)
        in_thread(ask, port)


def reduce():
    time.sleep(3600)


def gather():
    time.sleep(3600)


def workers():
    for number in range(4):
        if os.fork() == 0:
            os.write(1, f"worker {os.getpid()}\n".encode() if number == 2 else b"other\n")
            gather() if number == 2 else reduce()
    os.wait()


def hold(path):
    with open(path, "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        ready()
        sys.stdin.read()


def retry(path):
    ready()
    with open(path, "w") as file:
        while True:
            try:
                return fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                time.sleep(3600)


def only_open(path):
    with open(path, "w"):
        ready()
        time.sleep(3600)


def one_waiter():
    lock = threading.RLock()

    def holder():
        with lock:
            in_thread(lock.acquire)
            ready()
            threading.Event().wait()

    in_thread(holder)
    sys.stdin.read()


def strained():
    resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
    listener = socket.create_server(("127.0.0.1", 0))
    kept = [socket.create_connection(listener.getsockname()) for _ in range(3)]
    kept += [os.dup(0) for _ in range(38)]
    kept.append(b"x" * (90 << 20))
    ready(listener.getsockname()[1])
    while True:
        pass


globals()[sys.argv[1]](*sys.argv[2:])
