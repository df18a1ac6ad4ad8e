"""lookalikes.py CASE [ARGUMENT]: programs that are easily taken for hung, or for healthy."""

import itertools
import os
import socket
import sys
import threading
import time


def ready():
    print("ready", flush=True)


def connected(serve):
    """A connection to a child process that runs `serve` on the other end."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if os.fork() == 0:
            client = listener.accept()[0]
            serve(client)
            threading.Event().wait()
        return socket.create_connection(listener.getsockname())


def second_request(server_delay):
    def serve(client):
        client.recv(99)
        time.sleep(float(server_delay))
        client.send(b"ok")
        client.recv(99)

    server = connected(serve)
    server.send(b"BEGIN")
    server.recv(99)
    server.send(b"UPDATE")
    ready()
    server.recv(99)


def subscriber():
    server = connected(lambda client: (client.recv(99), client.send(b"ok"), client.recv(99)))
    server.send(b"SUBSCRIBE")
    server.recv(99)
    ready()
    server.recv(99)


def send_and_recv():
    near, far = socket.socketpair()
    ready()
    while True:
        near.send(bytes(4096))
        far.recv(4096)


def print_progress():
    ready()
    for step in itertools.count():
        if step % 500_000 == 0:
            print(".", end="", file=sys.stderr, flush=True)


def push(address):
    socket.create_connection(address).close()


def retry_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ready()
        while True:
            try:
                return push(closed.getsockname())  # retries
            except OSError:
                pass


globals()[sys.argv[1]](*sys.argv[2:])
