"""flood.py PORT GREETING REQUEST: sends a request, in hex, as fast as the server takes it."""

import socket
import sys
import threading

port, greeting, request = int(sys.argv[1]), *map(bytes.fromhex, sys.argv[2:])
connection = socket.create_connection(("127.0.0.1", port))
connection.sendall(greeting)


def drain():
    while connection.recv(1 << 20):
        pass


threading.Thread(target=drain, daemon=True).start()
while True:
    connection.sendall(request * 200)
