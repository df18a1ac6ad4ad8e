"""Hangs on locks that record no owner, queues, and healthy programs that look like them."""

import re
import subprocess
import sys

import pytest
from support.commands import wait_at_rest
from support.hangs import family, first_finding, verdicts, wait_quiet
from support.processes import wait_until
from support.programs import build, need, need_root
from support.reports import dump, dump_process, stackdump, thread_named


def unowned():
    return build("diagnosis/unowned.c", "-fopenmp", "-lsqlite3")


def std_waits():
    return build("diagnosis/std_waits.cc", "-std=c++20", "-labsl_synchronization")


def test_localtime_in_a_handler(hang, libc_options):
    pid = hang(unowned(), "time_in_handler")
    report = dump(pid, "--check", *libc_options, status=[3])
    assert verdicts(report) == [("deadlock", True, ["unowned"], [])]
    assert "the signal handler on_tick (unowned.c:" in first_finding(pid, *libc_options)


@pytest.mark.parametrize(
    ("library", "certain"),
    [("", True), ("libjemalloc.so.2", True), ("libtcmalloc_minimal.so.4", False)],
)
def test_malloc_in_a_handler(start, library, certain):
    pid = start(unowned(), "malloc_in_handler", env={"LD_PRELOAD": library}).pid
    found = wait_until(lambda: verdicts(dump(pid)), "it sleeps between its attempts")
    assert found == [("deadlock", certain, ["unowned"], [])]
    wanted = "in allocate_in_handler (unowned.c:"
    wait_until(lambda: wanted in first_finding(pid), "the handler is named")


@pytest.mark.parametrize("lock", ["mutex", "stream"])
@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("relock", ("deadlock", True, ["half_locked"], [])),
        ("suspend", ("suspended_holder", True, ["half_locked", "waiter"], [])),
    ],
)
def test_a_signal_before_the_owner_is_recorded(hang, libc_options, lock, scene, expected):
    pid = hang(build("diagnosis/half_locked.c"), scene, lock)
    assert verdicts(dump(pid, *libc_options)) == [expected]


@pytest.mark.parametrize(
    ("scene", "kind", "words"),
    [
        ("time_after_fork", "abandoned_lock", "locked before the fork"),
        ("openmp_after_fork", "deadlock", "OpenMP team"),
    ],
)
def test_what_a_fork_left_behind(hang, libc_options, scene, kind, words):
    child = family(hang(unowned(), scene, env={"OMP_WAIT_POLICY": "passive"}))[1]
    assert verdicts(dump(child, *libc_options)) == [(kind, True, ["unowned"], [])]
    text = first_finding(child, *libc_options)
    assert words in text and "(unowned.c:" in text


def test_pthread_once_entered_again(hang, libc_options):
    report = dump(hang(unowned(), "once_again"), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["unowned"], [])]
    assert "log_once" in report["findings"][0]["summary"]


def test_a_read_lock_taken_again_behind_a_writer(hang, libc_options):
    report = dump(hang(unowned(), "read_again"), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["unowned", "writer"], [])]
    assert "table_lock" in report["findings"][0]["summary"]
    report = dump(hang(unowned(), "read_again", "other"), *libc_options)
    assert verdicts(report) == [("pileup", False, ["writer"], ["reader"])]
    assert thread_named(report["processes"][0], "reader")["wait"]["object"] == "table_lock"


def test_a_wait_that_no_thread_is_left_to_end(hang):
    assert verdicts(dump(hang(unowned(), "lone_wait"))) == [("deadlock", True, ["unowned"], [])]
    assert verdicts(dump(hang(unowned(), "lone_wait", "signalled"))) == []
    script = (
        "import signal, threading; signal.signal(2, signal.default_int_handler)\n"
        "print('ready', flush=True); threading.Event().wait()"
    )
    assert verdicts(dump(hang(sys.executable, "-c", script))) == []


@pytest.mark.parametrize(
    ("scene", "tasks"),
    [
        ("static_cycle", ["loader", "std_waits"]),
        ("destroy_at_exit", ["std_waits", "worker"]),
        ("relock", ["std_waits"]),
    ],
)
def test_deadlocks_of_cxx(hang, scene, tasks):
    assert verdicts(dump(hang(std_waits(), scene))) == [("deadlock", True, tasks, [])]


