"""A WSGI application whose paths each hang in one way."""

import json
import os
import threading
import urllib.request

ledger, news = threading.Lock(), threading.Event()
ledger.acquire()


def application(request, start_response):
    path = request["PATH_INFO"]
    if path == "/upstream":
        urllib.request.urlopen(f"http://127.0.0.1:{os.environ['UPSTREAM']}/")
    elif path == "/lock":
        ledger.acquire()
    elif path == "/event":
        news.wait()
    while path == "/spin":
        json.dumps(list(range(100)))
    body = json.dumps([{"id": n} for n in range(300)]).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
