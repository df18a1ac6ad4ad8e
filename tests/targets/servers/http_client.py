"""http_client.py PORT: requests each path that it reads, and prints the answer's length."""

import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
for path in sys.stdin:
    connection.request("GET", path.strip())
    print(connection.getresponse().read().count(b"x"), flush=True)
