"""The target changes at the worst point of a dump, which is held there meanwhile."""

import pytest
from support.processes import assert_unharmed, wait_asleep
from support.races import dump_racing
from support.reports import dump
from support.runtimes.python import command, places

oldest_and_newest = pytest.mark.parametrize("version", ["3.9", "3.14"])


def at_rest(start, version, case):
    target = start(*command(version, "races.py", case))
    wait_asleep(target.pid)
    return target


def changed_at(point, target, **options):
    def change(arrival):
        if arrival == 1:
            target.send()
            target.read_until()
            wait_asleep(target.pid)

    report = dump_racing(target.pid, point, change, **options)
    assert_unharmed(target.pid)
    return report


def task_named(process, name):
    (task,) = (fiber for fiber in process["fibers"] if fiber["name"] == name)
    return task


@oldest_and_newest
def test_code_that_is_replaced_between_two_readings_of_a_task(start, version):
    (process,) = changed_at("between_readings", at_rest(start, version, "task_code"))["processes"]
    assert ["latter", "latter.py", 4] in places(process, task_named(process, "job"))


@oldest_and_newest
def test_a_lock_that_changes_hands_between_two_readings(start, version):
    report = changed_at("between_readings", at_rest(start, version, "holders"))
    one, other = (task_named(report["processes"][0], name) for name in ("one", "other"))
    assert [holder["fiber"] for holder in one["wait"]["holders"]] == [other["id"]]
    assert not other["wait"].get("holders") and report["findings"] == []


@oldest_and_newest
def test_code_that_is_replaced_after_the_release_is_not_named(start, version):
    target = at_rest(start, version, "thread_code")
    (process,) = changed_at("released", target, status=(0, 1))["processes"]
    names = [place[0] for place in places(process, process["threads"][0])]
    assert "thread_code" in names and "latter" not in names


def test_a_descriptor_that_is_reused_after_the_release_is_not_named(start):
    target = at_rest(start, "3.14", "descriptor")
    (process,) = changed_at("released", target, status=(0, 1))["processes"]
    assert process["threads"][0]["wait"]["syscall"] == "read"
    assert "races.py" not in str(process["threads"][0]["wait"])


def test_a_cycle_that_ends_before_it_is_checked_is_no_finding(start):
    target = at_rest(start, "3.14", "handover")
    assert [finding["kind"] for finding in dump(target.pid)["findings"]] == ["deadlock"]
    assert changed_at("holders_found", target)["findings"] == []
