"""Functions that are suspended in an await, and so are on no thread."""

import re
from collections import Counter

import pytest
from support.cores import kernel_core, read_core
from support.processes import wait_asleep, wait_until
from support.programs import build
from support.reports import (
    dump,
    dump_process,
    frames,
    functions,
    stackdump,
    thread_named,
    warning_codes,
)
from support.runtimes.awaits import SOURCES, command, marked_lines
from support.versions import on_versions

NAMES = ("language", "variant")
NEWEST = [("node", 26), ("dotnet", 10), ("kotlin", 25), ("c++", "g++")]
on_each = pytest.mark.parametrize(NAMES, NEWEST)
on_all = on_versions(
    NEWEST,
    [
        ("node", 18),
        ("dotnet", 8),
        ("dotnet", "9 -optimize-"),
        ("kotlin", "8 -XX:-UseCompressedOops"),
        ("kotlin", "25 -XX:+UseCompactObjectHeaders -XX:+UseG1GC"),
        ("c++", "g++ -O0"),
        ("c++", "clang++"),
        ("c++", "clang++ -O0"),
    ],
    [("node", version) for version in (20, 22, 23, 24, 25)]
    + [("kotlin", version) for version in (11, 17, 21)],
    NAMES,
)

# Each chain, innermost first, and what it waits for.
EXPECTED = {
    "node": [
        *[("inner outer", "a promise")] * 3,
        *[("napper", "a timer")] * 2,
        ("gatherer", "a promise"),
        ("producer consumer", "a promise"),
    ],
    "dotnet": [
        *[("inner outer", "a task")] * 3,
        *[("napper", "a delay")] * 2,
        ("gatherer", "Task.WhenAll"),
        ("queuer", "a SemaphoreSlim"),
        ("acceptor", "a socket"),
    ],
    "kotlin": [
        *[("inner outer", "a job")] * 3,
        *[("napper", "a delay")] * 2,
        ("gatherer", "its children"),
        ("consumer", "a channel"),
        ("joiner", "a job"),
        ("queuer", "a Mutex or a Semaphore"),
    ],
    "c++": [("inner outer", "to be resumed")] * 3,
}


def chain_of(process, fiber, source):
    """The program's own functions. Each must be at its marked line."""
    lines, names = marked_lines(source), []
    for frame in frames(process, fiber):
        name = re.split(r"[.:]", frame["function"])[-1]
        if (frame["file"] or "").endswith(source) and name != "invokeSuspend":
            assert frame["line"] in (lines[name], lines.get(f"{name}_start", lines[name])), frame
            names.append(name)
    return " ".join(names)


def certain_chains(process, source):
    fibers = [fiber for fiber in process["fibers"] if fiber["certain"]]
    return [(chain, fiber) for fiber in fibers if (chain := chain_of(process, fiber, source))]


def waits(process, language):
    return Counter(
        (chain, re.sub(r"^waiting (for )?", "", fiber["wait"]["description"]))
        for chain, fiber in certain_chains(process, SOURCES[language])
    )


def at_rest(start, language, variant, **popen):
    target = start(*command(language, variant), **popen)
    wait_asleep(target.pid)
    return target


def settled_report(pid, language):
    """A runtime's own threads may work for a while, and a collection makes all uncertain."""
    reports = []

    def is_settled():
        reports.append(dump(pid))
        process = reports[-1]["processes"][0]
        any_starts = any(fiber["state"] == "runnable" for fiber in process["fibers"])
        return not any_starts and waits(process, language).total() >= len(EXPECTED[language])

    wait_until(is_settled, "all functions to be listed")
    return reports[-1]


@on_all
def test_each_chain_is_listed_once_and_no_other(start, language, variant):
    report = settled_report(at_rest(start, language, variant).pid, language)
    process = report["processes"][0]
    assert waits(process, language) == Counter(EXPECTED[language])
    assert {(f["runtime"], f["state"]) for f in process["fibers"]} == {(language, "parked")}
    assert not report["findings"]
    if language in ("dotnet", "kotlin"):  # The others may show garbage, as uncertain.
        assert all(fiber["certain"] for fiber in process["fibers"])


