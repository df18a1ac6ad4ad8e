"""Threads that sleep under each kind of call."""

import contextlib
import functools
import threading

from own_view import serve, spawn

never = threading.Event()


class Base:
    def inherited(self):
        never.wait()


class Store(Base):
    def __init__(self, sleeps=False):
        if sleeps:
            self.inherited()

    @property
    def size(self):
        return never.wait()

    @classmethod
    def open(cls):
        return cls().size


def generator():
    yield from (never.wait() for _ in range(1))


def in_generator():
    return list(generator())


def in_constructor():
    for count in range(100):  # Often enough for the interpreter to specialise the call.
        Store(count == 99)


def recurse(depth):
    return recurse(depth - 1) if depth else never.wait()


def through_c():
    sorted(
        [1, 2],
        key=lambda _: functools.reduce(lambda *_: never.wait(), [1, 2]),
    )


def wrapped(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


@wrapped
def decorated():
    def inner():
        never.wait()

    inner()


@contextlib.contextmanager
def slow_to_leave():
    try:
        yield
    finally:
        never.wait()


def in_handler():
    try:
        raise ValueError
    except ValueError:
        with slow_to_leave():
            pass


def größe_数据():
    never.wait()


def far_lines():
    source = "x = 1\n" * 300 + "\n" * 5000 + "for _ in [1]:\n" + "\n" * 200 + " never.wait()\n"
    exec(compile(source, "made 😀.py", "exec"))


for work in in_generator, in_constructor, through_c, decorated, in_handler, größe_数据, far_lines:
    spawn(work)
spawn(Store.open, name="a name that is longer than the kernel's \x1b[31m")
spawn(recurse, 300)
serve()
