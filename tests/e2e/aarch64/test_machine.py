"""What only aarch64 has: signed return addresses, and leaves that keep theirs in a register."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.callers import Caller, refusing
from support.commands import NOBODY
from support.paths import ROOT, STACKDUMP
from support.processes import thread_files, wait_asleep
from support.programs import build
from support.reports import (
    dump_process,
    frames,
    functions,
    in_order,
    stack_of,
    stackdump,
    thread_named,
)

pytestmark = pytest.mark.aarch64_only

SIGNED = "-mbranch-protection=pac-ret+leaf"
NO_CFI = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
LIBRARY_WAITS = ["in_mutex", "in_condition", "in_semaphore", "in_sleep", "in_poll", "in_stdio"]


@pytest.fixture
def asleep(start):
    def start_asleep(source, *flags):
        pid = start(build(source, *flags)).pid
        wait_asleep(pid)
        return pid

    return start_asleep


def addresses(process, thread):
    return [frame["pc"] for frame in frames(process, thread) if not frame["inlined"]]


@pytest.mark.parametrize("flags", [[], NO_CFI], ids=["with CFI", "without"])
def test_threads_with_signed_return_addresses(asleep, flags):
    assert " paca " in Path("/proc/cpuinfo").read_text()
    process = dump_process(asleep("unwind/library_waits.c", SIGNED, *flags))
    assert process["arch"] == "aarch64"
    for name in LIBRARY_WAITS:
        thread = thread_named(process, name)
        assert [f for f in functions(process, thread) if f in LIBRARY_WAITS] == [name]
        assert thread["state"] == "sleeping"
    assert thread_named(process, "in_sleep")["wait"]["syscall"] == "clock_nanosleep"
    assert in_order(["main", "_start"], functions(process, process["threads"][0]))


@pytest.mark.parametrize(
    ("flags", "options"), [([SIGNED], "--stop none"), ([], "--stop all --unwinder libunwind")]
)
def test_other_ways_give_the_same_stacks(asleep, flags, options):
    pid = asleep("unwind/library_waits.c", *flags)
    other = dump_process(pid, *options.split())
    wait_asleep(pid)
    stopped = dump_process(pid, "--stop", "all")
    for one, two in zip(stopped["threads"], other["threads"], strict=True):
        assert addresses(other, two) == addresses(stopped, one), one["name"]


def test_signal_frames(asleep):
    process = dump_process(asleep("unwind/signals.c", SIGNED), "--stop", "all")
    for name in ("nested", "alternate", "above"):
        thread = thread_named(process, name)
        assert in_order(["sleeping_handler", "raising_handler", name], functions(process, thread))
        assert sum(frame["exact_pc"] for frame in frames(process, thread)) == 3
    names = functions(process, thread_named(process, "null_call"))
    assert in_order(["sleeping_handler", None, "null_call"], names)


def test_a_sleeping_leaf_has_its_caller_without_the_link_register(asleep):
    pid = asleep("capture/sleepers.c", SIGNED)
    before = thread_files(pid, "schedstat")
    process = dump_process(pid, status=(0, 1), **refusing("bpf"))
    after = thread_files(pid, "schedstat")
    whole = 0
    for thread in process["threads"][1:]:
        names = functions(process, thread)
        assert "keep_sleeping" in names
        # The caller of a leaf is lost if it was itself called through a pointer. The stack says so.
        is_whole = f"in_{thread['name']}" in names
        assert stack_of(process, thread)["end"] == ("outermost" if is_whole else "no_registers")
        whole += is_whole
    assert whole >= 12, whole
    untouched = [thread["tid"] for thread in process["threads"] if not thread["ptraced"]]
    assert len(untouched) >= 13
    assert all(before[tid] == after[tid] for tid in untouched)


@pytest.mark.parametrize("switch", [(), ("-DSWITCH_IN_RECORD",), ("-DSWITCH_UCONTEXT",)], ids=str)
def test_fibers_with_signed_return_addresses(start, switch):
    pid = start(build("fibers/scheduler.c", SIGNED, *switch), 20, 1, "park").pid
    wait_asleep(pid)
    process = dump_process(pid)
    stacks = [functions(process, fiber) for fiber in process["fibers"]]
    assert stacks == [["yield", *["descend"] * 3, "fiber_main"]] * 20


@pytest.fixture
def under_yama(public_dir):
    """Options that run stackdump as a user whom Yama admits only to its descendants."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    before = scope.read_text()
    scope.write_text("1")
    yield Caller("own user", public_dir).options
    scope.write_text(before)


@pytest.mark.guest_only
def test_yama_refusal_names_the_remedy(start, under_yama):
    pid = start("sleep", "9999", ready=None, user=NOBODY, group=NOBODY).pid
    wait_asleep(pid)
    result = stackdump(pid, **under_yama)
    assert result.returncode == 2
    assert "Yama" in result.stderr and "stackdump run" in result.stderr


@pytest.mark.guest_only
def test_run_under_yama(under_yama):
    """sleep names no tracer, so only its ancestor may read it."""
    result = stackdump("run", "--hang-after", "1s", "--", "sleep", "9999", **under_yama)
    said = result.stdout + result.stderr
    assert result.returncode == 124 and "nanosleep" in said and "#1" in said, said


@pytest.mark.guest_only
def test_demo_under_yama(public_dir, under_yama):
    # It finds everything built.
    for name in "scripts", "examples":
        shutil.copytree(ROOT / name, public_dir / name)
    built = public_dir / "build"
    built.mkdir()
    shutil.copy(STACKDUMP, built)
    (built / "build.ninja").touch()
    (built / "ninja").symlink_to(shutil.which("true"))
    command = [public_dir / "scripts/demo", "--timeout", "100", "--max-pause", "30"]
    options = {"env": {"PATH": f"{built}:/usr/bin:/bin"}, "user": NOBODY, "group": NOBODY}
    assert "DEADLOCK" in subprocess.check_output(command, text=True, **options)
