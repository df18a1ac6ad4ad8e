"""What someone on call reads first: their own line, the chain of a request, the vital signs."""

import os
import re
import shutil
import subprocess

import pytest
from support.cgroups import new_group
from support.hangs import wait_quiet
from support.managed import line_marked
from support.paths import TARGETS
from support.processes import wait_until
from support.programs import need, need_root
from support.reports import by_name, dump, dump_process, stackdump
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root
from support.scored.stage import free_port
from support.servers import running_server

PYTHON = "/usr/bin/python3"
SOURCES = TARGETS / "screen"
SCENES = SOURCES / "scenes.py"
MIB = 1 << 20


def paragraphs(pid, *options):
    return [" ".join(part.split()) for part in stackdump(pid, *options).stdout.split("\n\n")]


def paragraph(pid, heading, *options):
    return next((part for part in paragraphs(pid, *options) if part.startswith(heading)), "")


@pytest.fixture
def silent_port(start):
    port = free_port()
    start(PYTHON, TARGETS / "watchdog" / "silent.py", port)
    return port


@pytest.mark.parametrize("program", ["classes", "shop.jar"])
def test_the_users_line_is_shown_with_the_call_that_it_made(start, tmp_path, program):
    sources = [SOURCES / "Shop.java", SOURCES / "Pool.java"]
    subprocess.run([need("javac"), "-d", tmp_path / "classes", *sources], check=True)
    for jar, package in ("pool.jar", "org"), ("shop.jar", "shop"):
        subprocess.run(["jar", "cf", jar, "-C", "classes", package], check=True, cwd=tmp_path)
    target = start("java", "-cp", f"pool.jar:{program}", "shop.Shop", cwd=tmp_path)

    def is_shown():
        overview = paragraph(target.pid, "Overview")
        return all(
            re.search(
                rf"{count} threads? \S+ in shop.Shop.{name} \(Shop.java:{line}\) → Pool.borrow:",
                overview,
            )
            for count, name in ((2, "checkout"), (1, "refund"))
            for line in [line_marked(sources[0], name)]
        )

    wait_until(is_shown, "the overview has both places")


def test_a_python_by_another_name_keeps_its_lines(hang, tmp_path, silent_port):
    copy = shutil.copy(os.path.realpath(PYTHON), tmp_path / "service")
    pid = hang(copy, SCENES, "two_clients", silent_port, env={"PYTHONHOME": "/usr"})
    assert f"in ask (scenes.py:{line_marked(SCENES, 'ask')})" in paragraph(pid, "Overview")


def test_threads_keep_the_peer_that_they_share_and_come_before_the_idle(hang, silent_port):
    pid = hang(PYTHON, SCENES, "two_clients", silent_port)
    first = (
        rf"Overview 2 threads [^:]* in ask \S+ [^:]*TCP to 127.0.0.1:{silent_port}, no answer yet"
    )
    wait_until(lambda: re.match(first, paragraph(pid, "Overview")), "they lead the overview")


def test_dotnets_waits_have_the_names_that_the_program_used(start):
    assembly = build_assembly("screen/Waits.cs")
    target = start(dotnet_root() / "dotnet", assembly, env=dotnet_environment())
    names = ["Task.Result", "Task.Wait", "SemaphoreSlim.Wait", "Thread.Join"]

    def are_named():
        threads = by_name(dump_process(target.pid, status=(0, 1))["threads"])
        waits = [threads[name]["wait"] or {} for name in names]
        return [wait.get("description") for wait in waits] == [f"waiting in {n}" for n in names]

    wait_until(are_named, "each wait has its name")


def test_the_odd_one_among_equal_processes_is_named(start):
    target = start(PYTHON, SCENES, "workers", ready=None)
    (odd,) = (line.split()[1] for line in (target.read_line() for _ in range(4)) if " " in line)
    wait_quiet(target.pid)
    text = " ".join(paragraphs(target.pid, "--children"))
    assert re.search(rf"odd one out: process {odd} is in gather .*3 equals are in reduce", text)


def test_a_request_is_followed_through_each_server(start, silent_port):
    relay = start(PYTHON, SCENES, "relay", silent_port)
    client = start(PYTHON, SCENES, "client", relay.greeting[-1].split()[1])

    def chain():
        report = dump(client.pid, "--follow", status=(0, 1))
        return next((f["tasks"] for f in report["findings"] if f["kind"] == "chain"), None)

    first, second, third = wait_until(chain, "there is a chain")
    assert (first["pid"], second["pid"]) == (client.pid, relay.pid)
    assert second["tid"] != relay.pid and third["pid"] not in (client.pid, relay.pid)
    assert f"in ask (scenes.py:{line_marked(SCENES, 'ask')})" in paragraph(
        client.pid, "CHAIN", "--follow"
    )


def test_a_backend_that_waits_for_a_row_names_the_open_transaction():
    with running_server("postgres") as server, server.hung():

        def holder():
            text = " ".join(paragraphs(server.pid, "--children"))
            return re.search(r"perhaps that of process (\d+) \(idle in transaction\)", text)

        pid = wait_until(holder, "a holder is named")[1]
        with open(f"/proc/{pid}/cmdline") as title:
            assert "idle in transaction" in title.read()


def test_a_holder_that_waits_for_nobody_is_a_finding_with_a_single_waiter(hang):
    (finding,) = dump(hang(PYTHON, SCENES, "one_waiter"))["findings"]
    assert (finding["kind"], finding["certain"], len(finding["blocked"])) == ("pileup", False, 1)


def test_a_loop_that_tries_again_names_the_lock_and_its_holder(start, hang, tmp_path):
    lock = tmp_path / "lock"
    holder = start(PYTHON, SCENES, "hold", lock)
    (retrying,) = dump_process(hang(PYTHON, SCENES, "retry", lock))["threads"]
    assert f"probably to try again for the lock on {lock}" in retrying["wait"]["description"]
    assert [h["pid"] for h in retrying["wait"]["holders"]] == [holder.pid]
    assert not retrying["wait"]["certain"]
    (bystander,) = dump_process(hang(PYTHON, SCENES, "only_open", lock))["threads"]
    assert not bystander["wait"]["holders"]


def test_the_vital_signs_of_a_strained_process(start):
    need_root()
    with new_group("memory") as group:
        group.limit_memory(110 * MIB)
        target = start(PYTHON, SCENES, "strained", preexec_fn=group.enter)
        port = target.greeting[-1].split()[1]
        heading = wait_until(lambda: re.search("CPU .*", paragraphs(target.pid)[0]), "it is busy")[
            0
        ]
        process = dump_process(target.pid, status=(0, 1))
        target.end()
    assert re.search(r"its cgroup uses \d+ MiB of 110 MiB; 45 of 50 descriptors; ", heading)
    assert heading.endswith(f"3 connections not accepted on TCP 127.0.0.1:{port}")
    assert process["vitals"]["memory_limit_bytes"] == 110 * MIB
    assert 90 * MIB < process["vitals"]["resident_bytes"] < 110 * MIB
    assert 0 < process["threads"][0]["cpu"] <= 100


def test_an_idle_process_has_no_line_of_vital_signs(hang, tmp_path):
    pid = hang(PYTHON, SCENES, "hold", tmp_path / "lock")
    heading = stackdump(pid).stdout.split("\n\n")[0]
    assert not re.search("CPU|descriptors|accepted", heading)
    assert dump_process(pid)["vitals"]["descriptors"] == len(os.listdir(f"/proc/{pid}/fd"))
