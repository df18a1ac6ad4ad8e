"""What goroutines wait on, who probably holds it, and stacks that go through C."""

import re
from collections import Counter

import pytest
from support.cores import gcore, read_core
from support.hangs import assert_contention_is_no_finding
from support.paths import TARGETS
from support.processes import wait_until
from support.reports import dump, dump_process, functions, in_order, stack_of, stackdump
from support.runtimes.golang import build_go

LOCKS = [TARGETS / "go/locks/main.go"]
FINDINGS = Counter(
    {
        ("deadlock", "checkout refund"): 1,
        ("deadlock", "(*Account).pay (*Account).pay"): 1,
        ("deadlock", "reader writer"): 1,
        ("pileup", "holder"): 1,
    }
)


def findings(report):
    entries = {f["id"]: f["entry"].removeprefix("main.") for f in report["processes"][0]["fibers"]}
    of_holders = [finding for finding in report["findings"] if finding["kind"] != "abandoned_wait"]
    assert not any(finding["certain"] for finding in of_holders)
    return Counter(
        (finding["kind"], " ".join(sorted(entries[ref["fiber"]] for ref in finding["tasks"])))
        for finding in of_holders
    )


def waits(process, function):
    return [f["wait"] for f in process["fibers"] if f["entry"] == f"main.{function}"]


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",), ("-gcflags=-N -l",)], ids=str)
@pytest.mark.parametrize("which", ["system", "newest"])
def test_objects_and_holders(start, which, flags):
    target = start(build_go(which, *flags, sources=LOCKS))
    wait_until(lambda: findings(dump(target.pid, status=(0, 1))) == FINDINGS, "all are found", 20)
    target.send()
    target.read_until("collected")
    process = dump_process(target.pid, "--check", status=(0, 1))
    is_stripped = "-ldflags=-s -w" in flags
    for function, name in [("queued", "config"), ("receiver", "jobs"), ("joiner", "workers")]:
        (description,) = {wait["description"] for wait in waits(process, function)}
        assert re.search(r" 0x\w+$" if is_stripped else rf" main\.{name}$", description)
    assert len({wait["address"] for wait in waits(process, "sender")}) == 3
    assert not waits(process, "behindCond")[0]["holders"]
    assert target.greeting[0] in waits(process, "listener")[0]["description"]
    assert all(f.get("waited_ms", 0) < 120_000 for f in process["fibers"])

    def is_timed():
        fibers = dump_process(target.pid, status=(0, 1))["fibers"]
        return all(f.get("waited_ms") for f in fibers if f["entry"] == "main.queued")

    wait_until(is_timed, "the waits have a length")
    if not is_stripped:
        assert (
            "3 goroutines wait for main.config; its probable holder" in stackdump(target.pid).stdout
        )


def test_holders_in_a_core(start, tmp_path):
    target = start(build_go("newest", sources=LOCKS))
    wait_until(lambda: findings(dump(target.pid, status=(0, 1))) == FINDINGS, "all are found", 20)
    assert findings(read_core(gcore(target, tmp_path))) == FINDINGS


def test_contended_locks_are_no_finding(start, tmp_path):
    target = start(build_go("newest", sources=LOCKS), "healthy")
    assert_contention_is_no_finding(target.pid, tmp_path, "fibers")


@pytest.mark.parametrize("in_go", [False, True])
@pytest.mark.parametrize("which", ["system", "newest"])
def test_from_go_to_c_and_back(start, which, in_go):
    program = build_go(which, cgo=True, sources=[TARGETS / "go/callback/main.go"])
    pid = start(program, *["in Go"] * in_go).pid
    top = "time.Sleep" if in_go else "store_wait"
    wanted = [top, "main.visit", "store_each", "main.visit", "store_each", "main.main"]

    def main_goroutine():
        process = dump_process(pid, status=(0, 1))
        fiber = process["fibers"][0]
        is_there = fiber["stack"] is not None and top in functions(process, fiber)
        return is_there and (functions(process, fiber), stack_of(process, fiber)["end"])

    names, end = wait_until(main_goroutine, "it waits")
    assert in_order(wanted, names) and names.count("store_each") == 2 and end == "outermost"
