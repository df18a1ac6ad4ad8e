"""--check --stuck-for: progress and demand. scripts/score-watchdog has the whole scored set."""

import os
import re
import subprocess

import pytest
from support.commands import assert_refused, start_scenes
from support.hangs import first_finding, wait_quiet
from support.processes import assert_unharmed, wait_until
from support.programs import build, need
from support.reports import dump, dump_process, stackdump, thread_named
from support.scored import PROGRAMS
from support.scored.stage import CALLERS, HEALTHY, SOURCES, accusations, staged

CHECK = ("--check", "--stuck-for", "1s")


def lookalike(start, *arguments):
    command = "/usr/bin/python3", SOURCES / "lookalikes.py", *arguments
    return start(*command, stderr=subprocess.DEVNULL).pid


@pytest.mark.unsanitized
@pytest.mark.parametrize("state", HEALTHY)
@pytest.mark.parametrize(
    "name", ["gunicorn", "haproxy", "dotnet", "jvm", "python pools", "redis-cli", "tar | xz"]
)
def test_a_healthy_program_is_not_accused(name, state):
    with staged(PROGRAMS[name], state) as stage:
        for caller in CALLERS:
            assert accusations(stage, caller, 1, is_healthy=True) == []


@pytest.mark.parametrize(
    ("name", "state", "words"),
    [
        (
            "puma",
            "hung_on_upstream",
            r"3 threads .*config.ru.* connections for .*; \d more are not",
        ),
        ("gunicorn", "hung_on_event", r"wsgi_app.py.*Event.wait.*no bytes moved on 1 connection"),
        ("redis", "hung_in_command", r"in debugCommand.*clock_nanosleep"),
        ("go", "hung_in_loop", r"been running in the same place .* in main.main"),
    ],
)
def test_a_hung_program_is_caught_with_its_evidence(name, state, words):
    with staged(PROGRAMS[name], state) as stage:
        for caller in CALLERS:
            found = wait_until(lambda c=caller: accusations(stage, c, 1, False), "it is caught", 20)
            assert any(re.search(words, summary) for summary in found), found


@pytest.mark.parametrize("server_delay", [0, 0.3])
def test_a_request_right_after_an_answer_counts_only_if_strict(start, server_delay):
    pid = lookalike(start, "second_request", server_delay)
    (finding,) = dump(pid, *CHECK, "--strict", status=[3])["findings"]
    assert "in second_request (lookalikes.py:" in finding["summary"]
    assert finding["evidence"].startswith("no answer has come for ")
    report = dump(pid, *CHECK)
    assert report["findings"] == []
    assert report["processes"][0]["threads"][0]["wait"]["unanswered_ms"] >= 1000
    assert re.search(r"no answer yet, .* for \d+ s", " ".join(stackdump(pid).stdout.split()))


@pytest.mark.parametrize("case", ["subscriber", "send_and_recv", "print_progress"])
def test_a_healthy_lookalike(start, case):
    pid = lookalike(start, case)
    assert stackdump("watch", pid, *CHECK, "--count", 7, "--interval", "250ms").returncode in (0, 1)
    assert "no answer" not in stackdump(pid).stdout


@pytest.mark.parametrize("flags", [("-g",), ("-g", "-O"), ("-O",)])
def test_workers_that_take_turns_at_waiting_are_idle(start, tmp_path, flags):
    subprocess.run(
        [need("rustc"), *flags, SOURCES / "pool.rs", "-o", tmp_path / "pool"], check=True
    )
    pid = start(tmp_path / "pool").pid
    wait_quiet(pid)
    assert dump(pid, *CHECK)["findings"] == []


def test_a_loop_that_retries_at_once_is_named_by_its_line(start):
    summary = first_finding(lookalike(start, "retry_at_once"), *CHECK)
    assert re.search(r"been running .* in (retry_at_once|push) \(lookalikes.py:\d+\)", summary)


def test_a_spinner_is_caught_on_a_crowded_cpu(start):
    pid = start_scenes(start, "spinner").pid
    hogs = [start("sh", "-c", "echo ready; while :; do :; done").pid for _ in range(8)]
    for tid in *map(int, os.listdir(f"/proc/{pid}/task")), *hogs:
        os.sched_setaffinity(tid, {max(os.sched_getaffinity(0))})
    (finding,) = dump(pid, "--check", "--stuck-for", "2s", status=[3])["findings"]
    assert finding["motion"] == "spinning" and "of CPU time" in finding["evidence"]


def test_a_finding_gives_the_real_length_of_the_wait(start):
    pid = start_scenes(start, "blocked").pid
    wait_until(lambda: thread_named(dump_process(pid), "blocked")["asleep_ms"] > 2000, "it slept")
    findings = dump(pid, *CHECK, status=[3])["findings"]
    assert len(findings) == 2 and all(finding["duration_ms"] > 2000 for finding in findings)
    assert_unharmed(pid)


def test_ignored_tasks_never_count(start):
    pid = start_scenes(start, "blocked", "spinner").pid
    by_name, by_frame = ("--ignore", "^blocked$"), ("--ignore", "^spin$")
    assert stackdump(pid, *CHECK, *by_name).returncode == 3
    assert stackdump(pid, *CHECK, *by_frame).returncode == 3
    result = stackdump(pid, *CHECK, *by_name, *by_frame)
    assert result.returncode == 0 and '"blocked" has not run' in result.stdout


def test_a_deadlock_counts_unless_all_that_it_holds_up_are_ignored(start):
    pid = start(build("diagnosis/locks.c"), "opposite_order").pid
    wait_quiet(pid)
    (finding,) = dump(pid, "--check", status=[3])["findings"]
    names = {thread["tid"]: thread["name"] for thread in dump_process(pid)["threads"]}
    ignored = [f"--ignore=^{names[t['tid']]}$" for t in finding["tasks"] + finding["blocked"]]
    assert stackdump(pid, "--check", *ignored[1:]).returncode == 3
    assert stackdump(pid, "--check", *ignored).returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--check", "--strict"], "needs --stuck-for"),
        (["--ignore", "x"], "needs --check"),
        (["--check", "--ignore", ""], "would match every task"),
        (["--check", "--ignore", "("], "regular expression"),
    ],
)
def test_wrong_usage(options, words):
    assert_refused(stackdump(1, *options), 64, words)
