"""Programs that look hung for good, and then finish."""

import os
import signal

import pytest
from support.hangs import verdicts, wait_quiet
from support.processes import wait_until
from support.programs import build
from support.reports import dump, dump_process


def assert_nothing_is_certain(target):
    wait_quiet(target.pid)
    report = dump(target.pid, "--check", "--children")
    assert not any(finding["certain"] for finding in report["findings"])


@pytest.mark.parametrize("kind", ["future", "latch", "barrier", "mutex"])
def test_a_wait_that_a_handler_ends(start, kind):
    target = start(build("diagnosis/until_signal.cc", "-std=c++20"), kind)
    assert_nothing_is_certain(target)
    os.kill(target.pid, signal.SIGTERM)
    assert target.read_line() == "finished"


@pytest.mark.parametrize("variant", ["pipe", "socket", "older", "by_a_thread_that_ends"])
def test_a_descriptor_that_was_replaced_under_its_reader(start, variant):
    target = start(build("diagnosis/descriptors.c"), "reused", variant)

    def reader_has_slept():
        threads = dump_process(target.pid)["threads"]
        reading = [t for t in threads if t.get("wait") and t["wait"]["syscall"] == "read"]
        return reading and reading[0]["asleep_ms"] > 50

    wait_until(reader_has_slept, "the reader sleeps")
    os.kill(target.pid, signal.SIGUSR1)
    target.read_until()
    assert_nothing_is_certain(target)
    target.send()
    assert target.read_line() == "finished"


@pytest.mark.parametrize("variant", ["pipe", "socket"])
def test_a_descriptor_in_transit(start, variant):
    target = start(build("diagnosis/descriptors.c"), "in_transit", variant)
    assert_nothing_is_certain(target)
    target.send()
    assert target.read_line() == "finished"


def test_locks_side_by_side_are_a_finding_each(hang):
    report = dump(hang(build("diagnosis/queues.c"), 4))
    assert verdicts(report) == [("pileup", False, ["holder"], ["waiter", "waiter"])] * 4