def test_the_frames_say_what_a_futex_is(hang):
    process = dump_process(hang(std_waits(), "libraries"))
    for name in "future", "latch", "barrier", "abseil_lock":
        assert thread_named(process, name)["wait"]["kind"] == name


def test_the_waits_of_qt(hang):
    flags = subprocess.check_output(
        [need("pkg-config"), "--cflags", "--libs", "Qt5Core"], text=True
    )
    process = dump_process(hang(build("diagnosis/qt_waits.cc", "-fPIC", *flags.split())))
    for name in "QMutex", "QReadWriteLock", "QSemaphore", "QWaitCondition":
        assert thread_named(process, name)["wait"]["description"].startswith(f"waiting on a {name}")


def test_a_queue_behind_a_spinning_holder(start):
    pid = start(unowned(), "queue").pid
    wait_at_rest(pid, restless=["reload"])
    report = dump(pid, "--check")
    assert verdicts(report) == [("pileup", False, ["reload"], ["serve"] * 4)]
    expected = r'4 threads wait for conf_lock; its holder \d+ "reload" is running in '
    assert re.match(expected, report["findings"][0]["summary"])
    wait_until(lambda: "running in parse (unowned.c:" in first_finding(pid), "its loop is named")
    overview = stackdump(pid).stdout.split("\n\n")[2].splitlines()
    assert [line.split()[:3] for line in overview[1:3]] == [
        ["1", "thread", '"reload"'],
        ["4", "threads", '"serve"'],
    ]
    assert stackdump(pid, "--check", "--stuck-for", "300ms").returncode == 3


def test_a_pool_that_takes_turns_is_idle(hang):
    pid = hang(unowned(), "queue", "take_turns")
    assert dump(pid, "--check", "--stuck-for", "10m")["findings"] == []


def test_mutexes_that_serve_as_semaphores(start):
    pid = start(unowned(), "baton").pid
    for _ in range(10):
        assert not any(finding["certain"] for finding in dump(pid, "--check")["findings"])
    assert stackdump(pid, "--check", "--stuck-for", "2s").returncode == 0

    pid = start(unowned(), "baton", "one").pid
    wait_quiet(pid)
    assert verdicts(dump(pid, "--check")) == [("deadlock", False, ["left"], [])]
    report = dump(pid, "--check", "--stuck-for", "1s", status=[3])
    assert report["findings"][0]["duration_ms"] >= 900


def test_time_already_slept_counts(hang):
    pid = hang(unowned(), "baton", "one")
    wait_until(lambda: thread_named(dump_process(pid), "left")["asleep_ms"] > 1500, "it has slept")

    def kinds():
        report = dump(pid, "--check", "--stuck-for", "1s", status=[3])
        return [finding["kind"] for finding in report["findings"]]

    # A second dump would add a stuck task. Under load, the kernel does not always tell the time.
    wait_until(lambda: kinds() == ["deadlock"], "one dump is enough")
    heading = re.compile(r'Thread \d+ "left": .*,\s+for\s+\d+\s+s\n')
    wait_until(lambda: heading.search(stackdump(pid).stdout), "the text has the time")


def test_a_thread_that_only_has_the_owners_id(start):
    need_root()
    target = start(need("unshare"), "--pid", "--mount-proc", "--fork", unowned(), "reused_id")
    pid = family(target.pid)[1]
    wait_until(
        lambda: thread_named(dump_process(pid), "serve").get("asleep_ms", 0) > 50, "it waits"
    )
    target.send()
    target.read_until()
    wait_quiet(target.pid)
    # Under load, the kernel does not always tell how long the waiter has slept.
    report = wait_until(lambda: (r := dump(pid))["findings"] and r, "there is a finding")
    assert verdicts(report) == [("abandoned_lock", False, ["serve"], [])]
    waiter = thread_named(report["processes"][0], "serve")
    assert waiter["wait"]["holders"] == [{"pid": pid, "exited": True}]


def test_a_thread_that_only_wakes_to_retry(start, tmp_path):
    pid = start(unowned(), "locked_database", cwd=tmp_path).pid

    def stuck():
        return dump(pid, "--check", "--stuck-for", "500ms", "--strict", status=(0, 3))["findings"]

    (finding,) = wait_until(stuck, "its pauses have grown long")
    assert (finding["kind"], finding["motion"]) == ("stuck", "retrying")
    assert "in save_row (unowned.c:" in finding["summary"]
