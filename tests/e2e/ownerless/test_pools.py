"""Pools whose workers or connections are all taken."""

import os

import pytest
from support.processes import wait_until
from support.reports import dump, stackdump
from support.runtimes.ownerless import (
    assert_healthy,
    await_finding,
    command,
    names,
    place,
    verdict,
)
from support.runtimes.python import every_version
from support.runtimes.rust import build_rust
from support.versions import on_versions

KIND = "pool_exhausted"
every_jvm = on_versions([8, 27], [17, 25], [11, 21])
every_dotnet = on_versions([8, 10], rest=[9])


def is_certain(finding):
    return finding["certain"]


def workers(name, size, queued, **more):
    return {"name": name, "unit": "worker", "size": size, "queued": queued, **more}


@every_jvm
def test_java_workers_that_wait_for_their_own_queue(start, version):
    pid = start(*command("java", version, "starved")).pid
    report, finding = await_finding(pid, KIND, is_certain)
    assert finding["summary"] == (
        f'2 of 2 workers of "orders" wait in CompletableFuture.join '
        f"{place('Ownerless.java', 'starved')} for work that is queued behind them; "
        "5 tasks are queued"
    )
    assert finding["pool"] == workers("orders", 2, 5, starved=True)
    assert names(report, finding["tasks"]) == ["orders-1", "orders-2"]
    assert len(report["findings"]) == 1 and verdict(pid) == "hung"


@on_versions([8, 25])
@pytest.mark.parametrize("scenario", ["blocked", "blocked-fork-join", "blocked-scheduled"])
def test_java_workers_that_may_yet_go_on(start, version, scenario):
    pid = start(*command("java", version, scenario)).pid
    _, finding = await_finding(pid, KIND, lambda found: found["pool"]["queued"] == 8)
    assert finding["pool"]["size"] == 2 and not finding["certain"]
    assert "starved" not in finding["pool"] and verdict(pid) == "stuck"


@every_version
def test_python_workers_that_wait_for_their_own_queue(hang, version):
    pid = hang(*command("python", version, "starved"))
    _, finding = await_finding(pid, KIND)
    assert finding["pool"] == workers("orders", 2, 5, starved=True)
    assert f"in Future.result {place('waits.py', 'starved')}" in finding["summary"]
    assert verdict(pid) == "hung"


@on_versions(["3.6", "3.15"], ["debian"])
def test_python_workers_that_may_yet_go_on(hang, version):
    pid = hang(*command("python", version, "full_and_blocked"))
    _, finding = await_finding(pid, KIND)
    assert finding["pool"] == workers("orders", 2, 9998) and not finding["certain"]


@every_dotnet
def test_dotnet_workers_that_wait_for_their_own_queue(start, version):
    pid = start(*command("dotnet", version, "starved")).pid
    _, finding = await_finding(pid, KIND, is_certain)
    assert finding["pool"]["size"] == 4 and finding["pool"]["starved"]
    # The callbacks of the workers' timers may be queued too.
    assert 9996 <= finding["pool"]["queued"] <= 10000
    assert place("Ownerless.cs", "handle") in finding["summary"] and verdict(pid) == "hung"


@every_dotnet
def test_a_context_with_one_thread(start, version):
    report, finding = await_finding(start(*command("dotnet", version, "context")).pid, KIND)
    assert finding["certain"] and finding["pool"] == workers("OneThread", 1, None, starved=True)
    assert names(report, finding["tasks"]) == ["runner"]


@on_versions(["18", "26"], ["system"])
def test_libuv(start, tmp_path, version):
    os.mkfifo(tmp_path / "fifo")
    pid = start(*command("node", version, "blocked", tmp_path / "fifo")).pid
    _, finding = await_finding(pid, KIND)
    assert finding["pool"] == workers("libuv", 4, 7) and verdict(pid) == "stuck"


@on_versions(["system", "newest"])
def test_tokio(start, version):
    _, finding = await_finding(start(build_rust(version, "tasks"), 0, "blocked").pid, KIND)
    assert finding["pool"] == workers("tokio", 3, 2) and "tasks.rs:" in finding["summary"]


@pytest.mark.parametrize("flags", [("g++",), ("clang++", "-O0")])
def test_a_pool_that_no_runtime_describes(hang, flags):
    pid = hang(*command("c++", flags[0], "starved", *flags[1:]))
    _, finding = await_finding(pid, KIND)
    assert (finding["pool"]["size"], finding["pool"]["queued"]) == (3, None)
    assert "await_queued_job" in finding["summary"] and verdict(pid) == "stuck"