@pytest.mark.parametrize(
    NAMES, [("node", 24), ("dotnet", 10), ("kotlin", "25 -Xmx32m"), ("c++", "g++")]
)
def test_from_a_core(start, tmp_path, language, variant):
    variant = f"{variant} -XX:CompressedClassSpaceSize=16m" if language == "kotlin" else variant
    target = at_rest(start, language, variant, cwd=tmp_path)
    settled_report(target.pid, language)
    process = read_core(kernel_core(target, tmp_path))["processes"][0]
    assert waits(process, language) == Counter(EXPECTED[language])


@pytest.mark.parametrize(
    ("language", "variant", "waiter", "awaited"),
    [
        ("node", 26, "gatherer", ["napper"] * 2),
        ("dotnet", 10, "gatherer", ["napper"] * 2),
        ("kotlin", 25, "joiner", ["consumer"]),
    ],
)
def test_a_chain_names_those_that_it_waits_for(start, language, variant, waiter, awaited):
    process = settled_report(at_rest(start, language, variant).pid, language)["processes"][0]
    chains = certain_chains(process, SOURCES[language])
    by_id = {fiber["id"]: chain for chain, fiber in chains}
    assert [by_id[holder["fiber"]] for holder in dict(chains)[waiter]["wait"]["holders"]] == awaited


def test_a_blocked_thread_is_linked_to_its_task(start):
    process = settled_report(at_rest(start, "dotnet", 10).pid, "dotnet")["processes"][0]
    (holder,) = thread_named(process, "blocked")["wait"]["holders"]
    assert holder["fiber"] == dict(certain_chains(process, SOURCES["dotnet"]))["queuer"]["id"]


@on_each
def test_nothing_false_is_certain_under_allocation(start, language, variant):
    target = start(*command(language, variant), "churn", 50)
    for _ in range(10):
        process = dump_process(target.pid, status=(0, 1))
        chains = Counter(chain for chain, _ in certain_chains(process, SOURCES[language]))
        assert set(chains) <= {"inner outer", "step churn", "step", "churn"}
        innermost = [functions(process, fiber)[0] for fiber in process["fibers"]]
        listed = sum(name.endswith("inner") for name in innermost)
        assert listed == 50 or "fibers_incomplete" in warning_codes(process)
        assert chains["inner outer"] <= 50
        assert chains["step churn"] + max(chains["step"], chains["churn"]) <= 8
        # Half a chain is true only while a thread runs the other half.
        assert chains["step"] + chains["churn"] <= {"node": 1, "c++": 2}.get(language, 8)


@on_each
def test_the_overview_and_no_fibers(start, language, variant):
    target = at_rest(start, language, variant)
    settled_report(target.pid, language)
    place = rf"\S*inner \({SOURCES[language]}:{marked_lines(SOURCES[language])['inner']}\)"
    assert re.search(rf"  3 (tasks|coroutines) await in {place}", stackdump(target.pid).stdout)
    assert not dump_process(target.pid, "--fibers", "none")["fibers"]


@on_versions([26], [18], [20, 22, 23, 24, 25])
def test_what_keeps_node_alive(start, version):
    target = at_rest(start, "node", version)
    keepers = dump_process(target.pid)["kept_alive_by"]
    assert Counter(k["kind"] for k in keepers) == {"timer": 3, "TCP listener": 1, "pipe": 1}
    (named,) = (keeper for keeper in keepers if "callback" in keeper)
    line = marked_lines(SOURCES["node"])["giveUp"]
    assert (named["callback"]["function"], named["callback"]["line"]) == ("giveUp", line)
    assert 7000_000 < named["due_ms"] <= named["length_ms"] == 7200_000
    assert f"1 timer for giveUp (awaits.js:{line})" in " ".join(
        stackdump(target.pid).stdout.split()
    )
    assert "giveUp" not in stackdump(target.pid, "--redact", "-f", "json").stdout


def test_coroutines_under_zgc_are_reported_missing(start):
    process = dump_process(at_rest(start, "kotlin", "25 -XX:+UseZGC").pid, status=(1,))
    assert warning_codes(process) == ["fibers_incomplete"]


def test_boost_asio(start):
    target = start(build("awaits/asio.cc", "-std=c++20"))
    wait_asleep(target.pid)
    chains = certain_chains(dump_process(target.pid), "asio.cc")
    assert [chain for chain, _ in chains] == ["inner outer"] * 3
