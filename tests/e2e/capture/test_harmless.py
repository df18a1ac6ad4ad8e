"""The target never notices."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from support.capture_targets import ask, harm_to, open_tracer, tracer_of, worker_of
from support.paths import IS_ARM, ROOT, STACKDUMP
from support.processes import (
    CALLS,
    PATIENCE,
    assert_unharmed,
    thread_files,
    thread_states,
    wait_asleep,
    wait_until,
)
from support.programs import build, need_root
from support.reports import (
    dump_process,
    functions,
    in_order,
    parse_report,
    stack_of,
    thread_named,
)


def start_sleepers(start, *flags):
    target = start(build("capture/sleepers.c", *flags))
    wait_asleep(target.pid, int(target.greeting[0]))
    return target


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer", "-O0"])
def test_no_sleeper_is_woken(start, flag):
    """A thread that gets no CPU sees no EINTR, no short write and no restarted timeout."""
    target = start_sleepers(start, flag)
    before = thread_files(target.pid, "schedstat")
    for _ in range(3):
        process = dump_process(target.pid)
        for thread in process["threads"][1:]:
            assert thread["read"] == "in_place" and thread["consistent"]
            assert in_order([f"in_{thread['name']}", "keep_sleeping"], functions(process, thread))
            assert stack_of(process, thread)["end"] == "outermost"
    assert len(before) >= 18 and thread_files(target.pid, "schedstat") == before
    assert ask(target) == []


@pytest.mark.x86_only
def test_stop_all_restarts_what_it_interrupts_and_can_only_cut_a_write_short(start):
    target = start_sleepers(start)
    assert all(thread["ptraced"] for thread in dump_process(target.pid, "--stop", "all")["threads"])
    wait_asleep(target.pid)
    assert ask(target) == ["pipe_write"]


@pytest.mark.parametrize("mode", ["safe", "all", "none"])
def test_a_restarted_call_keeps_its_name(start, mode):
    target = start_sleepers(start)
    dump_process(target.pid, "--stop", "all")
    wait_asleep(target.pid)
    process = dump_process(target.pid, "--stop", mode)
    calls = {"sleep": "clock_nanosleep", "raw_sleep": "nanosleep", "poll": "poll", "futex": "futex"}
    if IS_ARM:
        del calls["poll"]  # There it is ppoll, which is made again under its own name.
    for name, call in calls.items():
        thread = thread_named(process, name)
        assert thread_files(target.pid, "syscall")[thread["tid"]].startswith(
            CALLS["restart_syscall"] + " "
        )
        # The name comes from the kernel function, which Linux 5.10 does not tell.
        is_told = thread_files(target.pid, "wchan")[thread["tid"]] != "0"
        assert thread["wait"]["syscall"] == (call if is_told else "restart_syscall")


def test_a_busy_event_loop_gets_a_stack_and_no_eintr(start):
    target = start(build("capture/event_loop.c"))
    for _ in range(25):
        process = dump_process(target.pid)
        assert "run_loop" in functions(process, thread_named(process, "loop"))
    assert harm_to(target) == 0


def is_free(pid):
    traced = any("TracerPid:\t0\n" not in text for text in thread_files(pid, "status").values())
    return not traced and "t" not in thread_states(pid).values()


def catch_in_the_stop(start, target):
    """A stackdump, and a pidfd of its tracer, suspended while it holds threads."""
    held_first = list(thread_states(target.pid))[-2]  # the last worker
    while True:
        tool = start(STACKDUMP, "-p", target.pid, "--stop", "all", "-f", "json", ready=None)
        # While stackdump itself is suspended, it cannot come to the target's help.
        while tool.process.poll() is None and not tracer_of(tool.pid):
            continue
        if tool.process.poll() is None and (tracer := open_tracer(tool.pid)) is not None:
            with suppress(ProcessLookupError), open(f"/proc/{held_first}/stat", "rb", 0) as stat:
                while b") t " not in os.pread(stat.fileno(), 200, 0):
                    signal.pidfd_send_signal(tracer, 0)
                    if not tracer_of(tool.pid):
                        break
                os.killpg(tool.pid, signal.SIGSTOP)
                signal.pidfd_send_signal(tracer, signal.SIGSTOP)
                if "t" in thread_states(target.pid).values():
                    return tool, tracer
            os.close(tracer)
        tool.end()


@pytest.mark.parametrize("then", ["nothing", "kill stackdump", "continue stackdump", "kill tracer"])
def test_the_target_runs_again_whatever_becomes_of_a_suspended_tracer(start, then):
    target = start(build("capture/parked.c"), 1000)
    tool, tracer = catch_in_the_stop(start, target)
    if then == "kill stackdump":
        os.killpg(tool.pid, signal.SIGKILL)
    if then == "kill tracer":
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(tracer, signal.SIGKILL)
    if then == "continue stackdump":
        os.killpg(tool.pid, signal.SIGCONT)
    os.close(tracer)
    wait_until(lambda: is_free(target.pid), "the target is free")
    assert ask(target)
    if then != "kill stackdump":
        os.killpg(tool.pid, signal.SIGCONT)
        process = parse_report(tool.process.stdout.read())["processes"][0]
        assert len(process["threads"]) == 1002
        assert process["pause"]["longest_hold_us"] <= 1e6


def test_output_that_nobody_reads_holds_no_thread(start):
    target = start(build("capture/parked.c"), 300)
    tool = start(STACKDUMP, "-p", target.pid, "--no-group", ready=None, pipesize=65536)
    worker = worker_of(tool.pid)
    wait_until(
        lambda: thread_files(worker, "syscall")[worker].startswith(CALLS["write"] + " 0x1 "),
        "it blocks",
    )
    assert_unharmed(target.pid)
    assert ask(target)


@contextmanager
def before_a_read_at_rest(start, target):
    """Runs the body between the survey and the reading of a process that needs no tracer."""
    ours, theirs = socket.socketpair()
    env = {**os.environ, "STACKDUMP_RACE_POINT": f"prepared:{theirs.fileno()}"}
    popen = {"stderr": subprocess.PIPE, "env": env, "pass_fds": [theirs.fileno()]}
    with ours, theirs:
        tool = start(STACKDUMP, "-p", target.pid, "-f", "json", ready=None, **popen)
        ours.settimeout(PATIENCE)
        assert ours.recv(1)
        yield tool


@contextmanager
def before_the_tracer_looks(start, target):
    """Runs the body there, by holding the lock with which stackdumps take turns."""
    lock = os.open(f"/proc/{target.pid}/task", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    command = STACKDUMP, "-p", target.pid, "-f", "json", "--stop", "all"
    tool = start(*command, ready=None, stderr=subprocess.PIPE)
    tracer = wait_until(lambda: tracer_of(tool.pid), "the tracer has started")
    wait_until(
        lambda: thread_files(tracer, "syscall")[tracer].startswith(CALLS["clock_nanosleep"] + " "),
        "it naps",
    )
    yield tool
    os.close(lock)


after_the_survey = pytest.mark.parametrize("held", [before_a_read_at_rest, before_the_tracer_looks])


@after_the_survey
def test_after_an_exec_the_report_is_of_the_new_program(start, held):
    target = start(build("capture/churn.c"), "once")
    with held(start, target) as tool:
        target.send()
        wait_until(lambda: thread_files(target.pid, "comm")[target.pid] == "sleep\n", "the exec")
        wait_asleep(target.pid)
    process = parse_report(tool.process.stdout.read())["processes"][0]
    assert process["command"] == ["sleep", "3600"]
    assert not any("churn" in module["path"] for module in process["modules"])
    assert_unharmed(target.pid)


@after_the_survey
def test_a_process_that_inherits_the_id_is_not_touched(start, held):
    need_root()
    impostor = build("capture/impostor.c")
    target = start(build("capture/churn.c"), "once")
    with held(start, target) as tool:
        target.end()
        start(impostor, target.pid)
        wait_asleep(target.pid)
        before = thread_files(target.pid, "schedstat")
    output, errors = tool.process.communicate()
    assert (tool.process.returncode, output) == (2, b"") and b"exited" in errors
    assert thread_files(target.pid, "schedstat") == before


@pytest.mark.unsanitized
def test_a_short_soak():
    command = [sys.executable, ROOT / "scripts" / "soak", "--dumps", "140", "--seed", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
