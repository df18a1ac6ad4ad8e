"""The search itself: unknown switch routines, moving targets, and what it costs the target."""

import ctypes
import os
import re
import signal
from pathlib import Path

import pytest
from support.paths import STACKDUMP
from support.processes import thread_states, wait_asleep, wait_until
from support.programs import build, need
from support.reports import (
    dump_process,
    frames,
    functions,
    parse_report,
    stack_of,
    stackdump,
    warning_codes,
)

SWITCHES = {
    "ucontext": ("-DSWITCH_UCONTEXT",),
    "fcontext": ("-DSWITCH_FCONTEXT", "-lboost_context"),
    "on_stack": (),
    "in_record": ("-DSWITCH_IN_RECORD",),
}
PTRACE_SINGLESTEP, PTRACE_ATTACH, PTRACE_DETACH = 9, 16, 17


def scheduler(switch, *flags):
    return build("fibers/scheduler.c", *SWITCHES[switch], *flags)


def boost_context():
    return build("fibers/boost_context.cc", "-lboost_context")


def kilobytes(pid, file, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[1])


@pytest.mark.parametrize("switch", ["on_stack", "in_record"])
def test_a_switch_routine_that_is_in_no_table(start, switch):
    target = start(scheduler(switch), 100, 1, "park")
    wait_asleep(target.pid)
    process = dump_process(target.pid)
    assert len(process["fibers"]) == 100
    for fiber in process["fibers"]:
        assert (fiber["runtime"], fiber["state"], fiber["certain"]) == ("native", "parked", False)
        # The fourth turn is three deep, and the earlier ones were deeper.
        assert functions(process, fiber) == ["yield", *["descend"] * 3, "fiber_main"]


@pytest.mark.parametrize("switch", SWITCHES)
def test_detection_in_a_large_stripped_static_program(start, switch):
    program = scheduler(switch, "-s", "-static", "-DPADDED")
    target = start(program, 20, 1, "park")
    wait_asleep(target.pid)
    assert len(dump_process(target.pid)["fibers"]) == 20


@pytest.mark.parametrize("flags", [(), ("-s", "-static")], ids=["shared", "stripped static"])
def test_switching_with_getcontext_and_setcontext(start, flags):
    target = start(scheduler("ucontext", "-DWITHOUT_SWAPCONTEXT", *flags), 20, 1, "park")
    wait_asleep(target.pid)
    process = dump_process(target.pid)
    assert [len(frames(process, fiber)) for fiber in process["fibers"]] == [6] * 20


def test_detection_in_a_large_stripped_program(start):
    target = start(scheduler("on_stack", "-s", "-DPADDED"), 20, 1, "park")
    wait_asleep(target.pid)
    assert len(dump_process(target.pid)["fibers"]) == 20


@pytest.mark.parametrize("switch", SWITCHES)
def test_fibers_that_migrate_and_are_replaced(start, switch):
    count, threads = 1000, 2
    target = start(scheduler(switch), count, threads, "churn")
    for _ in range(3):
        process = dump_process(target.pid, "--max-pause", "30s", "--timeout", "100s")
        fibers = process["fibers"]
        assert count * 0.999 <= len(fibers) <= count + threads
        assert len({fiber["id"] for fiber in fibers}) == len(fibers)
        on_threads = {thread["fiber"] for thread in process["threads"]} - {None}
        assert on_threads == {fiber["id"] for fiber in fibers if fiber["state"] == "running"}
        assert "fibers_changing" in warning_codes(process)


