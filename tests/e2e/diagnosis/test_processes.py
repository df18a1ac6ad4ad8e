"""Waits that reach into other processes: pipes, sockets, file locks and children."""

import os
import re
import shutil
import signal

import pytest
from support.commands import start_stackdump
from support.hangs import family, holder_ids, name_of, process_named, verdicts, wait_quiet
from support.paths import STACKDUMP
from support.processes import thread_states, wait_until
from support.programs import build, need, need_root
from support.reports import dump, parse_report, stackdump, thread_named

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture
def hang(start, public_dir):
    program = shutil.copy(build("diagnosis/processes.c"), public_dir / "parent")

    def start_hung(*scene, inside=(), **popen):
        target = start(*inside, program, *scene, cwd=public_dir, **popen)
        wait_quiet(target.pid)
        return target.pid

    return start_hung


def main_thread(report, index=0):
    return report["processes"][index]["threads"][0]


def cycle(*names, certain=True):
    return [("deadlock", certain, sorted(names), [])]


def test_parent_and_child_read_from_each_other(hang):
    parent, child = family(hang("short_reply"))
    report = dump(parent, "--children", "--check", status=(3,))
    assert verdicts(report) == cycle("parent", "helper")
    assert main_thread(report)["wait"]["description"] == "in read(fd 5 = pipe, 6 bytes)"
    assert holder_ids(main_thread(report), "pid") == [child]
    assert holder_ids(main_thread(report, 1), "pid") == [parent]
    text = stackdump("-p", child, "-p", parent).stdout
    assert "DEADLOCK between 2 processes" in text
    assert f'process {child} "helper" is in read(fd 0 = pipe, 1 byte)' in text


def test_a_holder_outside_the_report_is_named(hang):
    parent, child = family(hang("short_reply"))
    report = dump(parent)
    (holder,) = main_thread(report)["wait"]["holders"]
    assert (holder["pid"], holder["command"], report["findings"]) == (child, "helper", [])


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("alarm", cycle("parent", "helper", certain=False)),
        ("fifo", cycle("parent", "helper", certain=False)),
        ("second_writer", []),
        ("second_thread", []),
    ],
)
def test_what_else_could_end_the_wait(hang, variant, expected):
    assert verdicts(dump(hang("short_reply", variant), "--children")) == expected


def test_a_poll_that_an_earlier_dump_has_restarted(hang):
    parent = hang("short_reply", "poll")
    for _ in range(2):
        assert verdicts(dump(parent, "--children")) == cycle("parent", "helper")
        wait_quiet(parent)


def test_a_descriptor_that_was_reused_after_the_stop_is_not_misnamed(start):
    target = start(build("diagnosis/processes.c"), "reused_descriptor")
    wait_quiet(target.pid)
    target.send()
    target.read_until()
    wait = main_thread(dump(target.pid))["wait"]
    # The second, if the target was slower than the dump.
    assert wait["description"] in ("in read(fd 3, 1 byte)", "in read(fd 3 = pipe, 1 byte)")


def test_a_watch_never_names_a_former_holder(start, tmp_path):
    target = start(build("diagnosis/processes.c"), "relay")
    wait_quiet(target.pid)
    start_stackdump(start, "watch", target.pid, "--interval", "20ms", "--output-dir", tmp_path)

    def holders_in_a_later_dump():
        # The next one may have begun already.
        index = len(list(tmp_path.glob("*.json"))) + 1
        (path,) = wait_until(lambda: sorted(tmp_path.glob("*.json"))[index:][:1], "it is dumped")
        wait = main_thread(parse_report(path.read_text()))["wait"]
        return [holder["command"] for holder in wait["holders"]]

    assert holders_in_a_later_dump() == ["first"]
    target.send()
    target.read_until()
    wait_until(lambda: "second" in map(name_of, family(target.pid)), "the child has its name")
    assert holders_in_a_later_dump() == ["second"]


def test_a_second_writer_outside_the_report(hang):
    parent = hang("short_reply", "second_writer")
    helper, bystander = process_named(parent, "helper"), process_named(parent, "bystander")
    report = dump(parent, "-p", helper)
    assert {helper, bystander} == set(holder_ids(main_thread(report), "pid"))
    assert report["findings"] == []


