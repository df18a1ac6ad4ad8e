"""What Python's threads and tasks wait for, and who has it."""

import pytest
from support.hangs import first_finding, holder_ids, wait_quiet
from support.processes import wait_until
from support.reports import by_name, dump, dump_process, functions, stackdump
from support.runtimes.python import (
    command,
    every_gil,
    every_version,
    line_of,
    with_extension,
    with_task_names,
)


def verdicts(report):
    def name(ref):
        process = report["processes"][ref["process"]]
        if ref.get("fiber"):
            return next(fiber["name"] for fiber in process["fibers"] if fiber["id"] == ref["fiber"])
        return next(n for n, t in by_name(process["threads"]).items() if t["tid"] == ref["tid"])

    return [(f["kind"], f["certain"], sorted(map(name, f["tasks"]))) for f in report["findings"]]


@every_version
def test_waits_in_the_librarys_own_words(hang, version):
    report = dump(hang(*command(version, "waits.py")), "--check")
    threads = by_name(report["processes"][0]["threads"])
    del threads["MainThread"]
    assert {name: thread["wait"]["description"] for name, thread in threads.items()} == {
        "get": "waiting in Queue.get on jobs",
        "simple get": f"waiting in {'Simple' * (version != '3.6')}Queue.get on simple_jobs",
        "put": "waiting in Queue.put on full",
        "queue join": "waiting in Queue.join on full",
        "event": "waiting in Event.wait on go",
        "worker": "waiting in Event.wait on go",
        "semaphore": "waiting in Semaphore.acquire on permits",
        "barrier": "waiting in Barrier.wait on meeting",
        "join": "waiting in Thread.join",
        "signal": "waiting for Lock signal",
        "watch": "waiting in Condition.wait on Cache.changed",
        "result": "waiting in Future.result on answer",
        "idle_0": "waiting for work in a pool",
    }
    assert holder_ids(threads["join"]) == [threads["get"]["tid"]]
    assert holder_ids(threads["result"]) == [threads["worker"]["tid"]]
    assert [name for name, thread in threads.items() if thread["wait"]["timed"]] == ["event"]
    assert not report["findings"]


@every_version
@pytest.mark.parametrize(
    ("case", "certain", "names"),
    [
        ("plain", False, ["ledger", "accounts"]),
        ("recursive", True, ["ledger", "accounts"]),
        ("conditions", False, ["ledger", "accounts"]),
        ("attributes", False, ["Account.guard"] * 2),
    ],
)
def test_a_cycle_of_locks(hang, version, case, certain, names):
    pid = hang(*command(version, "locks.py", case))
    report = dump(pid, "--check", status=(3 if certain else 0,))
    assert verdicts(report) == [("deadlock", certain, ["audit", "transfer"])]
    threads = by_name(report["processes"][0]["threads"])
    assert [threads[name]["wait"]["object"] for name in ("transfer", "audit")] == names
    if case != "attributes":
        assert f"in cross (locks.py:{line_of('locks.py', 'cross')})" in first_finding(pid)


@every_version
def test_a_block_that_has_let_go_holds_nothing(hang, version):
    report = dump(hang(*command(version, "locks.py", "left_blocks")))
    waiter = by_name(report["processes"][0]["threads"])["waiter"]
    assert (waiter["wait"]["object"], holder_ids(waiter)) == ("lock", [])
    assert not report["findings"]


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_an_rlock_whose_owner_has_ended(hang, version):
    report = dump(hang(*command(version, "locks.py", "abandoned")))
    assert verdicts(report) == [("abandoned_lock", True, ["audit"])]


@every_version
@pytest.mark.parametrize("kind", ["Lock", "RLock"])
def test_a_lock_inherited_through_fork(hang, version, kind):
    pid = hang(*command(version, "locks.py", "forked", kind))
    (finding,) = dump(pid, "--children")["findings"]
    assert (finding["kind"], finding["certain"]) == ("abandoned_lock", kind == "RLock")
    assert finding["tasks"][0]["pid"] != pid
    text = first_finding(pid, "--children")
    assert f"{kind} ledger, locked before the fork" in text
    assert f"in worker (locks.py:{line_of('locks.py', 'worker')})" in text


@every_gil
def test_a_regular_expression_holds_the_gil(start, version):
    pid = start(*command(version, "gil.py", "regex", 2)).pid
    place = f"is running in validate (gil.py:{line_of('gil.py', 'validate')})"
    wanted = f'2 threads wait for the GIL; its holder {pid} "MainThread" {place}'
    wait_until(lambda: wanted in first_finding(pid), "both heartbeats wait")
    assert by_name(dump_process(pid)["threads"])["MainThread"]["global_lock"] == "GIL"


@every_gil
def test_a_busy_thread_among_many_has_its_frames(start, version):
    pid = start(*command(version, "gil.py", "crowded")).pid

    def is_in_its_function():
        process = dump_process(pid)
        return "validate" in functions(process, process["threads"][0])

    wait_until(is_in_its_function, "the match has begun")


@pytest.mark.parametrize("version", ["debian", "3.14t"])
def test_a_lone_thread_that_spins_is_stuck_at_its_line(start, version):
    pid = start(*command(version, "gil.py", "regex", 0)).pid
    place = f"validate (gil.py:{line_of('gil.py', 'validate')})"
    assert place in first_finding(pid, "--check", "--stuck-for", "0.3s")


@every_gil
def test_a_cycle_through_the_gil_and_a_mutex(start, version):
    pid = start(*command(version, "gil.py", "mutex"), env=with_extension(version)).pid
    wanted = [("deadlock", True, ["MainThread", "fetch"])]
    wait_until(lambda: verdicts(dump(pid)) == wanted, "the deadlock is found")
    assert stackdump(pid, "--check").returncode == 3
    text = first_finding(pid)
    assert "waiting for the GIL" in text and "mutex pool_lock" in text


@pytest.mark.parametrize("version", ["debian", "3.14"])
def test_threads_that_take_turns_at_the_gil_are_healthy(start, version):
    pid = start(*command(version, "gil.py", "busy")).pid
    for _ in range(10):
        assert not dump(pid, "--check")["findings"]


@with_task_names
@pytest.mark.parametrize("case", ["locks", "each_other"])
def test_tasks_that_wait_for_each_other(hang, version, case):
    pid = hang(*command(version, "tasks.py", case))
    assert verdicts(dump(pid)) == [("deadlock", False, ["audit", "transfer"])]
    if case == "locks":
        text = first_finding(pid)
        assert "asyncio.Lock ledger" in text
        assert f"in cross (tasks.py:{line_of('tasks.py', 'cross')})" in text


@pytest.mark.parametrize("version", ["debian", "3.14"])
def test_a_wait_that_a_timeout_will_end_is_timed(hang, version):
    tasks = by_name(dump_process(hang(*command(version, "tasks.py", "locks", 1000)))["fibers"])
    assert [name for name, task in tasks.items() if not task["wait"]["timed"]] == ["audit"]


@with_task_names
def test_a_blocked_loop_shows_the_task_that_blocks_it(start, version):
    pid = start(*command(version, "tasks.py", "blocked")).pid
    wait_quiet(pid)
    process = dump_process(pid)
    task, loop = by_name(process["fibers"])["thumbnail"], by_name(process["threads"])["loop"]
    assert (task["state"], task["tid"]) == ("running", loop["tid"])
    first_line = first_finding(pid).split("1 thread")[1]
    assert f"resize_image (tasks.py:{line_of('tasks.py', 'blocks')})" in first_line
    assert 'blocking the event loop with the task "thumbnail"' in first_line
