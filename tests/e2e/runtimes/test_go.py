"""Goroutines, against the program's own runtime.Stack."""

import os
import re
import shutil
from dataclasses import dataclass

import pytest
from support.processes import Target, wait_until
from support.programs import build
from support.reports import dump_process, frames, functions, in_order, stack_of
from support.runtimes.golang import build_go

STRIPPED_PIE = ("-buildmode=pie", "-ldflags=-s -w")
ENVIRONMENT = {**os.environ, "GOTRACEBACK": "all", "GOMAXPROCS": "2"}
WORKERS = {"main.churnEven", "main.churnOdd"}
BUILDS = {
    "system": ("system", (), False),
    "system-stripped-pie-cgo": ("system", STRIPPED_PIE, True),
    "newest-stripped": ("newest", ("-ldflags=-s -w",), False),
    "newest-pie-cgo": ("newest", ("-buildmode=pie",), True),
}


@dataclass
class Goroutine:
    status: str
    frames: list
    created_at: tuple | None


def plain_name(function):
    """As runtime.Stack prints it."""
    return re.sub(r"\[.*\]", "[...]", function or "").replace("runtime.gopanic", "panic")


def own_dump(target):
    """{id: Goroutine} of all but the one that takes the dump."""
    target.send("stack")
    found = {}
    for block in "\n".join(target.read_until("done")[:-1]).strip().split("\n\n")[1:]:
        head, *lines = block.split("\n")
        number, status = re.fullmatch(r"goroutine (\d+) \[([^,]*).*\]:", head).groups()
        found[number] = Goroutine(status, [], None)
        for call, place in zip(lines[::2], lines[1::2], strict=True):
            file, line = re.match(r"\t(.*):(\d+)", place).groups()
            if call.startswith("created by "):
                found[number].created_at = (file, int(line))
            else:
                found[number].frames.append((call.rpartition("(")[0], file, int(line)))
    return found


def settled_dump(target, with_c):
    def settled():
        found = own_dump(target)
        waiting = all(g.status not in ("running", "runnable") for g in found.values())
        return (
            waiting and len(found) == (13 if with_c else 10) and found == own_dump(target) and found
        )

    return wait_until(settled, "every goroutine waits")


@pytest.fixture(scope="module", params=BUILDS)
def program(request):
    which, flags, cgo = BUILDS[request.param]
    return build_go(which, *flags, cgo=cgo), cgo


@pytest.fixture(scope="module")
def waiters(program):
    path, cgo = program
    with Target(path, env=ENVIRONMENT) as target:
        target.read_until("ready")
        yield target.pid, settled_dump(target, cgo)


@pytest.fixture(scope="module")
def process(waiters):
    return dump_process(waiters[0])


def goroutine_in(process, function):
    (fiber,) = (f for f in process["fibers"] if function in functions(process, f))
    return fiber


def assert_has_all(process, expected):
    fibers = {fiber["id"]: fiber for fiber in process["fibers"]}
    assert len(fibers) == len(process["fibers"])
    for number, goroutine in expected.items():
        fiber = fibers[number]
        found = [
            (plain_name(frame.get("function")), frame.get("file"), frame.get("line"))
            for frame in frames(process, fiber)
        ]
        wanted = goroutine.frames
        if goroutine.status == "syscall":
            # The runtime shows the line that announced the call; the thread has moved on from it.
            assert wanted[0][:2] in [frame[:2] for frame in found]
            wanted = wanted[1:]
        assert in_order(wanted, found), (wanted, found)
        assert found[-1][0] == "runtime.goexit"
        assert (fiber["runtime"], fiber["wait"]["kind"]) == ("go", goroutine.status)
        if goroutine.created_at:
            place = fiber["created_by"]
            assert (place["file"], place["line"]) == goroutine.created_at


def test_every_goroutine_and_frame_of_the_runtimes_own_dump(waiters, process):
    assert_has_all(process, waiters[1])
    assert goroutine_in(process, "main.main")["id"] == "1"
    # runtime.Stack leaves out only the runtime's own.
    for fiber in process["fibers"]:
        assert fiber["id"] in waiters[1] or fiber.get("entry", "").startswith("runtime.")


@pytest.mark.parametrize("stop", ["all", "none"])
def test_other_stop_modes(waiters, stop):
    assert_has_all(dump_process(waiters[0], "--stop", stop), waiters[1])


def test_inlined_frames_and_entry(process):
    fiber = goroutine_in(process, "main.receiver")
    own = [f for f in frames(process, fiber) if f["function"].startswith("main.")]
    assert [(frame["function"], frame["inlined"]) for frame in own] == [
        ("main.inlinedInner", True),
        ("main.inlinedOuter", True),
        ("main.receiver", False),
    ]
    assert (fiber["state"], fiber["created_by"]["function"]) == ("parked", "main.startWaiters")
    assert goroutine_in(process, "main.sender")["entry"] == "main.sender"


def test_goroutines_are_tied_to_their_threads(process):
    threads = {thread["tid"]: thread for thread in process["threads"]}
    in_syscall = goroutine_in(process, "main.inSyscall")
    assert threads[in_syscall["tid"]]["fiber"] == in_syscall["id"]
    assert threads[in_syscall["tid"]]["stack"] == in_syscall["stack"]
    locked = goroutine_in(process, "main.locked")
    assert "runtime.stoplockedm" in functions(process, threads[locked["tid"]])