@pytest.mark.parametrize("variant", ["one", "any", "waitid"])
def test_waiting_for_a_child_whose_output_is_not_read(hang, variant):
    report = dump(hang("unread_output", variant), "--children")
    assert verdicts(report) == cycle("parent", "talker")
    assert main_thread(report)["wait"]["kind"] == "child"


@pytest.mark.parametrize(
    ("variant", "expected"), [("forgotten", cycle("parent")), ("handler", []), ("fifo", [])]
)
def test_a_process_that_has_both_ends(hang, variant, expected):
    assert verdicts(dump(hang("own_pipe", variant))) == expected


@pytest.mark.parametrize(
    ("variant", "certain", "ends"),
    [
        ("unix", True, r"Unix socket -> service\.sock"),
        ("timed", False, r"Unix socket -> service\.sock"),
        ("tcp", True, r"TCP 127\.0\.0\.1:\d+ -> 127\.0\.0\.1:\d+"),
    ],
)
def test_both_ends_of_a_socket_read(hang, variant, certain, ends):
    report = dump(hang("both_listen", variant), "--children")
    assert verdicts(report) == cycle("parent", "peer", certain=certain)
    assert re.fullmatch(ends, main_thread(report)["wait"]["object"])


@pytest.mark.parametrize(("variant", "words"), [("posix", "POSIX lock"), ("ofd", "OFD lock")])
def test_flock_against_fcntl(hang, public_dir, variant, words):
    parent = hang("file_locks", variant)
    report = dump(parent, "--children")
    assert verdicts(report) == cycle("parent", "compactor")
    assert holder_ids(main_thread(report), "pid") == [process_named(parent, "compactor")]
    description = f"waiting for an exclusive {words} on bytes 10-19 of {public_dir}/data"
    assert main_thread(report)["wait"]["description"] == description


def test_a_stopped_holder_of_a_file_lock(hang):
    holder, waiter = hang("lock_file"), hang("lock_file", "waits")
    assert verdicts(dump(waiter)) == []
    os.kill(holder, signal.SIGSTOP)
    wait_until(lambda: thread_states(holder)[holder] == "T", "the holder stops")
    report = dump(waiter)
    assert verdicts(report) == [("suspended_holder", True, ["parent"], [])]
    assert f"process {holder} (parent) (stopped)" in report["findings"][0]["summary"]
    assert verdicts(dump(waiter, "-p", holder)) == [("suspended_holder", True, ["parent"] * 2, [])]


@pytest.mark.parametrize(
    ("scene", "child"),
    [(["both_listen", "unix"], "peer"), (["unread_output", "one"], "talker")],
)
def test_in_a_container(hang, scene, child):
    need_root()
    outer = hang(*scene, inside=[need("unshare"), "--pid", "--net", "--fork"])
    assert verdicts(dump(family(outer)[1], "--children")) == cycle("parent", child)


def test_without_root(hang, public_dir):
    need_root()
    as_nobody = {"program": shutil.copy(STACKDUMP, public_dir), **NOBODY}
    parent = hang("short_reply", **NOBODY)
    assert verdicts(dump(parent, "--children", **as_nobody)) == cycle("parent", "helper")

    (public_dir / "journal").touch()
    (public_dir / "journal").chmod(0o666)
    holder, waiter = hang("lock_file"), hang("lock_file", "waits", **NOBODY)
    assert holder_ids(main_thread(dump(waiter, **as_nobody)), "pid") == [holder]


def test_calls_are_described_with_their_arguments(hang):
    (process,) = dump(hang("calls"))["processes"]
    for name, description in {
        "epoll": r"in epoll_wait\(fd \d, timeout 10 min\)",
        "sleep": r"in clock_nanosleep\(30 min\)",
        "open": r"opening the FIFO /.*/nobody-writes for reading, which has no writer",
        "select": r"in p?select6?\(fd 0 = pipe\)",
        "accept": r"in accept\(fd \d = TCP 127\.0\.0\.1:\d+\)",
    }.items():
        assert re.fullmatch(description, thread_named(process, name)["wait"]["description"])
    assert os.getpid() in holder_ids(thread_named(process, "select"), "pid")
