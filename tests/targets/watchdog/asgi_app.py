"""A FastAPI application whose paths each hang in one way."""

import asyncio
import os
import threading
import time
import urllib.request

from fastapi import FastAPI

app = FastAPI()
connections = threading.Semaphore(2)


@app.get("/")
async def items():
    return [{"id": n} for n in range(100)]


@app.get("/event")
async def long_poll():
    await asyncio.Event().wait()


@app.get("/upstream")
def upstream():
    with connections:
        urllib.request.urlopen(f"http://127.0.0.1:{os.environ['UPSTREAM']}/")


@app.get("/block")
async def block_the_loop():
    time.sleep(1000)
