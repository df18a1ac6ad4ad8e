"""Parked greenlets, and one that runs."""

import greenlet
from own_view import places, serve


class Job(greenlet.greenlet):
    pass


def park(depth):
    if depth % 2:  # Through C, so that some calls are linked by way of the native stack.
        max([depth - 1], key=park)
    elif depth:
        park(depth - 1)
    else:
        greenlet.getcurrent().parent.switch()


def view():
    return {hex(id(each)): places(each.gr_frame) for each in (*parked, main)}


def front():
    serve(view)


main = greenlet.getcurrent()
parked = [(Job if depth % 3 else greenlet.greenlet)(park) for depth in range(20)]
for depth, each in enumerate(parked):
    each.switch(depth)
freed = [greenlet.greenlet(park) for _ in range(20)]
for each in freed:
    each.switch(0)
del freed, each
ended = greenlet.greenlet(int)
ended.switch()
unstarted = greenlet.greenlet(park)
greenlet.greenlet(front).switch()
