"""The search itself: unknown switch routines, moving targets, and what it costs the target."""

import os
import re
import select
import signal
from collections import Counter
from pathlib import Path

import pytest
from support.callers import refusing
from support.paths import IS_ARM, STACKDUMP
from support.processes import assert_unharmed, wait_asleep, wait_until
from support.programs import build, need
from support.races import dump_racing
from support.reports import (
    dump_process,
    frames,
    functions,
    parse_report,
    stack_of,
    stackdump,
    warning_codes,
)
from support.stepping import step_stopped, step_to_another_stack, wait_stopped

PATIENTLY = ("--max-pause", "30s", "--timeout", "100s")
SWITCHES = {
    "ucontext": ("-DSWITCH_UCONTEXT",),
    "fcontext": ("-DSWITCH_FCONTEXT", "-lboost_context"),
    "on_stack": (),
    "in_record": ("-DSWITCH_IN_RECORD",),
}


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


def test_boost_is_detected_behind_a_program_that_uses_up_the_budget(start):
    target = start(scheduler("fcontext", "-s", "-g0", "-DMANY_FUNCTIONS"), 20, 1, "park")
    wait_asleep(target.pid)
    assert len(dump_process(target.pid)["fibers"]) == 20


def dump_with_a_whole_search(pid):
    """A crowded machine can cut the search short, or keep a thread from being seen and stopped."""

    def attempt():
        process = dump_process(pid, *PATIENTLY, status=(0, 1))
        was_held = all(thread["consistent"] for thread in process["threads"])
        return was_held and "fiber_search_incomplete" not in warning_codes(process) and process

    return wait_until(attempt, "a search ends in time")


@pytest.mark.unsanitized
@pytest.mark.parametrize("switch", SWITCHES)
def test_fibers_that_migrate_and_are_replaced(start, switch):
    count, threads = 1000, 2
    target = start(scheduler(switch), count, threads, "churn")
    for _ in range(3):
        process = dump_with_a_whole_search(target.pid)
        fibers = process["fibers"]
        assert count * 0.999 <= len(fibers) <= count + threads
        assert len({fiber["id"] for fiber in fibers}) == len(fibers)
        on_threads = {thread["fiber"] for thread in process["threads"]} - {None}
        assert on_threads == {fiber["id"] for fiber in fibers if fiber["state"] == "running"}
        assert {stack["end"] for stack in process["stacks"]} == {"outermost"}
        assert "fibers_cut_short" not in warning_codes(process)
        assert "fibers_changing" in warning_codes(process)


# On aarch64 the others keep the return address in their records, where no run can hide it.
@pytest.mark.parametrize("switch", ["fcontext", "on_stack"] if IS_ARM else SWITCHES)
def test_fibers_that_a_running_thread_hides_make_the_report_incomplete(start, switch):
    pid = start(scheduler(switch), 1000, 1, "switch").pid

    def some_are_lost():
        result = stackdump("-p", pid, "-f", "json", **refusing("ptrace", "perf_event_open"))
        (process,) = parse_report(result.stdout)["processes"]
        assert result.returncode == 1 or len(process["fibers"]) >= 1000 - 1
        messages = [warning["message"] for warning in process["warnings"]]
        return any("not listed" in message and "--stop all" in message for message in messages)

    for _ in range(3):
        wait_until(some_are_lost, "the thread runs during each copy")
    assert_unharmed(pid)


@pytest.mark.needs_speed
def test_a_copy_that_was_torn_is_taken_again(start):
    pid = start(scheduler("on_stack"), 1000, 1, "switch").pid
    refused = refusing("ptrace", "perf_event_open")

    def second_capture():
        captures = []

        def stop_before_the_second(capture):
            captures.append(capture)
            if capture == 2:
                os.kill(pid, signal.SIGSTOP)
                wait_stopped(pid)

        report = dump_racing(
            pid, "prepared", stop_before_the_second, *PATIENTLY, status=(0, 1), **refused
        )
        return len(captures) > 1 and report["processes"][0]

    process = wait_until(second_capture, "the thread runs during the first copy")
    assert sum(fiber["state"] == "parked" for fiber in process["fibers"]) >= 1000 - 1
    assert "fibers_changing" not in warning_codes(process)


def dump_with_a_change_after_the_search(target, settle):
    def change(capture):
        if capture == 1:
            target.send()
            target.read_until()
            settle()

    process = dump_racing(target.pid, "prepared", change, *PATIENTLY)["processes"][0]
    assert_unharmed(target.pid)
    return process


def test_a_fiber_that_starts_after_the_search_is_reached_through_the_heap(start):
    target = start(build("fibers/latecomer.c", "-Wl,-z,now"), "new")
    wait_asleep(target.pid)
    process = dump_with_a_change_after_the_search(target, settle=lambda: None)
    assert len(process["fibers"]) == 501
    assert "fibers_changing" in warning_codes(process)


def test_a_fiber_that_moves_into_blank_stack_after_the_search_is_kept(start):
    target = start(build("fibers/latecomer.c", "-Wl,-z,now"), "deeper")
    wait_asleep(target.pid)
    process = dump_with_a_change_after_the_search(target, settle=lambda: wait_asleep(target.pid))
    depths = Counter(functions(process, fiber).count("descend") for fiber in process["fibers"])
    assert depths == {1: 499, 21: 1}


def telling_instructions(pid):
    """Steps once around the process's loop. Yields just after sp moves, and at times between."""
    seen, last_sp, steps_since = set(), None, 0
    while True:
        sp, pc = step_stopped(pid)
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
    wait_stopped(target.pid)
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


def test_a_thread_stopped_on_its_way_into_a_new_fiber(start):
    target = start(scheduler("fcontext", "-static", "-g0"), 1, 1, "birth")
    wait_stopped(target.pid)
    step_to_another_stack(target.pid)
    places, ids = [], set()
    while "enter" not in places:
        step_stopped(target.pid)
        process = dump_process(target.pid, check_target=False)
        (thread,) = process["threads"]
        assert len(process["fibers"]) == 2 and "main" in functions(process, thread, "own_stack")
        places += functions(process, thread)
        if places[-1] != "jump_fcontext":
            ids.add(thread["fiber"])
    assert places[-3:] == [*["jump_fcontext" if IS_ARM else "make_fcontext"] * 2, "enter"]
    assert len(ids) == 1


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
    command = ("-f", *options, STACKDUMP, "-p", pid, *arguments)
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0", "TERM": "xterm"}
    return stackdump(*command, program=need("strace"), env=environment, **run)


def searches(pid, *arguments):
    result = under_strace(("-e", "openat"), pid, *arguments)
    assert result.stdout
    return '"pagemap"' in result.stderr


def bytes_swept(pid, *arguments):
    calls = under_strace(("-e", "process_vm_readv"), pid, *arguments).stderr
    return sum(map(int, re.findall(r"\) += (\d+)$", calls, re.MULTILINE)))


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
        assert select.select([screen], [], [], 0)[0], "no progress was shown"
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
    # node's memory is read once, for its async functions, and not a second time for stacks.
    assert bytes_swept(node.pid) < 0.75 * bytes_swept(node.pid, "--fibers", "all")
    assert not searches(python.pid)
    assert searches(python.pid, "--fibers", "all")
    assert searches(fibers.pid)
    assert not searches(fibers.pid, "--fibers", "none")


def test_text_says_once_that_fibers_may_be_abandoned(start):
    target = start(build("fibers/ucontext.c"))
    wait_asleep(target.pid)
    assert stackdump("-p", target.pid).stdout.count("abandoned") == 1