def step_stopped(pid):
    """Runs one instruction of a stopped child, and leaves it stopped."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    assert ptrace(PTRACE_ATTACH, pid, 0, 0) == 0
    while os.WSTOPSIG(os.waitpid(pid, 0)[1]) != signal.SIGTRAP:
        assert ptrace(PTRACE_SINGLESTEP, pid, 0, 0) == 0
    assert ptrace(PTRACE_DETACH, pid, 0, signal.SIGSTOP) == 0
    wait_until(lambda: thread_states(pid)[pid] == "T", "it stops again")


def telling_instructions(pid):
    """Steps once around the process's loop. Yields just after sp moves, and at times between."""
    seen, last_sp, steps_since = set(), None, 0
    while True:
        step_stopped(pid)
        sp, pc = Path(f"/proc/{pid}/syscall").read_text().split()[-2:]
        if (sp, pc) in seen:
            return
        seen.add((sp, pc))
        last_sp, steps_since = sp, steps_since + 1 if sp == last_sp else 0
        if steps_since % 8 == 0:
            yield


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_thread_stopped_in_the_middle_of_a_switch(start, switch):
    target = start(scheduler(switch, "-static", "-g0"), 1, 1, "switch")
    wait_until(lambda: "work" in stackdump("-p", target.pid).stdout.split(), "it is in its loop")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: thread_states(target.pid)[target.pid] == "T", "it stops")
    states = set()
    for _ in telling_instructions(target.pid):
        process = dump_process(target.pid, check_target=False)
        (thread,), (fiber,) = process["threads"], process["fibers"]
        own = "own_stack" if fiber["state"] == "running" else "stack"
        assert "fiber_main" in functions(process, fiber)
        assert "main" in functions(process, thread, own)
        assert stack_of(process, thread, own)["end"] == "outermost"
        states.add(fiber["state"])
    assert states == {"running", "parked"}


def test_the_search_adds_nothing_to_the_targets_memory(start):
    target = start(boost_context(), 20, 64, 64)
    target.send()
    target.read_until("ready")
    wait_asleep(target.pid)
    tables = kilobytes(target.pid, "status", "VmPTE")
    private = kilobytes(target.pid, "smaps_rollup", "Private_Dirty")
    assert len(dump_process(target.pid, "--fibers", "all")["fibers"]) == 20
    assert kilobytes(target.pid, "status", "VmPTE") == tables
    # The pages that are copied in the stop may cease to be shared, but not the heap.
    assert kilobytes(target.pid, "smaps_rollup", "Private_Dirty") - private < 1024


def under_strace(options, pid, *arguments, **run):
    command = (*options, STACKDUMP, "-p", pid, *arguments)
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0", "TERM": "xterm"}
    return stackdump(*command, program=need("strace"), env=environment, **run)


def searches(pid, *arguments):
    result = under_strace(("-e", "openat"), pid, *arguments)
    assert result.stdout
    return '"pagemap"' in result.stderr


def test_a_kernel_without_pagemap_scan(start):
    target = start(boost_context(), 200)
    wait_asleep(target.pid)
    refuse = ("-e", "ioctl", "-e", "inject=ioctl:error=ENOTTY")
    result = under_strace(refuse, target.pid, "-f", "json")
    assert result.returncode == 0
    assert len(parse_report(result.stdout)["processes"][0]["fibers"]) == 200


def test_a_long_search_shows_progress_and_says_where_it_gave_up(start):
    target = start(scheduler("on_stack"), 4000, 1, "park")
    wait_asleep(target.pid)
    slowly = ("-o", os.devnull, "-e", "inject=process_vm_readv:delay_exit=20000")
    terminal, its_end = os.openpty()
    with open(terminal, "rb", buffering=0) as screen, open(its_end, "wb"):
        result = under_strace(slowly, target.pid, "-f", "json", stderr=its_end)
        assert re.search(rb"searching for fibers: \d+ of 6\d MiB", screen.read(4096))
    process = parse_report(result.stdout)["processes"][0]
    (warning,) = (w for w in process["warnings"] if w["code"] == "fiber_search_incomplete")
    assert re.search(r"after \d+ of 6\d MiB.*--fibers all", warning["message"])
    assert 0 < len(process["fibers"]) < 4000
    assert result.returncode == 1


def test_only_a_process_that_can_have_fibers_is_searched(start):
    node = start(need("node"), "-e", "console.log('ready'); process.stdin.resume()")
    python = start("/usr/bin/python3", "-uc", "import ssl; print('ready'); input()")
    fibers = start(boost_context(), 5)
    assert not searches(node.pid)
    assert not searches(python.pid)
    assert searches(python.pid, "--fibers", "all")
    assert searches(fibers.pid)
    assert not searches(fibers.pid, "--fibers", "none")


def test_text_says_once_that_fibers_may_be_abandoned(start):
    target = start(build("fibers/ucontext.c"))
    wait_asleep(target.pid)
    assert stackdump("-p", target.pid).stdout.count("abandoned") == 1
