"""stackdump watch, and telling stuck tasks from slow ones."""

import json
import os
import re
import signal
import stat
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from support.capture_targets import worker_of
from support.commands import (
    assert_refused,
    in_own_mounts,
    scenes,
    start_scenes,
    start_stackdump,
    tid_named,
)
from support.paths import STACKDUMP
from support.processes import PATIENCE, assert_unharmed, thread_states, wait_until
from support.programs import need_root
from support.reports import dump, parse_report, stackdump, warning_codes


def files(directory):
    return sorted(directory.glob("stackdump-*.json"))


def reports(directory):
    return [parse_report(path.read_text()) for path in files(directory)]


def time_of(report):
    return datetime.fromisoformat(report["processes"][0]["time"]).timestamp()


def watch(pid, directory, *options):
    result = stackdump("watch", "-p", pid, "--output-dir", directory, *options)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert_unharmed(pid)


def stuck(report):
    """{tid: finding}"""
    findings = [finding for finding in report["findings"] if finding["kind"] == "stuck"]
    return {task["tid"]: finding for finding in findings for task in finding["tasks"]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no process"),
        (["1", "--keep", "3"], "--keep needs --output-dir"),
        (["1", "--stale", "3"], "--stale needs --heartbeat"),
        (["1", "--heartbeat", "file"], "--heartbeat needs --stale"),
        (["1", "--output-dir", "d", "-o", "f"], "leave out one"),
        (["1", "--output-dir", "d", "-f", "text"], "stores JSON"),
        (["1", "--count", "0"], "whole number from 1"),
        (["1", "--interval", "0"], "more than 0"),
    ],
)
def test_wrong_usage(start, arguments, words):
    pid = start_scenes(start).pid
    arguments = [pid if argument == "1" else argument for argument in arguments]
    assert_refused(stackdump("watch", *arguments), 64, words)


def test_bad_directory_or_thread(start, tmp_path):
    pid = start_scenes(start).pid
    result = stackdump("watch", pid, "--output-dir", tmp_path / "a" / "b")
    assert_refused(result, 2, "create its parent")
    assert_refused(stackdump("watch", pid, "--tid", os.getpid()), 2, "no thread")


def test_keep_deletes_only_this_process_s_files(start, tmp_path):
    directory, pid = tmp_path / "new", start_scenes(start).pid
    watch(start_scenes(start).pid, directory, "--count", "1")
    watch(pid, directory, "--count", "2", "--interval", "1ms")
    other, first, _ = files(directory)
    assert re.fullmatch(rf"stackdump-\d{{8}}T\d{{6}}\.\d{{6}}Z-{pid}-\w{{8}}\.json", first.name)
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    copy, link = directory / f"{first.name}.saved", directory / first.name.replace("-2", "-1", 1)
    copy.touch()
    link.symlink_to(other)

    began = time.time()
    watch(pid, directory, "--count", "6", "--interval", "1ms", "--keep", "3")
    kept = sorted(set(directory.iterdir()) - {other, copy, link})
    times = [time_of(parse_report(path.read_text())) for path in kept]
    assert len(kept) == 3 and began <= times[0] and times == sorted(times)
    assert other.exists() and copy.exists() and link.is_symlink()


def test_schedule_does_not_drift_or_catch_up(start, tmp_path):
    pid, interval = start_scenes(start).pid, 0.2
    watching = start_stackdump(
        start, "watch", pid, "--output-dir", tmp_path, "--interval", interval
    )

    def phases():
        return [time_of(report) % interval for report in reports(tmp_path)]

    def is_asleep():
        return "poll" in Path(f"/proc/{worker_of(watching.pid)}/wchan").read_text()

    # Load makes a dump late, never early, so the best of several shows the schedule.
    wait_until(lambda: len(files(tmp_path)) >= 5 and is_asleep(), "five dumps are made")
    watching.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: thread_states(watching.pid)[watching.pid] == "T", "it is stopped")
    count = len(files(tmp_path))
    time.sleep(5.5 * interval)
    resumed = time.monotonic()
    watching.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(files(tmp_path)) >= count + 5, "five more are made")
    assert time.monotonic() - resumed >= 2 * interval

    def back_in_step():
        before, after = phases()[1:count], phases()[count + 1 :]
        return any(abs(early - late) < interval / 20 for early in before for late in after)

    wait_until(back_in_step, "a dump is in step with the earlier ones", timeout=20)


