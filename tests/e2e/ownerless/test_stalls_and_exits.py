"""Runtimes that hold up their programs, and programs that have finished and cannot exit."""

import pytest
from support.reports import dump_process
from support.runtimes.ownerless import await_finding, command, names, verdict
from support.versions import on_versions

MIB = 1 << 20


@on_versions([(8, "Serial"), (25, "Serial")], [(17, "G1")], names=("version", "collector"))
def test_a_jvm_that_collects_without_end(start, version, collector):
    flags = "-Xmx64m", f"-XX:+Use{collector}GC", "-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"
    pid = start(*command("java", version, "thrash", *flags)).pid
    report, finding = await_finding(pid, "runtime_stall")
    heap = report["processes"][0]["vitals"]["heap"]
    assert finding["stall"] == "collection" and "of 64 MiB" in finding["summary"]
    assert 56 * MIB < heap["used_bytes"] <= heap["limit_bytes"] == 64 * MIB
    assert heap["collection_share"] >= 0.8 and heap["collections"] and heap["collection_ms"]


@pytest.mark.parametrize("program", [("go", "newest"), ("dotnet", 10), ("node", "system")], ids=str)
def test_other_runtimes_that_collect_without_end(start, program):
    _, finding = await_finding(start(*command(*program, "thrash")).pid, "runtime_stall")
    assert finding["stall"] == "collection" and not finding["certain"]


def test_gos_heap_is_among_the_vitals(start):
    pid = start("env", "GOMEMLIMIT=512MiB", *command("go", "newest", "thrash")).pid
    heap = dump_process(pid, status=(0, 1))["vitals"]["heap"]
    assert 60 * MIB < heap["used_bytes"] < 80 * MIB and heap["limit_bytes"] == 512 * MIB


@on_versions([8, 25], [17])
def test_a_safepoint_that_cannot_be_reached(start, version):
    pid = start(*command("java", version, "safepoint", "-Xbatch", "-XX:+UseSerialGC")).pid
    # The thread that asks for the safepoint delays it too, until it has gone to sleep.
    report, finding = await_finding(pid, "runtime_stall", lambda found: len(found["tasks"]) == 1)
    assert finding["stall"] == "suspension" and names(report, finding["tasks"]) == ["cruncher"]
    assert "safepoint" in finding["summary"] and verdict(pid) == "stuck"


@on_versions([8, 10], rest=[9])
def test_a_dotnet_thread_that_cannot_be_suspended(start, version):
    pid = start(*command("dotnet", version, "suspension")).pid
    report, finding = await_finding(pid, "runtime_stall")
    assert finding["stall"] == "suspension" and names(report, finding["tasks"]) == ["refuser"]


@pytest.mark.parametrize(
    ("program", "keepers"),
    [
        (("java", 8, "pool-left"), ["orders-1", "orders-2"]),
        (("java", 25, "pool-left"), ["orders-1", "orders-2"]),
        (("java", 17, "hook"), ["closer"]),
        (("dotnet", 8, "foreground"), ["leftover"]),
        (("dotnet", 10, "foreground"), ["leftover"]),
        (("python", "3.6", "not_a_daemon"), ["leftover"]),
        (("python", "3.15", "not_a_daemon"), ["leftover"]),
    ],
    ids=str,
)
def test_threads_that_keep_the_process_alive(start, program, keepers):
    pid = start(*command(*program)).pid
    report, finding = await_finding(pid, "exit_blocked")
    assert names(report, finding["tasks"]) == keepers and verdict(pid) == "stuck"
