"""Fiber libraries, and allocators, that stackdump has little or no code for."""

import os

import pytest
from support.paths import IS_ARM
from support.processes import wait_asleep
from support.programs import build
from support.reports import dump_process, functions

LIBRARIES = {
    "State Threads": ("-DSTATE_THREADS", "-lst"),
    "GNU Pth": ("-DGNU_PTH", "-lpth"),
    "PCL": ("-lpcl",),
}
if IS_ARM:
    del LIBRARIES["State Threads"]  # Debian's build aborts there at its first switch.


@pytest.mark.parametrize("library", LIBRARIES)
def test_parked_fibers_are_listed_and_no_ended_one_is_certain(start, library):
    target = start(build("systems/library_fibers.c", *LIBRARIES[library]))
    wait_asleep(target.pid)
    process = dump_process(target.pid)
    parked = [fiber for fiber in process["fibers"] if fiber["state"] == "parked"]
    others = [fiber for fiber in parked if "wait_for_good" not in functions(process, fiber)]
    assert len(parked) - len(others) == 100
    assert not any(fiber["certain"] for fiber in others)


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_a_stack_in_another_allocators_heap_is_not_certain(start, allocator):
    program = build("fibers/boost_context.cc", "-lboost_context")
    target = start(program, 200, env={**os.environ, "LD_PRELOAD": allocator})
    wait_asleep(target.pid)
    fibers = dump_process(target.pid)["fibers"]
    # A tenth of the stacks have mappings of their own.
    assert len(fibers) >= 200 and 0 < sum(fiber["certain"] for fiber in fibers) <= 20


@pytest.mark.skipif("State Threads" not in LIBRARIES, reason="needs State Threads")
@pytest.mark.parametrize("flag", ["-O1", "-O2", "-O0"])
def test_old_frames_below_a_fiber_are_no_fiber(hang, flag):
    process = dump_process(hang(build("systems/old_frames.c", flag, "-lst")))
    stacks = [functions(process, fiber) for fiber in process["fibers"]]
    descended = [stack for stack in stacks if "descend" in stack]
    assert len(descended) == 100 and all("body" in stack for stack in descended)


def test_stacks_in_shared_memory(hang):
    process = dump_process(hang(build("fibers/shared_stacks.c")))
    assert ["parked" in functions(process, fiber) for fiber in process["fibers"]] == [True] * 8