def test_ends_with_its_last_process(start):
    one, two = start_scenes(start, "blocked"), start_scenes(start)
    ids = [tid_named(one.pid, "blocked"), two.pid]
    watching = start_stackdump(start, "watch", *ids, "--interval", "1h")
    watching.read_until("scenes: 2 processes")
    # Neither is reaped, and the thread that named the first ends before it.
    one.send()
    two.process.kill()
    wait_until(lambda: len(thread_states(one.pid)) == 1, "the thread ends")
    assert watching.process.poll() is None
    one.process.kill()
    assert watching.process.wait(PATIENCE) == 0
    assert watching.process.stderr.read() == b""


def test_process_that_ends_during_a_dump_is_no_failure(start, tmp_path):
    for attempt in range(4):
        target, directory = start_scenes(start, "pool"), tmp_path / str(attempt)
        options = ["--interval", "0.01ms", "--output-dir", directory, "--keep", "2"]
        watching = start_stackdump(start, "watch", target.pid, *options)
        wait_until(lambda directory=directory: files(directory), "there is a dump")
        target.end()
        assert watching.process.wait(PATIENCE) == 0, watching.process.stderr.read()


def test_heir_of_the_pid_is_not_dumped(tmp_path):
    need_root()
    script = """
        sleep 1000 & old=$!
        "$0" watch $old --interval 50ms --output-dir "$1" & watch=$!
        until [ -n "$(ls "$1")" ]; do sleep 0.01; done
        kill -STOP $watch $(cat /proc/$watch/task/$watch/children); kill -KILL $old; wait $old
        echo $((old - 1)) >/proc/sys/kernel/ns_last_pid
        tail -f /dev/null & [ $! = $old ] || exit 99
        kill -CONT $watch; wait $watch
    """
    namespace = ["--pid", "--fork", "--kill-child", "--mount-proc"]
    result = stackdump(*namespace, "sh", "-c", script, STACKDUMP, tmp_path, program="unshare")
    assert result.returncode == 0, result.stderr
    assert len({report["processes"][0]["start_ticks"] for report in reports(tmp_path)}) == 1


def test_full_disk_is_survived(start, tmp_path):
    need_root()
    target = start_scenes(start)
    setup = f"mount -t tmpfs -o size=64k small {tmp_path}; head -c 64k /dev/zero >{tmp_path}/filler"
    options = ["--interval", "10ms", "--output-dir", tmp_path]
    command = in_own_mounts(setup, STACKDUMP, "watch", target.pid, *options)
    watching = start(*command, ready="stackdump: ", stderr=subprocess.STDOUT)
    assert "No space left" in watching.greeting[-1]
    directory = Path(f"/proc/{watching.pid}/root{tmp_path}")
    assert os.listdir(directory) == ["filler"]
    (directory / "filler").unlink()
    assert "No space left" in watching.read_line()
    assert len(reports(directory)) > 1
    target.end()
    assert re.fullmatch(r"stackdump: \d+ of \d+ dumps were lost", watching.read_line())
    assert watching.process.wait(PATIENCE) == 1


def test_keep_makes_room_on_a_full_disk(start, tmp_path):
    need_root()
    setup = f"mount -t tmpfs -o nr_inodes=4 small {tmp_path}"
    options = ["--interval", "1ms", "--count", "8", "--keep", "3", "--output-dir", tmp_path]
    command = in_own_mounts(setup, STACKDUMP, "watch", start_scenes(start).pid, *options)
    result = stackdump(*command[1:], program=command[0])
    assert (result.returncode, result.stderr) == (0, "")


def test_ends_when_its_reader_does(start):
    watching = start_stackdump(start, "watch", start_scenes(start).pid, "--interval", "10ms")
    watching.read_line()
    watching.process.stdout.close()
    assert watching.process.wait(PATIENCE) == 2
    assert b"Broken pipe" in watching.process.stderr.read()


def test_check_ends_the_watch(start):
    result = stackdump("watch", start_scenes(start, "deadlock").pid, "--check", "--count", "2")
    assert result.returncode == 3 and result.stdout.count("DEADLOCK") == 1


def test_heartbeat_gives_one_dump_for_each_stall(start, tmp_path):
    target, heartbeat = start_scenes(start), tmp_path / "alive"
    options = ["--heartbeat", heartbeat, "--stale", "400ms", "--output-dir", tmp_path]
    watching = start_stackdump(start, "watch", target.pid, *options, stderr=subprocess.STDOUT)
    assert "has not appeared" in watching.read_line()
    wait_until(lambda: files(tmp_path), "the first stall is dumped")
    time.sleep(0.9)
    assert len(files(tmp_path)) == 1

    # If this test is itself held up for long, that is a stall too.
    beats = []
    for _ in range(40):
        beats.append(time.time())
        heartbeat.write_text(str(len(beats)))
        time.sleep(0.02)
    pauses = sum(later - beat > 0.4 for beat, later in zip(beats, beats[2:], strict=False))
    wait_until(lambda: time_of(reports(tmp_path)[-1]) > beats[-1] + 0.39, "the next is dumped")
    assert 2 <= len(files(tmp_path)) <= 2 + pauses


