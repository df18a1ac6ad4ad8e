"""aarch64, on Linux 6.1 under qemu. That kernel also has Yama, and lacks PROCMAP_QUERY."""

import re
import shutil

import pytest
from support.aarch64 import Machine, cross_build, cross_build_stackdump
from support.capture_targets import reload_words
from support.paths import ROOT
from support.processes import wait_until
from support.reports import frames, functions, in_order, parse_report, stack_of, thread_named

pytestmark = pytest.mark.own_build

SIGNED = "-mbranch-protection=pac-ret+leaf"
NO_CFI = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
LIBRARY_WAITS = ["in_mutex", "in_condition", "in_semaphore", "in_sleep", "in_poll", "in_stdio"]
PROGRAMS = {
    "waits": ["unwind/library_waits.c", SIGNED],
    "waits_unsigned": ["unwind/library_waits.c"],
    "waits_no_cfi": ["unwind/library_waits.c", SIGNED, *NO_CFI],
    "signals": ["unwind/signals.c", SIGNED],
    "sleepers": ["capture/sleepers.c", SIGNED],
    "transfers": ["capture/transfers.c", SIGNED],
    "reload": ["capture/reload.c"],
    "libalpha.so": ["capture/reload_library.c", "-shared", "-fPIC", "-DWORK=alpha_work"],
    "libomega.so": ["capture/reload_library.c", "-shared", "-fPIC", "-DWORK=omega_work"],
    "locks": ["diagnosis/locks.c"],
    "libc_locks": ["diagnosis/libc_locks.c"],
}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    root = tmp_path_factory.mktemp("aarch64") / "root"
    checkout = root / "checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    for directory in root / "bin", root / "usr/bin", checkout / "build":
        directory.mkdir(parents=True)
    built = cross_build_stackdump()
    shutil.copy(built / "stackdump", root / "bin")
    shutil.copy(built / "hung-server", checkout / "build")
    for name, (source, *flags) in PROGRAMS.items():
        cross_build(source, root / "bin" / name, *flags)

    # The demo finds everything built.
    (checkout / "build/stackdump").symlink_to("../../bin/stackdump")
    (checkout / "build/build.ninja").touch()
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "bin/ninja").write_text("#!/bin/sh\n")
    (root / "bin/ninja").chmod(0o755)
    with Machine(root) as booted:
        assert booted.run("echo 1 > /proc/sys/kernel/yama/ptrace_scope").status == 0
        yield booted


@pytest.fixture
def launch(machine):
    pids = []

    def launch_target(command, **options):
        pids.append(machine.start(command, **options))
        return pids[-1]

    yield launch_target
    for pid in pids:
        machine.run(f"kill -9 {pid}")


def dump(machine, pid, options="", status=(0,)):
    outcome = machine.run(f"stackdump -p {pid} -f json --timeout 100 --max-pause 30 {options}")
    assert outcome.status in status, outcome.output[-2000:]
    assert not machine.states(pid) & set("tT")
    return parse_report(outcome.output)


def dump_process(machine, pid, *options, **expected):
    return dump(machine, pid, *options, **expected)["processes"][0]


def addresses(process, thread):
    return [frame["pc"] for frame in frames(process, thread) if not frame["inlined"]]


@pytest.mark.parametrize("program", ["waits", "waits_no_cfi"])
def test_threads_with_signed_return_addresses(machine, launch, program):
    assert " paca " in machine.run("cat /proc/cpuinfo").output
    process = dump_process(machine, launch(program))
    assert process["arch"] == "aarch64"
    for name in LIBRARY_WAITS:
        thread = thread_named(process, name)
        assert [f for f in functions(process, thread) if f in LIBRARY_WAITS] == [name]
        assert thread["state"] == "sleeping"
    assert thread_named(process, "in_sleep")["wait"]["syscall"] == "clock_nanosleep"
    assert in_order(["main", "_start"], functions(process, process["threads"][0]))


@pytest.mark.parametrize(
    ("program", "options"),
    [("waits", "--stop none"), ("waits_unsigned", "--stop all --unwinder libunwind")],
)
def test_other_ways_give_the_same_stacks(machine, launch, program, options):
    pid = launch(program)
    other = dump_process(machine, pid, options)
    machine.wait_asleep(pid)
    stopped = dump_process(machine, pid, "--stop all")
    for one, two in zip(stopped["threads"], other["threads"], strict=True):
        assert addresses(other, two) == addresses(stopped, one), one["name"]


def test_signal_frames(machine, launch):
    process = dump_process(machine, launch("signals"), "--stop all")
    for name in ("nested", "alternate", "above"):
        thread = thread_named(process, name)
        assert in_order(["sleeping_handler", "raising_handler", name], functions(process, thread))
        assert sum(frame["exact_pc"] for frame in frames(process, thread)) == 3
    names = functions(process, thread_named(process, "null_call"))
    assert in_order(["sleeping_handler", None, "null_call"], names)


