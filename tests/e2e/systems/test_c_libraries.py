"""The locks and fibers of other C libraries than this machine's, and of 32-bit programs."""

import subprocess
from collections import Counter
from functools import partial

import pytest
from support.cores import gcore, kernel_core, read_core
from support.hangs import verdicts, wait_quiet
from support.processes import wait_asleep
from support.programs import I386, build, conda_runtime, need
from support.reports import (
    dump,
    dump_process,
    frames,
    functions,
    stack_of,
    stackdump,
    thread_named,
)

GLIBCS = ["2.17", "2.28", "2.39"]
CYCLE = ("deadlock", True, ["flush", "ingest"], ["query"])


def build_for(system, source, *flags):
    if system == "i386":
        return build(source, *I386, "-D_FILE_OFFSET_BITS=64", *flags)
    prefix = conda_runtime(f"glibc-{system}", f"sysroot_linux-64={system}")
    root = prefix / "x86_64-conda-linux-gnu/sysroot"
    search = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64"]
    loader = f"--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"
    link = f"-Wl,{loader},--disable-new-dtags,-rpath,{root}/lib64"
    lacking = ["-Dpthread_setattr_default_np(x)=0"] if system == "2.17" else []
    lacking += ["-Dgettid()=syscall(186)"] if system != "2.39" else []
    return build(source, *search, link, "-ldl", *lacking, *flags)


@pytest.fixture(params=[*GLIBCS, "i386"])
def system(request):
    return request.param


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        *((["opposite_order", kind], CYCLE) for kind in ("plain", "recursive", "robust", "shared")),
        (["opposite_order", "inheriting"], ("deadlock", True, ["flush", "ingest"], [])),
        (["rwlock_and_join"], ("deadlock", True, ["locks", "reader"], ["writer"])),
        (["signalled_under_lock"], ("deadlock", True, ["locks", "worker"], [])),
        (["signalled_under_lock", "broadcast"], ("deadlock", True, ["locks", "worker"], ["other"])),
        (["owner_exited"], ("abandoned_lock", True, ["waiter"], ["locks"])),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_cycles(hang, system, scene, expected):
    assert verdicts(dump(hang(build_for(system, "diagnosis/locks.c"), *scene))) == [expected]


def test_waits_without_a_holder(hang, system):
    program = build_for(system, "diagnosis/locks.c")
    process = dump_process(hang(program, "events"))
    kinds = [thread_named(process, name)["wait"]["kind"] for name in ("condition", "semaphore")]
    assert kinds == ["condition_variable", "semaphore"]
    report = dump(hang(program, "read_held"))
    waits = [thread["wait"] for thread in report["processes"][0]["threads"]]
    assert [wait.get("holders", []) for wait in waits if wait["kind"] == "rwlock"] == [[]]


def test_the_locks_inside_libc(hang, system):
    program = build_for(system, "diagnosis/libc_locks.c")
    expected = [("deadlock", True, ["libc_locks", "logger"], [])]
    assert verdicts(dump(hang(program, "stdio"))) == expected
    plugin = build_for(system, "diagnosis/plugin.c", "-shared", "-fPIC")
    process = dump_process(hang(program, "constructor", plugin))
    assert thread_named(process, "finder")["wait"]["object"] == "_dl_load_lock"


def test_a_priority_inheriting_cycle_with_musl(hang):
    program = build("diagnosis/locks.c", compiler="musl-gcc")
    report = dump(hang(program, "opposite_order", "inheriting"))
    assert verdicts(report) == [("deadlock", True, ["flush", "ingest"], [])]


@pytest.mark.parametrize("glibc", GLIBCS)
def test_live_fibers_are_listed_and_freed_ones_are_not(start, glibc):
    target = start(build_for(glibc, "fibers/ucontext.c"))
    wait_asleep(target.pid)
    states = Counter(fiber["state"] for fiber in dump_process(target.pid)["fibers"])
    assert states == Counter(line.split()[0] for line in target.greeting[1:-1])


@pytest.mark.parametrize("make_core", [None, gcore, kernel_core])
def test_a_32_bit_program_and_its_core(start, tmp_path, make_core):
    target = start(build_for("i386", "hung_server.c"), cwd=tmp_path)
    wait_quiet(target.pid)
    report = read_core(make_core(target, tmp_path)) if make_core else dump(target.pid)
    (process,) = report["processes"]
    assert (process["arch"], len(process["threads"])) == ("i386", 11)
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock"]
    (frame,) = (f for f in frames(process, process["threads"][1]) if f["function"] == "add_row")
    assert frame["line"] == 20


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_a_32_bit_thread_that_runs(start, stop):
    process = dump_process(start(build_for("i386", "systems/dying.c"), "spin").pid, "--stop", stop)
    assert "spin" in functions(process, thread_named(process, "spin"))


def test_a_32_bit_thread_on_a_signal_stack(hang):
    process = dump_process(hang(build_for("i386", "systems/dying.c"), "outer_guard"))
    assert {"park", "recurse", "overflow"} <= set(functions(process, process["threads"][1]))


def test_a_32_bit_program_has_the_addresses_of_eu_stack(hang):
    pid = hang(build_for("i386", "hung_server.c"))
    theirs = subprocess.run([need("eu-stack"), "-p", str(pid)], capture_output=True, text=True)

    def addresses(text):
        # eu-stack loses its way in main, which aligns its stack.
        threads = "".join(text.split("TID")[2:])
        return sorted(line.split()[1] for line in threads.splitlines() if line.startswith("#"))

    assert addresses(stackdump(pid, "-f", "eu-stack").stdout) == addresses(theirs.stdout) != []


@pytest.mark.parametrize("system", ["own", *GLIBCS, "i386"])
def test_a_constructor_that_hangs_before_the_entry(start, system):
    builder = build if system == "own" else partial(build_for, system)
    library = builder("unwind/stuck_constructor.c", "-shared", "-fPIC")
    pid = start(builder("diagnosis/locks.c"), env={"LD_PRELOAD": str(library)}).pid
    wait_asleep(pid)
    process = dump_process(pid)
    (thread,) = process["threads"]
    assert "construct" in functions(process, thread)
    assert stack_of(process, thread)["end"] == "outermost"
