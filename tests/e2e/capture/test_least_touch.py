"""Programs that a debugger's stop would harm, dumped with and without root and perf events."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest
from support.callers import KINDS, Caller, refusing
from support.capture_targets import arm_fatal_wakeups, harm_to, install_setuid, worker_of
from support.cgroups import new_group
from support.commands import assert_refused, start_stackdump, wait_at_rest
from support.guests.host import is_in_guest
from support.paths import IS_ARM, STACKDUMP
from support.processes import (
    PATIENCE,
    assert_unharmed,
    thread_files,
    thread_states,
    wait_asleep,
    wait_until,
)
from support.programs import build, missing, need, need_root
from support.races import dump_racing
from support.reports import (
    dump,
    dump_process,
    functions,
    parse_report,
    stack_of,
    stackdump,
    thread_named,
    warning_codes,
)

MIB = 1 << 20
LONG_CALLS = ["urandom", "getrandom", "zero", "sendfile", "copy"]


@pytest.fixture(params=KINDS)
def caller(request, public_dir):
    need_root()
    return Caller(request.param, public_dir)


@pytest.fixture
def start_own(start, caller):
    def start_as_caller(name, *arguments, **popen):
        program = caller.own(build(f"capture/{name}.c"))
        return start(program, *arguments, **caller.user, **popen)

    return start_as_caller


def dumps(caller, target, count, *arguments):
    for _ in range(count):
        yield dump_process(target.pid, *arguments, status=(0, 1), **caller.options)


@pytest.mark.parametrize("kind", [*LONG_CALLS, "pipe", "unix", "waitall", "computing"])
def test_no_transfer_is_cut_short(caller, start_own, kind):
    target = start_own("transfers", kind)
    # Without perf events it can be caught only as a call returns, and emulated ones seldom do.
    spare = 40 if kind in LONG_CALLS and is_in_guest() and not caller.has_perf else 0
    wanted = 2 if kind in LONG_CALLS else 5
    for process in dumps(caller, target, wanted + spare):
        worker = thread_named(process, "worker")
        if kind in LONG_CALLS:
            assert worker["state"] == "running"
        if worker["stack"] is None and "no_registers" in warning_codes(process):
            continue
        assert "keep_transferring" in functions(process, worker)
        assert stack_of(process, worker)["end"] == "outermost"
        if not (wanted := wanted - 1):
            break
    assert harm_to(target) == 0
    assert not wanted


def test_no_perf_event_is_given_a_limit(start, tmp_path):
    """On Linux 6.16.12 and early 6.17, PERF_EVENT_IOC_REFRESH hangs the machine."""
    need_root()
    target = start(build("capture/transfers.c"), "urandom")
    trace = ["-f", "-e", "trace=ioctl", "-o", tmp_path / "calls", STACKDUMP, target.pid]
    stackdump(*trace, program=need("strace"), env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    requests = set(re.findall(r"PERF_EVENT_IOC_(\w+)", (tmp_path / "calls").read_text()))
    assert {"ENABLE", "DISABLE"} <= requests and "REFRESH" not in requests


def test_a_sleeper_that_would_die_of_it_is_not_woken_even_for_its_registers(caller, start_own):
    target = start_own("fatal_wakeups")
    arm_fatal_wakeups(target)
    before = thread_files(target.pid, "schedstat")
    (process,) = dumps(caller, target, 1)
    for thread in process["threads"][1:]:
        # Only BPF gives a sleeper's link register, which is all that leads to a leaf's caller.
        if "sleep_fatally" not in functions(process, thread):
            assert IS_ARM and caller.kind != "root"
            assert stack_of(process, thread)["end"] == "no_registers"
    assert thread_files(target.pid, "schedstat") == before
    assert harm_to(target) == 0


@pytest.mark.parametrize("how", ["spinning", "timed", "sigpipe", "sigchld"])
def test_an_ignored_signal_stays_ignored(caller, start_own, how):
    target = start_own("stray_signals", how)
    for process in dumps(caller, target, 6):
        main = process["threads"][0]
        # On aarch64 an epoll_wait cannot be made again, so the main thread may not be stopped.
        if caller.kind == "root" or (how == "spinning" and not IS_ARM):
            assert "main" in functions(process, main)
        if caller.has_perf and how != "sigchld":
            assert not any(thread["ptraced"] for thread in process["threads"])
    assert harm_to(target) == 0


@pytest.mark.x86_only
def test_an_ignored_signal_stays_ignored_when_a_stop_is_given_up(start):
    """The main thread gets its CPU back while it is traced, and the next signal stops it."""
    target = start(build("capture/stray_signals.c"), "spinning")

    def let_it_run(_arrival):
        wait_until(lambda: thread_states(target.pid)[target.pid] == "t", "a signal stops it")

    for _ in range(3):
        without_perf = refusing("perf_event_open", "bpf")
        dump_racing(target.pid, "seized", let_it_run, status=(0, 1), **without_perf)
    assert harm_to(target) == 0
    assert "t" not in thread_states(target.pid).values()


def test_busy_threads_stay_held_while_a_main_thread_that_did_not_stop_is_traced(start):
    """Released, they would take the stray signals that tracing the main thread lets through."""
    need_root()
    target = start(build("capture/stray_signals.c"), "in-kernel")
    states = []

    def note_states(_arrival):
        by_name = thread_files(target.pid, "comm")
        (tid,) = [tid for tid, name in by_name.items() if name.strip() == "spinner"]
        states.append(thread_states(target.pid)[tid])

    def has_come_to_the_point():
        dump_racing(target.pid, "leader_missed", note_states, status=(0, 1), must_arrive=False)
        return states

    wait_until(has_come_to_the_point, "the main thread has been too slow to stop")
    assert set(states) == {"t"}
    assert harm_to(target) == 0
    assert "t" not in thread_states(target.pid).values()


@pytest.mark.skipif(IS_ARM and is_in_guest(), reason="any hold takes that long there")
@pytest.mark.parametrize("how", ["unmapping", "starved"])
def test_no_thread_waits_for_one_that_is_slow_to_stop(caller, start_own, how):
    """Waiting would hold the spinner for hundreds of milliseconds, in every dump."""
    target = start_own("slow_to_stop", how)

    def spinner_is_held_briefly():
        (process,) = dumps(caller, target, 1)
        spinner = thread_named(process, "spinner")
        assert "spin" in functions(process, spinner)
        return process["pause"]["world_us"] < 10_000

    assert sum(spinner_is_held_briefly() for _ in range(3)) >= 2


def test_a_thread_that_runs_only_its_own_code_is_stopped_and_no_other(caller, start_own):
    target = start_own("parked", 20)

    def spinner_was_stopped():
        (process,) = dumps(caller, target, 1)
        spinner = thread_named(process, "spinner")
        assert "spin" in functions(process, spinner)
        assert {t["read"] for t in process["threads"] if t is not spinner} == {"in_place"}
        return spinner["read"] == "stopped" and spinner["consistent"]

    wait_until(spinner_was_stopped, "the spinner has had a CPU for long enough to be judged")


@pytest.mark.parametrize("how", ["served", "unserved"])
def test_no_page_is_faulted_in_through_userfaultfd(caller, start_own, how):
    target = start_own("userfault", how)
    for process in dumps(caller, target, 2):
        assert "stop_cut_short" not in warning_codes(process)
        assert all(thread["stack"] is not None for thread in process["threads"])
    assert harm_to(target) == 0


def test_a_lease_is_not_broken(caller, start_own):
    target = start_own("lease")
    (process,) = dumps(caller, target, 1)
    assert "main" in functions(process, process["threads"][0])
    assert harm_to(target) == 0


@pytest.mark.parametrize("kind", ["own user", "own user without perf"])
def test_an_exec_keeps_its_set_uid(start, public_dir, kind):
    need_root()
    caller = Caller(kind, public_dir)
    target = start(install_setuid(public_dir), **caller.user)
    for _ in range(20):
        result = stackdump("-p", target.pid, "-f", "json", **caller.options)
        assert result.returncode in (0, 1, 2)
        assert '"ptraced":true' not in result.stdout.replace(" ", "")
    assert harm_to(target) == 0


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_a_core_file_is_written_whole(caller, start_own, public_dir, stop):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        missing("the kernel does not write cores to the working directory")

    def dumps_it_while_it_crashes():
        target = start_own("large", 300, 1, 1, cwd=public_dir, preexec_fn=allow_cores)
        target.send()
        wait_until(lambda: list(public_dir.glob("core*")), "it begins to write its core")
        result = stackdump("-p", target.pid, "--stop", stop, "--check", **caller.options)
        assert target.process.wait(PATIENCE) == -signal.SIGABRT
        (core,) = public_dir.glob("core*")
        assert core.stat().st_size > 300 * MIB
        core.unlink()
        assert result.returncode != 3
        return "dumping core" in result.stdout + result.stderr

    wait_until(dumps_it_while_it_crashes, "a dump has come in time")


@pytest.mark.unsanitized
@pytest.mark.parametrize(("threads", "depth"), [(10, 1), (40, 500)])
def test_a_memory_cgroup_near_its_limit_loses_nobody(start, threads, depth):
    need_root()
    with new_group("memory") as group:
        program = build("capture/large.c")
        target = start(program, 40, threads, depth, preexec_fn=group.enter)
        wait_asleep(target.pid)
        group.limit_memory(group.memory_used() + 6 * MIB)
        process = dump_process(target.pid, status=(int(depth > 1),), preexec_fn=group.enter)
        assert group.oom_kills() == 0
    assert len(process["threads"]) == threads + 2
    assert "main" in functions(process, process["threads"][0])
    assert "debuginfo_dropped" in warning_codes(process)
    assert ("memory_short" in warning_codes(process)) == (depth > 1)


@pytest.mark.guest_only
def test_memory_high_counts_as_the_limit(start):
    with new_group("memory") as group:
        target = start(build("capture/large.c"), 40, 10, 1, preexec_fn=group.enter)
        wait_asleep(target.pid)
        group.throttle_memory(group.memory_used() + 6 * MIB)
        result = stackdump(target.pid, "--json", preexec_fn=group.enter)
        assert group.times_throttled() == 0
    (process,) = parse_report(result.stdout)["processes"]
    assert "main" in functions(process, process["threads"][0])
    assert "debuginfo_dropped" in warning_codes(process)


def test_stackdump_is_the_first_to_be_killed_for_memory(start):
    target = start(build("capture/parked.c"), 300)
    tool = start_stackdump(start, "-p", target.pid, "--no-group")
    tool.read_line()
    assert Path(f"/proc/{worker_of(tool.pid)}/oom_score_adj").read_text() == "1000\n"


@pytest.mark.parametrize("version", ["freezer", None], ids=["v1", "v2"])
def test_a_frozen_pipeline_is_frozen_and_not_deadlocked(start, version):
    need_root()
    with new_group(version) as group:
        shell = start("sh", "-c", "yes | wc -c", ready=None, preexec_fn=group.enter)

        def names():
            children = thread_files(shell.pid, "children")[shell.pid].split()
            return {Path(f"/proc/{child}/comm").read_text().strip() for child in children}

        wait_until(lambda: names() == {"yes", "wc"}, "both have started")
        for _ in range(8):
            group.freeze()
            try:
                report = dump(shell.pid, "--children", "--check")
                text = stackdump("-p", shell.pid).stdout
            finally:
                group.freeze(False)
            assert report["findings"] == [] and ": frozen" in text
            for process in report["processes"]:
                (thread,) = process["threads"]
                assert thread["state"] == "frozen" and not thread.get("wait")
                assert stack_of(process, thread)["end"] == "outermost"


@pytest.mark.unsanitized
def test_too_few_descriptors_give_a_whole_report_or_name_the_limit(start):
    target = start(build("capture/parked.c"), 5)
    outcomes = set()
    for limit in range(5, 31):
        arguments = (f"--nofile={limit}", STACKDUMP, "-p", target.pid, "-f", "json")
        result = stackdump(*arguments, program="prlimit")
        outcomes.add(result.returncode)
        if result.returncode:
            assert_refused(result, 2, "limit on open files", f"is {limit} ", "ulimit -n")
            continue
        (process,) = parse_report(result.stdout)["processes"]
        assert process["warnings"] == [] and len(process["threads"]) == 7
        assert "spin" in functions(process, thread_named(process, "spinner"))
    assert outcomes == {0, 2}
    assert_unharmed(target.pid)


def test_time_asleep_grows_and_no_dump_resets_it(start):
    target = start(build("capture/states.c"), "plain")
    wait_at_rest(target.pid)
    if not re.search(r"^se.exec_start", thread_files(target.pid, "sched")[target.pid], re.M):
        missing("the kernel does not tell when a thread last ran")
    started = int(thread_files(target.pid, "stat")[target.pid].split()[21])
    seen = [0]

    def has_slept_long():
        seen.append(thread_named(dump_process(target.pid), "sleeper")["asleep_ms"])
        uptime = float(Path("/proc/uptime").read_text().split()[0])
        assert seen[-1] <= (uptime - started / os.sysconf("SC_CLK_TCK")) * 1000 + 50
        return seen[-1] > 700

    wait_until(has_slept_long, "it has slept for longer than any dump takes")


def test_a_stack_that_is_deeper_than_a_sample_is_whole(start):
    need_root()
    target = start(build("capture/transfers.c", "-DDEEP=200000"), "urandom")
    process = dump_process(target.pid)
    worker = thread_named(process, "worker")
    assert worker["read"] == "sampled" and stack_of(process, worker)["end"] == "outermost"
    assert "keep_transferring" in functions(process, worker)
    assert harm_to(target) == 0