def test_a_long_call_is_sampled(machine, launch):
    pid = launch("transfers urandom", settles=False)
    process = dump_process(machine, pid)
    worker = thread_named(process, "worker")
    assert worker["read"] == "sampled" and "keep_transferring" in functions(process, worker)


def test_a_call_that_a_stop_would_disturb_is_never_woken(machine, launch):
    pid = launch("sleepers")

    def counters():
        return dict(
            re.findall(
                r"(\d+)/schedstat:(.*)", machine.run(f"grep . /proc/{pid}/task/*/schedstat").output
            )
        )

    before = counters()
    process = dump_process(machine, pid, status=(1,))
    after = counters()
    whole = 0
    for thread in process["threads"][1:]:
        names = functions(process, thread)
        assert "keep_sleeping" in names
        # The caller of a leaf is lost if it was itself called through a pointer. The stack says so.
        is_whole = f"in_{thread['name']}" in names
        assert stack_of(process, thread)["end"] == ("outermost" if is_whole else "no_registers")
        whole += is_whole
    assert whole >= 12, whole
    untouched = [str(thread["tid"]) for thread in process["threads"] if not thread["ptraced"]]
    assert len(untouched) >= 13
    assert all(before[tid] == after[tid] for tid in untouched)


@pytest.mark.parametrize(
    ("command", "kind", "members"),
    [
        ("locks opposite_order", "deadlock", ["flush", "ingest"]),
        ("locks rwlock_and_join", "deadlock", ["locks", "reader"]),
        ("locks owner_exited", "abandoned_lock", ["waiter"]),
        ("libc_locks stdio", "deadlock", ["libc_locks", "logger"]),
    ],
)
def test_diagnosis(machine, launch, command, kind, members):
    report = dump(machine, launch(command), "--check", status=(3,))
    names = {thread["tid"]: thread["name"] for thread in report["processes"][0]["threads"]}
    (finding,) = report["findings"]
    assert (finding["kind"], finding["certain"]) == (kind, True)
    assert sorted(names[task["tid"]] for task in finding["tasks"]) == members


def test_a_core_gives_what_the_live_process_gave(machine, launch):
    machine.run("ulimit -c unlimited; echo /tmp/core > /proc/sys/kernel/core_pattern")
    pid = launch("locks opposite_order")
    live = dump(machine, pid)
    machine.wait_asleep(pid)
    machine.run(f"kill -XCPU {pid}; ulimit -S -c 0")
    wait_until(lambda: machine.states(pid) <= {"Z"}, "the core is written")
    outcome = machine.run("stackdump --core /tmp/core -f json --timeout 100 --check")
    machine.run("rm /tmp/core")
    assert outcome.status == 3, outcome.output[-2000:]
    saved = parse_report(outcome.output)

    def stacks(report):
        (process,) = report["processes"]
        return {thread["tid"]: addresses(process, thread) for thread in process["threads"]}

    assert stacks(saved) == stacks(live)
    assert saved["findings"][0]["tasks"] == live["findings"][0]["tasks"]


def test_a_reloaded_library_keeps_its_name(machine, launch):
    pid = launch("reload /bin/libalpha.so /bin/libomega.so", settles=False)

    def dump_with_a_stack():
        # Emulated and under load, the thread may load a library between every two looks.
        process = dump_process(machine, pid, status=(0, 1))
        return process["threads"][0]["stack"] is not None and process

    for _ in range(12):
        process = wait_until(dump_with_a_stack, "the thread is read")
        assert len(reload_words(process)) <= 1
        assert "main" in functions(process, process["threads"][0])


def test_yama_refusal_names_the_remedy(machine):
    pid = int(machine.run("sleep 9999 >/dev/null 2>&1 & echo $!", user=True).output)
    outcome = machine.run(f"stackdump -p {pid}", user=True)
    machine.run(f"kill {pid}")
    assert outcome.status == 2
    assert "Yama" in outcome.output and "stackdump run" in outcome.output


def test_run_under_yama(machine):
    """sleep names no tracer, so only its ancestor may read it."""
    outcome = machine.run("stackdump run --hang-after 1s -- sleep 9999", user=True)
    assert outcome.status == 124, outcome.output
    assert "nanosleep" in outcome.output and "#1" in outcome.output


def test_demo_under_yama(machine):
    outcome = machine.run("/checkout/scripts/demo --timeout 100 --max-pause 30", user=True)
    assert outcome.status == 0, outcome.output
    assert "DEADLOCK" in outcome.output
