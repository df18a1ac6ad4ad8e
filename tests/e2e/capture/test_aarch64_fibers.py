"""ucontext, Boost.Context, the registry and Python on aarch64, under qemu."""

import shutil
from collections import Counter

import pytest
from support.aarch64 import Machine, cross_build, cross_build_stackdump, sysroot
from support.reports import by_name, functions, parse_report, stack_of, thread_named
from support.runtimes.python import SOURCES, line_of, places

pytestmark = pytest.mark.own_build


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    root = tmp_path_factory.mktemp("aarch64") / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(cross_build_stackdump() / "stackdump", root / "bin")
    cross_build("fibers/ucontext.c", root / "bin/ucontext")
    cross_build("fibers/boost_context.cc", root / "bin/boost_context", "-lboost_context")
    cross_build("../../examples/registry.c", root / "bin/registry", "-O0")
    shutil.copy(sysroot() / "usr/bin/python3.11", root / "bin")
    unused = shutil.ignore_patterns("test", "config-*", "*.so")
    library = "usr/lib/python3.11"
    shutil.copytree(sysroot() / library, root / library, symlinks=True, ignore=unused)
    shutil.copytree(SOURCES, root / "python")
    with Machine(root) as booted:
        yield booted


def dump_of(machine, command):
    pid = machine.start(command)
    patient = "--timeout 100s --max-pause 30s"
    # The console is a terminal, so a long search would show its progress there.
    outcome = machine.run(f"stackdump -p {pid} -f json {patient} 2>/tmp/errors")
    assert outcome.status == 0, (outcome.output[-1500:], machine.run("cat /tmp/errors"))
    assert machine.states(pid).isdisjoint("tT")
    machine.run(f"kill {pid}")
    return parse_report(outcome.output)["processes"][0]


def test_ucontext(machine):
    process = dump_of(machine, "ucontext")
    alive = [line.split() for line in machine.run("cat /tmp/said").output.splitlines()[1:-1]]
    found, returned = Counter(), []
    for fiber in process["fibers"]:
        sp = int(fiber["sp"], 16)  # the very top of its stack, if it is new
        lows = [low for _, low, high in alive if int(low, 16) < sp <= int(high, 16)]
        if lows:
            found[fiber["state"], lows[0]] += 1
        else:
            returned.append(fiber)
    assert found == Counter((state, low) for state, low, _ in alive)
    # Returning leaves no mark here. But such a fiber is never certain, and none that was freed is.
    assert not any(f["certain"] or "wait_for_good" in functions(process, f) for f in returned)
    thread = thread_named(process, "scheduler")
    assert functions(process, thread)[-1] == "block_thread"
    assert "run_scheduler" in functions(process, thread, "own_stack")
    assert stack_of(process, thread, "own_stack")["end"] == "outermost"


def test_boost_context(machine):
    process = dump_of(machine, "boost_context 100")
    assert len(process["fibers"]) == 100
    for fiber in process["fibers"]:
        assert (fiber["runtime"], fiber["state"], fiber["certain"]) == ("boost", "parked", True)
        assert "wait_for_good" in functions(process, fiber)


def test_registry(machine):
    process = dump_of(machine, "registry")
    fibers = {fiber["name"]: fiber for fiber in process["fibers"]}
    assert set(fibers) == {"save", "spend", "console"}
    expected = ["suspend", "lock", "transfer", "save", "fiber_main"]
    assert functions(process, fibers["save"]) == expected
    assert functions(process, process["threads"][0], "own_stack")[:2] == ["run_round", "main"]


def test_python(machine):
    process = dump_of(machine, "python3.11 -BS /python/locks.py recursive")
    threads = by_name(process["threads"])
    expected = ["cross", "/python/locks.py", line_of("locks.py", "cross")]
    assert places(process, threads["audit"])[0] == expected
    assert threads["audit"]["wait"]["holders"][0]["tid"] == threads["transfer"]["tid"]
