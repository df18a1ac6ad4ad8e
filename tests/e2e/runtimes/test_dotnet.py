"""Managed frames of .NET, which is started with no settings and asked nothing."""

import ctypes
import os
import re
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.managed import overwrite, wait_for_reader, warning_messages
from support.processes import Target, thread_files, thread_states, wait_asleep, wait_until
from support.programs import build
from support.reports import (
    dump_process,
    frames,
    functions,
    in_order,
    stack_of,
    stackdump,
    thread_named,
    warning_codes,
)
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root

PROGRAM = "Shop.Orders.Program."
READING = ["System.Console.ReadLine", *(PROGRAM + name for name in ("Third", "Second", "First"))]
HOST = "hostfxr_main_startupinfo"  # what the stripped native main calls


def own_names(trace):
    """The methods in an Environment.StackTrace, without type parameters and arguments."""
    methods = [re.match(r"\s*at (.*?)(\[[\w,]+\])?\(", line)[1] for line in trace.split("|")]
    return [method for method in methods if method != "System.Environment.get_StackTrace"]


@contextmanager
def hung_program(*arguments, assembly=None, version=10, **settings):
    """A Target whose `threads` maps each label to a thread's ID and its own idea of its stack."""
    assembly = assembly or build_assembly("managed/Hung.cs", version=version)
    command = [dotnet_root(version) / "dotnet", assembly, *arguments]
    with Target(*command, env=dotnet_environment(**settings)) as target:
        lines = [line.split(" ", 3) for line in target.read_until("ready")[:-1]]
        target.threads = {label: (int(tid), own_names(trace)) for _, label, tid, trace in lines}
        wait_for_reader(target.pid)
        try:
            yield target
        finally:
            for left in ("perf-{}.map", "perfinfo-{}.map", "jit-{}.dump"):
                Path("/tmp", left.format(target.pid)).unlink(missing_ok=True)


@pytest.fixture(scope="module", params=[8, 9, 10])
def hung(request):
    with hung_program(version=request.param) as target:
        wait_asleep(target.pid)
        yield target


@pytest.fixture(scope="module")
def process(hung):
    return dump_process(hung.pid)


def labelled(process, target, label):
    (thread,) = (t for t in process["threads"] if t["tid"] == target.threads[label][0])
    return thread


def test_read_line_three_calls_deep(process, hung):
    thread = labelled(process, hung, "main")
    assert in_order([*READING, PROGRAM + "Main", HOST], functions(process, thread))
    by_name = {frame.get("function"): frame for frame in frames(process, thread)}
    assert by_name["System.Console.ReadLine"]["assembly"] == "System.Console"
    assert by_name[PROGRAM + "Third"]["assembly"] == "Hung"
    assert by_name[PROGRAM + "Third"]["origin"] == "dotnet"
    assert "System.Console.ReadLine" in stackdump(hung.pid).stdout


def test_every_stack_is_complete_and_every_managed_frame_named(process):
    assert {stack["end"] for stack in process["stacks"]} == {"outermost"}
    managed = [f for stack in process["stacks"] for f in stack["frames"] if f.get("origin")]
    assert len(managed) > 30 and all(frame["function"] for frame in managed)
    assert not [code for code in warning_codes(process) if re.match("dotnet|jit|perf", code)]


@pytest.mark.parametrize(
    ("label", "method"),
    [
        ("main", PROGRAM + "Third"),
        ("generic", "Shop.Orders.Shelf`1.Bin.Take"),
        ("async", PROGRAM + "ShipAsync"),
        ("pool", "System.Threading.ThreadPoolWorkQueue.Dispatch"),
        ("catch", PROGRAM + "Recover"),
        ("stackalloc", PROGRAM + "WithBuffer"),
        ("callback", "System.Collections.Generic.List`1.Sort"),
        ("dynamic", PROGRAM + "Emit"),
    ],
)
def test_names_agree_with_the_programs_own_stack_trace(process, hung, label, method):
    own = hung.threads[label][1]
    assert method in own
    assert in_order(own, functions(process, labelled(process, hung, label))), own


def test_a_dynamic_method_has_the_name_it_was_given(process, hung):
    assert "Emitted" in functions(process, labelled(process, hung, "dynamic"))


def test_threads_that_are_read_in_place(hung):
    process = dump_process(hung.pid, "--stop", "none")
    for label in ("main", "generic", "stackalloc"):
        thread = labelled(process, hung, label)
        assert in_order(hung.threads[label][1], functions(process, thread))
        assert stack_of(process, thread)["end"] == "outermost"


def test_a_runtime_that_is_stopped(hung):
    os.kill(hung.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: set(thread_states(hung.pid).values()) == {"T"}, "it has stopped")
        process = dump_process(hung.pid, check_target=False)
        wait_until(lambda: set(thread_states(hung.pid).values()) == {"T"}, "it is still stopped")
    finally:
        os.kill(hung.pid, signal.SIGCONT)
    assert in_order(READING, functions(process, labelled(process, hung, "main")))


