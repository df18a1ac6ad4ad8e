"""Old kernels and sandboxes, which are imitated, and what new ones and FUSE bring."""

import os
import signal

import pytest
from support.hangs import family, verdicts
from support.paths import STACKDUMP
from support.processes import thread_files, thread_states, wait_asleep, wait_until
from support.programs import build, missing, need_root
from support.reports import dump, dump_process, functions, stackdump, thread_named, warning_codes

pytestmark = pytest.mark.unsanitized

# The second part is what a seccomp filter refuses.
SYSTEMS = {
    "Linux 3.10": (
        "narrow_waitid no_thread_self vcpu_flag old_pagemap no_nspid",
        "pidfd_open pidfd_getfd close_range openat2 bpf",
    ),
    "no process_vm_readv": ("", "process_vm_readv"),
}


def imitating(traits, refused):
    preload = build("systems/older.c", "-shared", "-fPIC")
    environment = {"TRAITS": traits, "LD_PRELOAD": preload, "REFUSE": refused, "PROGRAM": STACKDUMP}
    return {"program": build("capture/refusing.c"), "env": {**os.environ, **environment}}


@pytest.fixture(params=SYSTEMS)
def system(request):
    return imitating(*SYSTEMS[request.param])


def test_under_gvisor_sleepers_are_stopped_only_on_request(hang):
    gvisor = imitating("no_syscall_file", "perf_event_open bpf")
    pid = hang(build("diagnosis/locks.c"), "opposite_order")
    before = thread_files(pid, "schedstat")
    (process,) = dump(pid, "--check", status=[1], **gvisor)["processes"]
    assert thread_files(pid, "schedstat") == before, "a sleeper was woken"
    assert {thread["state"] for thread in process["threads"]} == {"sleeping"}
    assert any("--stop all" in warning["message"] for warning in process["warnings"])
    report = dump(pid, "--check", "--stop", "all", status=[3], **gvisor)
    assert verdicts(report) == [("deadlock", True, ["flush", "ingest"], ["query"])]
    assert report["processes"][0]["warnings"] == []

    target = hang(build("fibers/ucontext.c"))
    expected = len(dump_process(target)["fibers"])
    assert len(dump_process(target, "--stop", "all", **gvisor)["fibers"]) == expected > 0


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_a_deadlock(hang, system, stop):
    pid = hang(build("diagnosis/locks.c"), "opposite_order")
    report = dump(pid, "--check", "--stop", stop, status=[3], **system)
    assert verdicts(report) == [("deadlock", True, ["flush", "ingest"], ["query"])]
    assert report["processes"][0]["warnings"] == []


@pytest.mark.parametrize("has_own_proc", [True, False])
def test_a_container_before_linux_4_1(hang, has_own_proc):
    container = ["unshare", "--pid", "--fork", *["--mount-proc"] * has_own_proc]
    pid = family(hang(*container, build("diagnosis/locks.c"), "opposite_order"))[1]
    report = dump(pid, **imitating("no_nspid", ""))
    (process,) = report["processes"]
    if has_own_proc:
        assert verdicts(report) == [("deadlock", True, ["flush", "ingest"], ["query"])]
        assert process["inner_pid"] == 1
    else:
        assert report["findings"] == [] and warning_codes(process) == ["inner_ids_unknown"]


def test_a_running_thread(start, system):
    process = dump_process(start(build("systems/dying.c"), "spin").pid, "--stop", "all", **system)
    spinner = thread_named(process, "spin")
    assert (spinner["read"], functions(process, spinner)[0]) == ("stopped", "spin")


def test_a_sleeper_beside_a_running_thread(start, system):
    pid = start(build("systems/dying.c"), "spin").pid
    # Without perf events, a thread that gets little CPU is left alone.
    wait_until(lambda: stackdump(pid, **system).returncode == 0, "both threads have stacks")


def test_fibers(start, system):
    target = start(build("fibers/ucontext.c"))
    wait_asleep(target.pid)
    assert len(dump_process(target.pid, **system)["fibers"]) == len(target.greeting) - 2


def test_a_stack_that_overflowed_into_a_guard_inside_its_mapping(start):
    stacks = []
    for scene in "inner_guard", "outer_guard":
        target = start(build("systems/dying.c"), scene)
        if "unsupported" in target.greeting:
            missing("this kernel has no guard regions")
        wait_asleep(target.pid, 2)
        process = dump_process(target.pid)
        stacks.append(functions(process, process["threads"][1]))
    assert stacks[0] == stacks[1] and stacks[0].count("recurse") > 100


@pytest.mark.parametrize("user", [0, 65534])
def test_a_program_on_a_fuse_mount(hang, user):
    need_root()
    pid = hang(build("systems/from_fuse.c", "-lfuse3"), user, build("hung_server.c"))
    process = dump_process(pid)
    assert "add_row" in functions(process, process["threads"][1])

    server = family(pid)[1]
    os.kill(server, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(server).values()) == {"T"}, "the server stops")
    report = dump(pid, status=(0, 1))
    (process,) = report["processes"]
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock"]
    assert any("does not answer" in warning["message"] for warning in process["warnings"])
