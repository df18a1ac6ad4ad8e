"""Waits that nothing which can still run is able to end."""

import re

import pytest
from support.cores import gcore
from support.hangs import watch_reports
from support.reports import dump, parse_report, stackdump
from support.runtimes import jvm
from support.runtimes.golang import build_go
from support.runtimes.ownerless import (
    SOURCES,
    assert_healthy,
    await_finding,
    await_report,
    command,
    names,
    place,
    verdict,
)
from support.runtimes.python import every_gil, every_version
from support.versions import on_versions

KIND = "abandoned_wait"
LOST_GOROUTINES = [
    *("lostAfterTimeout", "lostCond", "lostGroup", "lostNil", "lostReceive", "lostReceive"),
    *("lostSelect", "lostSend", "lostWriter"),
]
every_go = on_versions(["system", "newest"], ["1.22"], ["1.18", "1.20", "1.21", "1.23", "1.24"])
every_jvm = on_versions(
    [(8, "-XX:+UseParallelGC"), (27, "-XX:+UseG1GC")],
    [(17, "-XX:-UseCompressedOops"), (25, "-XX:+UseCompactObjectHeaders")],
    [(11, "-XX:+UseSerialGC"), (21, "-XX:+UseG1GC")],
    names=("version", "flag"),
)


def abandoned(report):
    return names(report, [t for f in report["findings"] if f["kind"] == KIND for t in f["tasks"]])


def await_count(pid, count):
    return await_report(
        pid, KIND, lambda found: sum(len(f["tasks"]) * f["certain"] for f in found) >= count
    )


@every_go
def test_goroutines_in_a_stripped_program(start, version):
    pid = start(*command("go", version, "leaks", "-ldflags=-s -w")).pid
    assert abandoned(await_count(pid, len(LOST_GOROUTINES))) == LOST_GOROUTINES


def test_the_same_as_gos_own_profile_of_leaks(start):
    sources = [SOURCES / "waits.go"]
    target = start(build_go("newest", sources=sources, experiment="goroutineleakprofile"), "leaks")
    report = await_count(target.pid, len(LOST_GOROUTINES))
    target.send()
    profile = "\n".join(target.read_until("profiled"))
    ours = {task["fiber"] for finding in report["findings"] for task in finding["tasks"]}
    assert ours == set(re.findall(r"^goroutine (\d+) \[.*\(leaked\)", profile, flags=re.M))


def test_goroutines_in_a_core(start, tmp_path):
    target = start(*command("go", "system", "leaks"))
    await_count(target.pid, len(LOST_GOROUTINES))
    report = parse_report(stackdump("--core", gcore(target, tmp_path), "-f", "json").stdout)
    assert abandoned(report) == LOST_GOROUTINES


def test_a_leak_in_a_server_is_no_reason_to_restart_it(start):
    pid = start(*command("go", "newest", "leaks")).pid
    findings = await_count(pid, len(LOST_GOROUTINES))["findings"]
    assert [finding["holds_up"] for finding in findings] == ["work"] + ["nothing"] * 7
    assert stackdump(pid, "--check").returncode == 0
    assert stackdump(pid, "--check", "--stuck-for=1s", "--ignore=lostWriter").returncode == 0


@every_go
def test_the_cause_comes_before_those_behind_it(start, version):
    pid = start(*command("go", version, "pipeline")).pid
    report = await_count(pid, 2)
    assert [names(report, f["tasks"]) for f in report["findings"]] == [["dispatch"], ["produce"]]
    assert verdict(pid) == "stuck"


def test_a_waiting_writer_is_no_holder(start):
    report = await_count(start(*command("go", "newest", "reader-left")).pid, 3)
    assert abandoned(report) == ["read", "read", "write"] and len(report["findings"]) == 2
    assert not [f for f in report["processes"][0]["fibers"] if f["wait"] and f["wait"]["holders"]]


@every_jvm
def test_a_java_future(start, version, flag):
    pid = start(*command("java", version, "lost-future", flag)).pid
    report, finding = await_finding(pid, KIND, lambda found: found["certain"])
    assert abandoned(report) == ["main"] and verdict(pid) == "hung"
    assert place("Ownerless.java", "lost future") in finding["summary"]


@on_versions([8, 25])
def test_java_latches_queues_and_monitors(start, version):
    pid = start(*command("java", version, "lost-others")).pid
    assert abandoned(await_count(pid, 3)) == ["lost latch", "lost monitor", "lost queue"]
    assert verdict(pid) == "healthy"


@every_jvm
def test_java_objects_that_are_in_reach(start, version, flag):
    assert_healthy(start(*command("java", version, "kept", flag)).pid)


@every_gil
@pytest.mark.parametrize("what", ["future", "queue", "event"])
def test_python_objects_that_only_the_waiter_has(hang, version, what):
    pid = hang(*command("python", version, f"lost_{what}"))
    (finding,) = dump(pid)["findings"]
    assert (finding["kind"], finding["certain"]) == (KIND, True)
    assert place("waits.py", f"lost {what}") in finding["summary"]
    assert (stackdump(pid, "--check").returncode == 3) == (what == "future")


@every_version
@pytest.mark.parametrize("scenario", ["kept", "idle"])
def test_python_objects_that_are_in_reach(hang, version, scenario):
    assert_healthy(hang(*command("python", version, scenario)), dumps=1)


@on_versions(["3.6", "3.15"], ["debian"])
@pytest.mark.parametrize(
    ("scenario", "mark", "evidence", "certain"),
    [
        ("standstill", "standstill", "all other threads wait too", True),
        ("dead_handler", "pool", "thread that delivers results has died", True),
        ("dead_worker", "pool", "a worker of the pool has died", False),
        ("half_message", "half message", "in the middle of a message", False),
    ],
)
def test_a_party_that_has_died(start, version, scenario, mark, evidence, certain):
    report = await_report(start(*command("python", version, scenario)).pid, KIND)
    (finding,) = (finding for finding in report["findings"] if finding["kind"] == KIND)
    assert evidence in finding["summary"] and place("waits.py", mark) in finding["summary"]
    assert finding["certain"] == certain


def test_a_slow_worker_has_not_died(start):
    assert_healthy(start(*command("python", "debian", "slow_worker")).pid)


@on_versions(["3.15"], ["debian"])
def test_an_internal_lock_after_a_fork(start, version):
    child = int(start(*command("python", version, "forked")).greeting[0].split()[1])
    report, finding = await_finding(child, KIND)
    assert "was forked" in finding["summary"] and place("waits.py", "forked") in finding["summary"]
    assert len(report["findings"]) == 1 and verdict(child) == "hung"


@pytest.mark.parametrize(
    "program",
    [("go", "system"), ("go", "newest"), ("java", 17), ("python", "debian"), ("python", "3.14")],
    ids=str,
)
def test_objects_that_are_passed_around_at_full_speed(start, tmp_path, program):
    reports = watch_reports(start(*command(*program, "juggle")).pid, 20, tmp_path)
    assert not [f["summary"] for report in reports for f in report["findings"] if f["kind"] == KIND]


def test_no_search_without_fibers(start):
    pid = start(*command("java", 17, "lost-future")).pid
    await_finding(pid, KIND)
    assert not dump(pid, "--fibers", "none")["findings"]


@pytest.mark.parametrize("mode", ["-Xint", "-Xbatch"])
def test_a_java_wait_that_is_meant_to_last(start, mode):
    assert dump(start(*jvm.command(17, "Pool", mode), 200).pid)["findings"] == []