@pytest.mark.parametrize("version", [8, 10])
def test_a_managed_loop_is_walked_from_any_instruction(version):
    with hung_program("spin", version=version) as target:
        for _ in range(15):
            process = dump_process(target.pid, "--max-pause", "30s")
            found = functions(process, labelled(process, target, "loop"))
            callers = target.threads["loop"][1]
            inner = [
                name.removeprefix(PROGRAM) for name in found[: found.index(callers[0])] if name
            ]
            assert in_order(callers, found)
            assert "Leaf" not in inner or inner == ["Leaf", "Step"]


def test_a_signal_in_an_epilogue_skips_no_caller():
    library = build("managed/park_in_epilogue.c", "-shared", "-fPIC")

    def stack_in_a_managed_epilogue():
        with hung_program("spin", LD_PRELOAD=str(library)) as target:
            tid, callers = target.threads["loop"]
            ctypes.CDLL(None).tgkill(target.pid, tid, signal.SIGURG)
            wait_until(
                lambda: thread_files(target.pid, "syscall")[tid].startswith("34 "),
                "it has reached an epilogue",
            )
            process = dump_process(target.pid)
            thread = labelled(process, target, "loop")
        found = functions(process, thread)
        interrupted = frames(process, thread)[found.index("park_in_epilogue") + 2]
        return interrupted.get("module") is None and (found, callers)

    # On a loaded machine the thread may still be in the runtime, which compiles its loop.
    found, callers = wait_until(stack_in_a_managed_epilogue, "the epilogue is the program's")
    inner = found[found.index("park_in_epilogue") + 1 : found.index(callers[0])]
    names = [name.removeprefix(PROGRAM) for name in inner if name and PROGRAM in name]
    assert in_order(callers, found) and names in (["Leaf", "Step"], ["Step"])


def test_an_unknown_contract_falls_back_to_the_perf_map():
    with hung_program(DOTNET_PerfMapEnabled="3") as target:
        overwrite(target.pid, "libcoreclr.so", b'"ExecutionManager":2', b'"ExecutionManager":9')
        process = dump_process(target.pid, status=(0, 1))
        thread = labelled(process, target, "main")
        messages = warning_messages(process)
        assert "version 9" in messages["dotnet_unsupported"]
        assert "DOTNET_PerfMapEnabled=1" in messages["jit_names_missing"]
        assert any("Program::Third" in (name or "") for name in functions(process, thread))
        assert stack_of(process, thread)["end"] == "outermost"
        unnamed = [f for f in frames(process, thread) if f.get("module") is None]
        assert {frame["origin"] for frame in unnamed} == {"dotnet"}


def test_the_contracts_of_11_give_frames_and_no_guess_at_locks():
    with hung_program() as target:
        old, new = b'"Exception":1,"ExecutionManager":2', b'"ExecutionManager":"c2"'
        overwrite(target.pid, "libcoreclr.so", old, new.ljust(len(old)))
        overwrite(target.pid, "libcoreclr.so", b'{"version":0', b'{"version":2')
        process = dump_process(target.pid, status=(1,))
        assert in_order(READING, functions(process, labelled(process, target, "main")))
        assert "locks no holders" in warning_messages(process)["dotnet_unsupported"]


def test_corrupt_metadata_costs_a_warning_and_only_those_names(tmp_path):
    shutil.copytree(build_assembly("managed/Hung.cs").parent, tmp_path / "app")
    assembly = tmp_path / "app" / "Hung.dll"
    intact = assembly.read_bytes()
    root, tables = intact.index(b"BSJB"), intact.index(b"#~\0\0") - 8
    row_counts = root + int.from_bytes(intact[tables : tables + 4], "little") + 24
    with hung_program(assembly=assembly) as target, open(assembly, "r+b", buffering=0) as file:
        wait_asleep(target.pid)
        for offset, size in ((root, 4), (tables, 8), (row_counts, 16), (row_counts + 80, 1200)):
            os.pwrite(file.fileno(), b"\xff" * size, offset)
            process = dump_process(target.pid)
            os.pwrite(file.fileno(), intact, 0)
            found = functions(process, labelled(process, target, "main"))
            assert "dotnet_metadata_corrupt" in warning_codes(process)
            assert in_order(["System.Console.ReadLine", HOST], found)
            assert not any(name.startswith(PROGRAM) for name in found if name)


def test_a_hijacked_return_address_ends_the_walk(start):
    assembly = build_assembly("managed/Collecting.cs")
    target = start(dotnet_root() / "dotnet", assembly, env=dotnet_environment())

    def dump_if_hijacked():
        process = dump_process(target.pid, status=(0, 1))
        names = functions(process, thread_named(process, "busy"))
        return names[0] == "Collecting.Inner" and names[1] != "Collecting.Middle" and process

    process = wait_until(dump_if_hijacked, "the thread is caught with its return address swapped")
    stack = stack_of(process, thread_named(process, "busy"))
    _, hijack = stack["frames"]
    assert process["modules"][hijack["module"]]["path"].endswith("/libcoreclr.so")
    assert stack["end"] == "no_rule" and "stack_incomplete" in warning_codes(process)
