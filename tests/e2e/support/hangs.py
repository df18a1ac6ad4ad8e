"""Starting a program that hangs, and reading what the report says of it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .processes import assert_unharmed, thread_files, thread_states, wait_until
from .reports import by_name, stackdump


def family(pid):
    """The IDs of the processes in the session that pid leads, oldest first."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.getsid(int(name)) == pid:
                found.append(int(name))
    return sorted(found, key=lambda other: (other != pid, other))


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().rstrip("\n")


def process_named(pid, name):
    (found,) = (p for p in family(pid) if name_of(p) == name)
    return found


def wait_quiet(pid):
    """Waits for an instant at which all threads of the session sleep: without timers, for good."""

    def look():
        return [(thread_states(p), thread_files(p, "schedstat")) for p in family(pid)]

    def quiet():
        with suppress(FileNotFoundError):
            first = look()
            return all("R" not in states.values() for states, _ in first) and look() == first
        return False

    wait_until(quiet, f"the processes of {pid} sleep")


def task_names(report, refs):
    """The names of a finding's tasks, sorted."""
    names = []
    for ref in refs:
        process = report["processes"][ref["process"]]
        assert process["pid"] == ref["pid"]
        if ref.get("fiber"):
            names += [fiber["name"] for fiber in process["fibers"] if fiber["id"] == ref["fiber"]]
        else:
            names += [
                thread["name"] for thread in process["threads"] if thread["tid"] == ref["tid"]
            ]
    return sorted(names)


def verdicts(report):
    """(kind, certain, the tasks' names, the names of those behind them) for each finding."""
    return [
        (
            finding["kind"],
            finding["certain"],
            task_names(report, finding["tasks"]),
            task_names(report, finding.get("blocked", [])),
        )
        for finding in report["findings"]
    ]


def holder_ids(thread, key="tid"):
    return [holder[key] for holder in thread["wait"].get("holders", [])]


def first_finding(pid, *options):
    """As the text report has it, on one line."""
    return " ".join(stackdump(pid, *options).stdout.split("\n\n")[1].split())


def cycles(report):
    """Whether each deadlock is certain, by the sorted names that its runtime gives its tasks."""
    (process,) = report["processes"]
    names = {task["tid"]: name for name, task in by_name(process["threads"]).items()}
    names |= {fiber["id"]: fiber["name"] for fiber in process["fibers"]}
    return {
        tuple(sorted(names[ref.get("fiber") or ref["tid"]] for ref in f["tasks"])): f["certain"]
        for f in report["findings"]
        if f["kind"] == "deadlock"
    }


def pairs(*kinds):
    return {(f"{kind} 1", f"{kind} 2"): True for kind in kinds}


# Each dump forks, which costs more the more freed memory ASan holds back. This is a dozen dumps'.
SHORT_QUARANTINE = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=8"


def watch_reports(pid, count, directory, *options):
    """That many reports from one run, which reads the symbols only once."""
    schedule = ["--count", count, "--interval", "1ms", "--output-dir", directory, "--keep", count]
    environment = {**os.environ, "ASAN_OPTIONS": SHORT_QUARANTINE}
    result = stackdump("watch", "-p", pid, *schedule, *options, timeout=1200, env=environment)
    assert result.returncode in (0, 1), result.stderr
    assert_unharmed(pid)
    reports = [json.loads(path.read_text()) for path in directory.glob("*.json")]
    assert len(reports) == count
    return reports


def assert_contention_is_no_finding(pid, directory, tasks):
    """Holders are seen only now and then, and without one there could be no finding."""

    def saw_a_holder():
        with TemporaryDirectory(dir=directory) as batch:
            reports = watch_reports(pid, 100, Path(batch))
        assert not [f["summary"] for r in reports for f in r["findings"] if f["kind"] != "stuck"]
        waits = (task["wait"] for report in reports for task in report["processes"][0][tasks])
        return any(wait and wait["holders"] for wait in waits)

    wait_until(saw_a_holder, "a dump shows a lock's holder")
