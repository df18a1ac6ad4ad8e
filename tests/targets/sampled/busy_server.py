"""PORT: an HTTP server whose requests take a few milliseconds of Python."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def price(item):
    return sum(item * share % 7 for share in range(20))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Total", str(sum(price(item) for item in range(2000))))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("ready", flush=True)
server.serve_forever()
