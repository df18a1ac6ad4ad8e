"""Rust's waits and their probable holders, and tokio's tasks."""

import shutil
import subprocess
from collections import Counter

import pytest
from support.cores import gcore, read_core
from support.hangs import (
    assert_contention_is_no_finding,
    cycles,
    first_finding,
    holder_ids,
    wait_quiet,
)
from support.managed import line_marked, warning_messages
from support.reports import by_name, dump, dump_process, frames, functions
from support.runtimes.rust import SOURCES, build_rust

every_build = pytest.mark.parametrize("which", ["system", "newest", "v0"])


def at_rest(start, *command):
    target = start(*command)
    wait_quiet(target.pid)
    return target


def without_dwarf(program, directory):
    copy = shutil.copy(program, directory)
    subprocess.run(["strip", "--strip-debug", copy], check=True)
    return copy


KINDS = {
    "mutex 1": "Mutex",
    "rwlock 1": "RwLock",
    "parked 1": "Mutex",
    "parked rw 1": "RwLock",
    "static": "Mutex",
    "condvar": "Condvar",
    "receive": "channel",
    "send": "channel send",
    "join": "join",
}


@every_build
def test_waits_and_cycles(start, which):
    report = dump(at_rest(start, build_rust(which, "locks")).pid, "--check")
    threads = by_name(report["processes"][0]["threads"])
    assert {name: threads[name]["wait"]["kind"] for name in KINDS} == KINDS
    assert threads["static"]["wait"]["object"] == "locks::USERS"
    assert holder_ids(threads["static"]) == []
    assert holder_ids(threads["join"]) == [threads["receive"]["tid"]]
    expected = {
        (f"{kind} 1", f"{kind} 2"): False for kind in ("mutex", "rwlock", "parked", "parked rw")
    }
    assert cycles(report) == expected


@every_build
def test_without_dwarf_waits_have_names_and_optimized_code_has_holders(start, tmp_path, which):
    report = dump(at_rest(start, without_dwarf(build_rust(which, "locks"), tmp_path)).pid)
    threads = by_name(report["processes"][0]["threads"])
    locks = [name for name in KINDS if name.endswith(" 1")]
    assert all(threads[name]["wait"]["kind"] == KINDS[name] for name in locks)
    # parking_lot's waiters sleep on futexes of their own, so only DWARF tells their locks.
    expected = {(f"{kind} 1", f"{kind} 2"): False for kind in ("mutex", "rwlock")}
    assert (
        cycles(report) == expected
        if which == "newest"
        else cycles(report).items() <= expected.items()
    )


def test_arguments(start):
    process = dump_process(at_rest(start, build_rust("system", "locks")).pid, "--args")
    main = process["threads"][0]
    frame = functions(process, main).index("locks::serve")
    values = {each["name"]: each["value"] for each in main["args"] if each["frame"] == frame}
    assert values == {"query": '"select größe"', "owned": '"owned"', "limit": str(1 << 40)}


def test_contended_locks_are_no_finding(start, tmp_path):
    target = start(build_rust("system", "locks"), "healthy")
    assert_contention_is_no_finding(target.pid, tmp_path, "threads")


def line(name):
    return line_marked(SOURCES / "tasks.rs", name)


def chain(process, task):
    found = frames(process, task) if task["stack"] is not None else []
    return tuple((f["function"], f["line"]) for f in found if f.get("origin") == "tokio")


@every_build
def test_every_task_with_its_chain(start, tmp_path, which):
    target = at_rest(start, build_rust(which, "tasks"), 1000)
    report = dump(target.pid)
    (process,) = report["processes"]
    handle = (("tasks::wait_for_reply", line("reply")), ("tasks::handle", line("handle")))
    chains = Counter(chain(process, task) for task in process["fibers"])
    assert chains[handle] == 1000 and chains[(*handle, ("tasks::boxed", line("boxed")))] == 1
    assert len(process["fibers"]) == 1006
    tasks = {found[-1][0]: t for t in process["fibers"] if (found := chain(process, t))}
    assert (
        tasks["tasks::handle"]["wait"]["description"] == "awaiting tokio::sync::oneshot::Receiver"
    )
    assert chain(process, tasks["tasks::limited"])[:2] == handle
    assert [n for n, t in tasks.items() if t["wait"]["timed"]] in (
        ["tasks::limited", "tasks::sleeper"],
        ["tasks::sleeper", "tasks::limited"],
    )
    (finding,) = report["findings"]
    assert (finding["kind"], finding["certain"], len(finding["tasks"])) == ("deadlock", False, 2)
    assert "in tasks::join" in first_finding(target.pid)
    (running,) = (task for task in process["fibers"] if task["state"] == "running")
    (worker,) = (thread for thread in process["threads"] if thread["tid"] == running["tid"])
    assert any("tasks::blocker" in (name or "") for name in functions(process, running))
    assert worker["wait"]["description"].startswith("blocking the event loop")
    saved = read_core(gcore(target, tmp_path))["processes"][0]
    assert Counter(chain(saved, task) for task in saved["fibers"]) == chains


def test_nothing_false_under_churn(start):
    pid = start(build_rust("newest", "tasks"), 100, "churn").pid
    step_0, step_1 = ("tasks::step_0", line("step_0")), ("tasks::step_1", line("step_1"))
    seen = set()
    for _ in range(20):
        report = dump(pid, status=(0, 1))
        (process,) = report["processes"]
        assert not report["findings"] and 101 <= len(process["fibers"]) <= 301
        parked = (chain(process, task) for task in process["fibers"] if task["state"] == "parked")
        seen |= {found for found in parked if "step" in found[0][0]}
    assert seen == {(step_1, step_0)}


def test_without_dwarf_it_says_how_to_get_the_tasks(start, tmp_path):
    program = without_dwarf(build_rust("newest", "tasks"), tmp_path)
    process = dump_process(at_rest(start, program, 10).pid)
    assert not process["fibers"]
    assert "debug = true" in warning_messages(process)["runtime_unsupported"]
