"""Running threads get true and whole stacks, whoever dumps them, and come to no harm."""

import pytest
from support.callers import KINDS, Caller
from support.capture_targets import harm_to
from support.paths import TARGETS
from support.processes import assert_unharmed, thread_states, wait_until
from support.programs import build, need_root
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
from support.runtimes.call_trees import CallTree, call_trees
from support.runtimes.golang import build_go

MANY_SLEEPERS = """
import threading
never = threading.Event()
for _ in range(1000): threading.Thread(target=never.wait).start()
def compute():
    print("ready", flush=True)
    while True: pass
compute()
"""


@pytest.fixture(params=KINDS)
def caller(request, public_dir):
    need_root()
    return Caller(request.param, public_dir)


def try_dump(target, caller):
    result = stackdump(target.pid, "--json", **caller.options)
    assert result.returncode in (0, 1), result.stderr
    return parse_report(result.stdout)["processes"][0], result.returncode == 0


def spinners(process):
    return [thread for thread in process["threads"] if thread["name"] == "spinner"]


def has_inner_frames(process, thread):
    return thread["stack"] is not None and stack_of(process, thread)["end"] != "outer_only"


def assert_spins(process, thread):
    assert {"spin", "run"} <= set(functions(process, thread))
    assert stack_of(process, thread)["end"] == "outermost"


@pytest.mark.needs_speed
@pytest.mark.parametrize(("language", "threads"), call_trees())
@pytest.mark.parametrize("kind", ["root", "own user without perf"])
def test_only_possible_chains_are_shown(start, public_dir, kind, language, threads):
    need_root()
    caller, tree = Caller(kind, public_dir), CallTree(language, threads)
    target = start(*tree.install(public_dir), cwd="/", **caller.user)
    # Without perf events, several busy threads are each caught by the luck of a tick.
    is_easy = caller.has_perf or threads == 1
    seen = []

    def has_been_seen_often():
        process, is_complete = try_dump(target, caller)
        found, impossible = tree.chains(process)
        assert impossible == []
        seen.append(len(found) >= threads and is_complete)
        return sum(seen) >= (6 if is_easy else 1)

    wait_until(has_been_seen_often, "every thread has been seen in the tree")
    assert_unharmed(target.pid)


@pytest.mark.parametrize("how", ["epoll", "deep"])
def test_a_busy_thread_has_its_whole_stack(start, caller, how):
    target = start(caller.own(build("capture/spinners.c")), how, **caller.user)
    for _ in range(5):
        process = dump_process(target.pid, **caller.options)
        assert_spins(process, *spinners(process))
    assert harm_to(target) == 0


@pytest.mark.needs_speed
@pytest.mark.parametrize("how", ["masked", "handling", "crowd"])
def test_several_busy_threads_have_their_stacks(start, caller, how):
    target = start(caller.own(build("capture/spinners.c")), how, **caller.user)

    def all_were_caught():
        process, is_complete = try_dump(target, caller)
        caught = [thread for thread in spinners(process) if has_inner_frames(process, thread)]
        for thread in caught:
            assert_spins(process, thread)
        assert is_complete == (caught == spinners(process))
        return is_complete

    wait_until(all_were_caught, "each has been caught between two calls")
    assert harm_to(target) == 0


@pytest.mark.needs_speed
def test_threads_that_run_at_once_share_the_instant(start, tmp_path):
    need_root()
    target = start(*CallTree("c", 2).install(tmp_path))

    def both_are_of_one_instant():
        return all(thread["consistent"] for thread in dump_process(target.pid)["threads"])

    wait_until(both_are_of_one_instant, "both have had a CPU during a dump")


@pytest.mark.needs_speed
def test_a_real_time_thread_has_its_stack(start):
    need_root()
    target = start(build("capture/spinners.c"), "real-time")
    process = dump_process(target.pid)
    assert_spins(process, *spinners(process))
    assert harm_to(target) == 0


@pytest.mark.parametrize("threads", [1, 3])
def test_a_thread_that_cannot_be_caught_shows_its_outer_frames(start, tmp_path, threads):
    tree = CallTree("c", threads)
    target = start(*tree.install(tmp_path))
    seen = []

    def have_been_seen_often():
        process = dump_process(target.pid, "--stop", "none", status=(1,))
        assert tree.chains(process)[1] == []
        for thread in process["threads"]:
            if thread["stack"] is not None and thread["state"] == "running":
                assert stack_of(process, thread)["end"] == "outer_only"
                seen.append(thread)
        return len(seen) >= 10

    wait_until(have_been_seen_often, "outer frames have been found")

    def names_the_remedy():
        text = stackdump(target.pid, "--stop", "none").stdout
        return "outer frames" in text and "CAP_PERFMON" in text

    wait_until(names_the_remedy, "the text report says what is missing")
    assert_unharmed(target.pid)


def test_script_frames_that_cannot_be_read_make_the_report_incomplete(start):
    """A real-time thread gives its CPU to nobody, and here it may not be stopped."""
    need_root()
    script = "import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(5))\n"
    script += "print('ready', flush=True)\nwhile True: pass"
    target = start("/usr/bin/python3", "-c", script)
    process = dump_process(target.pid, "--stop", "none", status=(1,))
    assert "script_frames_missing" in warning_codes(process)
    assert process["threads"][0]["stack"] is None


@pytest.mark.needs_speed
@pytest.mark.parametrize("runtime", ["go", "python"])
def test_parked_tasks_are_not_copied_in_the_hold(start, runtime):
    """Copying them takes a good part of the dump, so the hold is compared with one that does."""
    if runtime == "go":
        target = start(build_go("system", sources=[TARGETS / "go/stall/main.go"]), 30_000)
    else:
        target = start("/usr/bin/python3", "-c", MANY_SLEEPERS)
    whole = dump_process(target.pid, "--stop", "all")

    def hold_is_far_shorter():
        process = dump_process(target.pid)
        assert len(process["threads"]) + len(process["fibers"]) > 1000
        assert process["pause"]["stops"] > 0
        return process["pause"]["world_us"] * 4 < whole["pause"]["world_us"]

    wait_until(hold_is_far_shorter, "a dump has not been kept from its CPU")


def test_every_stop_for_a_report_is_counted(start):
    target = start(build("capture/spinners.c"), "pileup")
    wait_until(lambda: list(thread_states(target.pid).values()).count("S") == 4, "they queue")
    report = dump(target.pid)
    (process,) = report["processes"]
    assert [finding["kind"] for finding in report["findings"]] == ["pileup"]
    assert thread_named(process, "spinner")["loops_in"]["function"] == "spin"
    pause = process["pause"]
    assert pause["stops"] > 1 and pause["total_us"] > pause["longest_hold_us"]
    assert " stops, " in " ".join(stackdump(target.pid).stdout.split())