def test_threads_are_named_without_fibers(waiters):
    process = dump_process(waiters[0], "--fibers", "none")
    assert process["fibers"] == []
    assert any("main.inSyscall" in functions(process, thread) for thread in process["threads"])


@pytest.mark.parametrize("name", ["system-stripped-pie-cgo", "newest-pie-cgo"])
def test_a_cgo_call_shows_c_frames_over_go_frames(start, name):
    which, flags, _ = BUILDS[name]
    target = start(build_go(which, *flags, cgo=True), env=ENVIRONMENT)
    settled_dump(target, with_c=True)
    process = dump_process(target.pid)
    names = functions(process, goroutine_in(process, "main.inC"))
    assert "pause" in names[0]
    assert in_order(["runtime.asmcgocall", "runtime.cgocall", "main.inC"], names)


def test_a_running_goroutine(start, program):
    target = start(program[0], env=ENVIRONMENT)
    target.send("spin")
    target.read_until("done")

    def caught_running():
        process = dump_process(target.pid, status=(0, 1))
        (fiber,) = (fiber for fiber in process["fibers"] if fiber.get("entry") == "main.spin")
        # It may just have been handed to a thread that was read while it slept.
        if fiber["stack"] is None:
            assert fiber["why"]
            return False
        assert stack_of(process, fiber)["end"] == "outermost"
        on_top = "main.spin" in functions(process, fiber)[:2]
        return fiber["state"] == "running" and on_top and (process, fiber)

    process, fiber = wait_until(caught_running, "the goroutine is caught running")
    assert [t["tid"] for t in process["threads"] if t.get("fiber") == fiber["id"]] == [fiber["tid"]]


def test_no_stack_is_put_under_another_goroutine(start, program):
    """The target creates goroutines, grows their stacks and collects garbage all the time."""
    target = start(program[0], env=ENVIRONMENT)
    target.send("churn")
    target.read_until("done")
    seen = 0
    for _ in range(6):
        process = dump_process(target.pid, "--stop", "all", status=(0, 1))
        for fiber in process["fibers"]:
            if fiber["stack"] is None:
                assert fiber["why"]
                continue
            names = functions(process, fiber)
            assert WORKERS & set(names) <= {fiber.get("entry", "")}
            assert (names[-1], stack_of(process, fiber)["end"]) == ("runtime.goexit", "outermost")
            seen += fiber.get("entry", "") in WORKERS
    assert seen


@pytest.mark.parametrize("stop", ["safe", "none"])
def test_goroutines_that_run_during_the_dump_get_true_stacks(start, stop):
    target = start(build_go("system"), env=ENVIRONMENT)
    settled_dump(target, with_c=False)
    target.send("churn")
    target.read_until("done")
    for _ in range(10):
        process = dump_process(target.pid, "--stop", stop, status=(0, 1))
        for fiber in process["fibers"]:
            assert fiber["certain"]
            if fiber["stack"] is not None and not fiber["tid"]:
                names = functions(process, fiber)
                assert WORKERS & set(names) <= {fiber.get("entry")}
                assert names[-1] == "runtime.goexit"
        assert "main.receiver" in [fiber.get("entry") for fiber in process["fibers"]]


def test_each_of_two_runtimes_has_its_goroutines(start, tmp_path):
    library = build_go("system", "-buildmode=c-shared", cgo=True)
    paths = [shutil.copy(library, tmp_path / name) for name in ("libone.so", "libtwo.so")]
    target = start(build("go/host.c"), *paths, env=ENVIRONMENT)

    def module_of(process, fiber, function):
        (frame,) = (f for f in frames(process, fiber) if f.get("function") == function)
        return process["modules"][frame["module"]]["path"]

    def both_have_settled():
        process = dump_process(target.pid, status=(0, 1))
        waits = [(f.get("entry"), (f["wait"] or {}).get("kind")) for f in process["fibers"]]
        wanted = [("main.receiver", "chan receive"), ("main.inC", "syscall")]
        return all(waits.count(wait) == 2 for wait in wanted) and process

    process = wait_until(both_have_settled, "the goroutines of both libraries wait")
    assert len({fiber["id"] for fiber in process["fibers"]}) == len(process["fibers"])
    for entry in ("main.receiver", "main.inC"):
        fibers = [fiber for fiber in process["fibers"] if fiber.get("entry") == entry]
        assert {module_of(process, fiber, entry) for fiber in fibers} == set(map(str, paths))


def test_ten_thousand_goroutines(start):
    target = start(build_go("system"), env=ENVIRONMENT)
    target.send("park 10000")
    target.read_until("done")

    def all_parked():
        process = dump_process(target.pid, status=(0, 1))
        fibers = [fiber for fiber in process["fibers"] if fiber.get("entry", "") == "main.recurse"]
        assert len(fibers) == 10_001
        return all(fiber["state"] == "parked" for fiber in fibers) and fibers

    assert len({fiber["stack"] for fiber in wait_until(all_parked, "all are parked")}) == 2