def test_heartbeat_from_before_the_process_is_not_a_stall(start, tmp_path):
    (heartbeat := tmp_path / "alive").touch()
    os.utime(heartbeat, (0, 0))
    began = time.time()
    options = ["--heartbeat", heartbeat, "--stale", "500ms", "--count", "1", "-fjson"]
    result = stackdump("watch", start_scenes(start).pid, *options)
    assert time_of(parse_report(result.stdout)) >= began + 0.48


@pytest.fixture
def series(start, tmp_path):
    """Four dumps of threads that are stuck, spin, tick and idle, and their IDs."""
    target = start_scenes(start, "blocked", "spinner", "ticker", "pool")

    # So that its wait is clearly longer than the series.
    def has_slept():
        threads = dump(target.pid, status=(0, 1))["processes"][0]["threads"]
        return any(t["name"] == "blocked" and t.get("asleep_ms", 0) >= 500 for t in threads)

    wait_until(has_slept, "the blocked thread has slept")
    watch(target.pid, tmp_path, "--count", "4", "--interval", "300ms")
    names = ("scenes", "blocked", "spinner")
    tids = {name: tid_named(target.pid, name) for name in names}
    target.end()
    return tids, files(tmp_path)


def assert_stuck(report, tids, seconds):
    found = stuck(report)
    assert set(found) == set(tids.values())
    blocked, spinner = found[tids["blocked"]], found[tids["spinner"]]
    assert (blocked["motion"], blocked["certain"]) == ("still", True)
    assert (spinner["motion"], spinner["certain"]) == ("spinning", False)
    assert "in wait_for_main (scenes.c:" in blocked["summary"] and "in spin (" in spinner["summary"]
    assert "in read_input (" in found[tids["scenes"]]["summary"], "it holds what one waits for"
    threads = (t for process in report["processes"] for t in process["threads"])
    asleep = max(t["asleep_ms"] for t in threads if t["tid"] == tids["blocked"])
    assert blocked["duration_ms"] == pytest.approx(asleep, rel=0.1) and asleep > seconds * 1000
    assert spinner["duration_ms"] / 1000 == pytest.approx(seconds, abs=0.005)


def test_stuck_spinning_progressing_and_idle(series):
    tids, paths = series
    dumps = [parse_report(path.read_text()) for path in paths]
    seconds = time_of(dumps[-1]) - time_of(dumps[0])
    assert not stuck(dumps[0])
    assert_stuck(dumps[-1], tids, seconds)
    assert "idle_tasks" in warning_codes(dumps[-1]["processes"][0])

    # Stored dumps give the same, in any order, repeated, or with only the last ones kept.
    for chosen in (paths, [*reversed(paths), paths[-1]], paths[-2:], paths[-1:]):
        shown = parse_report(stackdump("show", "-fjson", *chosen).stdout)
        assert_stuck(shown, tids, seconds)
        assert len(shown["findings"]) == len(tids)


def test_thread_that_has_run_is_no_longer_stuck(start, tmp_path):
    target = start_scenes(start, "blocked", "blocked", "blocked")
    watch(target.pid, tmp_path, "--count", "2", "--interval", "10ms")
    found = stuck(reports(tmp_path)[-1])
    assert len(found) == 4, "waiters for a lock are no idle pool"

    before = Path(f"/proc/{target.pid}/schedstat").read_text()
    target.process.stdin.write(b"x")
    wait_until(lambda: Path(f"/proc/{target.pid}/schedstat").read_text() != before, "it has run")
    watch(target.pid, tmp_path, "--count", "1")
    shown = json.loads(stackdump("show", "-fjson", *files(tmp_path)).stdout)
    assert set(stuck(shown)) == set(found) - {target.pid}


def test_descriptors_do_not_pile_up(start, tmp_path):
    pid = start(scenes(), "pool").pid
    limit = ["--nofile=64:64", STACKDUMP, "watch", pid, "--interval", "0.01ms", "--count", "70"]
    result = stackdump(*limit, "--output-dir", tmp_path, "--keep", "1", program="prlimit")
    assert (result.returncode, result.stderr) == (0, "")
    assert "await_work" in files(tmp_path)[0].read_text()