CONNECTIONS = [
    ("java", 17, "connections-", "shop"),
    ("python", "debian", "connections_", "SQLAlchemy"),
    ("go", "system", "sql-", "database/sql"),
    ("go", "newest", "sql-", "database/sql"),
]
every_pool = pytest.mark.parametrize(("language", "version", "prefix", "name"), CONNECTIONS)


@every_pool
def test_who_has_the_connections(start, language, version, prefix, name):
    pid = start(*command(language, version, prefix + "held")).pid
    waiters = 6 if language == "go" else 4
    _, finding = await_finding(pid, KIND, lambda found: len(found["blocked"]) == waiters)
    assert finding["pool"] == {"name": name, "unit": "connection", "size": 2, "queued": waiters}
    assert len(finding["tasks"]) == 2 and verdict(pid) == "stuck"
    assert not [task for task in finding["tasks"] if task in finding["blocked"]]


@every_pool
def test_connections_that_no_task_has(start, language, version, prefix, name):
    pid = start(*command(language, version, prefix + "leaked")).pid
    _, finding = await_finding(pid, KIND, lambda found: len(found["blocked"]) == 6)
    assert (finding["pool"]["name"], finding["pool"]["leaked"], finding["tasks"]) == (name, 2, [])
    assert "leak" in finding["summary"] and verdict(pid) == "stuck"


def test_holders_of_connections_that_want_more(start):
    pid = start(*command("go", "newest", "sql-nested")).pid
    _, finding = await_finding(pid, KIND, lambda found: len(found["blocked"]) == 8)
    assert finding["pool"]["starved"] and len(finding["tasks"]) == 2


@pytest.mark.parametrize(
    "program",
    [
        ("java", 17, "working"),
        ("java", 17, "nothing-queued"),
        ("java", 17, "connections-working"),
        ("python", "debian", "full_and_working"),
        ("python", "debian", "connections_working"),
        ("go", "newest", "sql-working"),
        ("dotnet", 10, "working"),
        ("dotnet", 10, "context-left"),
        ("node", "system", "working"),
        ("c++", "g++", "working"),
        ("c++", "g++", "idle"),
    ],
    ids=str,
)
def test_a_pool_that_gets_through_its_work_is_healthy(start, program):
    pid = start(*command(*program)).pid
    assert_healthy(pid)
    assert verdict(pid) == "healthy"


def test_a_finding_without_tasks_survives_every_view(start, tmp_path):
    pid = start(*command("python", "debian", "connections_leaked")).pid
    await_finding(pid, KIND, lambda found: len(found["blocked"]) == 6)
    files = [tmp_path / "first.json", tmp_path / "second.json"]
    for file in files:
        stackdump(pid, "-f", "json", "-o", file)
    for options in [], ["-f", "html"], ["--match", "nothing has this"], ["--redact"]:
        assert "as after a leak" in " ".join(stackdump("show", *files, *options).stdout.split())
    assert "SQLAlchemy" not in stackdump("show", files[0], "--redact", "-f", "json").stdout


def test_a_pool_counts_only_from_when_it_was_seen_full(hang):
    """Its workers may have been blocked for long before any work was queued."""
    pid = hang(*command("python", "debian", "full_and_blocked"))
    wait_until(lambda: dump(pid)["processes"][0]["threads"][1]["asleep_ms"] > 1500, "they slept")
    assert "duration_ms" not in dump(pid)["findings"][0]


def test_worker_processes_that_poll_a_silent_server(start):
    """As Celery's do, when each waits for a subtask. Their sibling, a zombie, is no worker."""
    target = start(*command("python", "debian", "workers_poll"))
    (finding,) = wait_until(lambda: dump(target.pid, "--children")["findings"], "it is found")
    assert (finding["kind"], finding["certain"], len(finding["tasks"])) == (KIND, False, 2)
    assert place("waits.py", "polls") in finding["summary"]
    assert "odd one out" not in stackdump(target.pid, "--children").stdout


@every_jvm
def test_whoever_waits_for_a_starved_worker_is_behind_its_pool(start, version):
    pid = start(*command("java", version, "behind-starved")).pid
    report, finding = await_finding(pid, KIND, is_certain)
    assert len(report["findings"]) == 1 and "main" in names(report, finding["blocked"])
