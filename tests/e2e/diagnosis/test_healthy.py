"""No false alarm."""

import sys

import pytest
from support.hangs import wait_quiet, watch_reports
from support.processes import thread_files, wait_until
from support.programs import build, need
from support.reports import dump, parse_report, stackdump


def healthy():
    return build("diagnosis/healthy.c")


def alarms(reports):
    return [f["summary"] for report in reports for f in report["findings"] if f["kind"] != "stuck"]


def held_waits(reports):
    threads = (t for report in reports for p in report["processes"] for t in p["threads"])
    return [t["wait"] for t in threads if t.get("wait") and t["wait"].get("holders")]


def test_a_thousand_dumps_under_heavy_contention(start, tmp_path):
    reports = watch_reports(start(healthy(), "contention").pid, 1000, tmp_path)
    assert alarms(reports) == []
    assert {"mutex", "rwlock", "join", "stdio_lock"} <= {w["kind"] for w in held_waits(reports)}


def test_two_processes_that_take_turns(start, tmp_path):
    reports = watch_reports(start(healthy(), "ping_pong").pid, 40, tmp_path, "--children")
    assert alarms(reports) == []
    assert held_waits(reports)


def test_a_holder_that_only_passes_through_a_handler(start, tmp_path):
    reports = watch_reports(start(healthy(), "profiled").pid, 40, tmp_path)
    assert alarms(reports) == []
    assert held_waits(reports)


def test_a_mutex_that_another_thread_unlocks(start, tmp_path):
    reports = watch_reports(start(healthy(), "handover").pid, 5, tmp_path)
    assert alarms(reports) == []
    assert held_waits(reports)


def test_a_thread_that_moves_bytes_and_never_sleeps_is_not_spinning(start):
    pid = start("sh", "-c", "echo ready; exec yes >/dev/null").pid
    wait_until(lambda: thread_files(pid, "comm")[pid] == "yes\n", "it has begun")
    result = stackdump("watch", pid, "--json", "--count", 4, "--interval", "100ms")
    reports = [parse_report(line) for line in result.stdout.splitlines()]
    moved = [report["processes"][0]["threads"][0]["after"]["io_bytes"] for report in reports]
    assert moved[0] < moved[-1]
    assert [report["findings"] for report in reports] == [[]] * 4


def test_an_idle_pool_shares_one_entry(start):
    pid = start(healthy(), "pool", 20).pid
    wait_quiet(pid)
    assert dump(pid)["findings"] == []
    # A heading runs over several lines if other processes took IDs between the workers'.
    paragraphs = [" ".join(text.split()) for text in stackdump("-p", pid).stdout.split("\n\n")]
    (entry,) = (text for text in paragraphs[2:] if "condition" in text)
    assert entry.startswith("20 threads") and "): waiting on a condition variable" in entry


@pytest.mark.parametrize("script", ["echo ready; cat | cat | cat", "echo ready; yes | sleep 1000"])
def test_a_shell_pipeline(start, script):
    pid = start("bash", "-c", script).pid
    wait_quiet(pid)
    report = dump(pid, "--children")
    assert report["findings"] == []
    assert {"child", "pipe"} == {wait["kind"] for wait in held_waits([report])}


def test_an_idle_redis_server(start, tmp_path):
    options = ["--port", 0, "--unixsocket", "redis.sock", "--save", ""]
    server = start(need("redis-server"), *options, cwd=tmp_path, ready=None)
    while "ready to accept" not in server.read_line().lower():
        pass
    assert dump(server.pid)["findings"] == []


def test_idle_pools_of_threads_and_processes_in_python(start):
    script = (
        "import concurrent.futures as f\n"
        "pools = f.ProcessPoolExecutor(2), f.ThreadPoolExecutor(2)\n"
        "[list(pool.map(abs, range(9))) for pool in pools]\n"
        "print('ready', flush=True); input()"
    )
    pid = start(sys.executable, "-c", script).pid
    wait_quiet(pid)
    assert dump(pid, "--children")["findings"] == []
