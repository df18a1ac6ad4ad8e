"""What scripts and watchdogs rely on."""

import os
import signal

from support.commands import assert_refused, scenes, start_scenes, start_stackdump
from support.processes import PATIENCE, wait_until
from support.reports import parse_report, stackdump


def test_a_json_name_for_a_text_report_gets_a_hint(start, tmp_path):
    pid, path = start_scenes(start).pid, tmp_path / "x.json"
    assert "-f json" in stackdump(pid, "-o", path).stderr and "Thread" in path.read_text()
    assert stackdump(pid, "-o", path, "--json").stderr == ""
    parse_report(path.read_text())


def test_stuck_for_needs_check(start):
    assert_refused(stackdump(start_scenes(start).pid, "--stuck-for", "1s"), 64, "needs --check")


def test_a_fifo_without_a_reader(start, tmp_path):
    os.mkfifo(tmp_path / "out")
    result = stackdump(start_scenes(start).pid, "-o", tmp_path / "out", "--timeout", "1s")
    assert_refused(result, 2, "no reader within --timeout")


def test_a_hung_command_may_go_on(start, tmp_path):
    report = tmp_path / "report.json"
    options = ["--hang-after", "100ms", "--no-kill", "--json", "-o", report]
    run = start_stackdump(start, "run", *options, "--", "sh", "-c", "read line; exit 7")
    wait_until(report.exists, "it is dumped")
    run.send()
    assert run.process.wait(PATIENCE) == 7
    assert parse_report(report.read_text())["trigger"].startswith("hang-after")
    assert str(report).encode() in run.process.stderr.read()


def test_a_cancelled_job_is_dumped_first(start, tmp_path):
    report = tmp_path / "report.json"
    options = ["--hang-after", "1h", "--json", "-o", report]
    run = start_stackdump(start, "run", *options, "--", scenes(), ready="ready")
    run.process.terminate()
    assert run.process.wait(PATIENCE) == -signal.SIGTERM
    assert "read_input" in report.read_text()
    assert parse_report(report.read_text())["trigger"].startswith("SIGTERM")


def test_a_stalled_heartbeat_tells_stuck_from_slow(start, tmp_path):
    pid = start_scenes(start, "blocked", "ticker").pid
    beat = ["--heartbeat", tmp_path / "beat", "--stale", "50ms", "--count", 1]
    result = stackdump("watch", pid, *beat, "--output-dir", tmp_path / "dumps")
    (path,) = (tmp_path / "dumps").iterdir()
    report = parse_report(path.read_text())
    assert str(path) in result.stderr and report["trigger"].startswith("heartbeat")
    stuck = " ".join(finding["summary"] for finding in report["findings"])
    assert '"blocked" has not run' in stuck and "ticker" not in stuck
