"""What a dump holds: every thread, from one instant, with its state and its whole stack."""

import ctypes
import itertools
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.callers import refusing
from support.capture_targets import ask, reload_command, reload_words
from support.guests.host import is_in_guest
from support.paths import IS_ARM
from support.processes import thread_files, thread_states, wait_asleep, wait_until
from support.programs import build, need, need_root
from support.reports import (
    dump,
    dump_process,
    functions,
    in_order,
    parse_report,
    stack_of,
    stackdump,
    thread_named,
    warning_codes,
)


@pytest.fixture
def parked(start):
    target = start(build("capture/parked.c"), 200)

    def workers_sleep():
        return list(thread_states(target.pid).values()).count("S") == 201

    wait_until(workers_sleep, "all but the spinner sleep")
    return target


def start_states(start, mode, threads=2, crowd=0):
    target = start(build("capture/states.c"), mode, crowd)
    wait_asleep(target.pid, threads + crowd)
    return target


def test_every_thread_has_its_state_call_and_stack(parked):
    process = dump_process(parked.pid)
    assert [t["tid"] for t in process["threads"]][0] == parked.pid
    assert {t["tid"] for t in process["threads"]} == set(thread_states(parked.pid))

    workers = [t for t in process["threads"] if t["name"] == "worker"]
    assert len(workers) == 200 and len({t["stack"] for t in workers}) == 1
    assert {(t["state"], t["wait"]["syscall"]) for t in workers} == {("sleeping", "futex")}
    assert all(t["read"] == "in_place" and t["consistent"] and not t["ptraced"] for t in workers)
    assert in_order(["wait_for_work", *["descend"] * 20, "worker"], functions(process, workers[0]))

    spinner = thread_named(process, "spinner")
    assert spinner["state"] == "running" and not spinner.get("wait")
    assert "spin" in functions(process, spinner)


def test_stop_all_stops_every_thread(parked):
    process = dump_process(parked.pid, "--stop", "all")
    assert all(
        t["read"] == "stopped" and t["ptraced"] and t["consistent"] for t in process["threads"]
    )
    assert 0 < process["pause"]["world_us"] <= process["pause"]["longest_hold_us"]


def test_a_thread_id_stands_for_its_process(parked):
    tid = max(set(thread_states(parked.pid)) - {parked.pid})
    report = dump(tid, "-p", parked.pid, check_target=False)
    assert [process["pid"] for process in report["processes"]] == [parked.pid]


@pytest.mark.parametrize("mode", ["safe", "all"])
def test_counters_show_that_a_thread_has_not_moved(start, mode):
    target = start_states(start, "plain")
    first, second = (
        thread_named(dump_process(target.pid, "--stop", mode), "sleeper") for _ in range(2)
    )
    assert (first["after"]["switches"] > first["before"]["switches"]) == (mode == "all")
    assert first["after"] == second["before"]


def test_stop_none_never_attaches(parked):
    before = thread_files(parked.pid, "schedstat")
    process = dump_process(parked.pid, "--stop", "none", status=[1])
    after = thread_files(parked.pid, "schedstat")
    assert not any(thread["ptraced"] for thread in process["threads"])
    assert process["pause"] == {"world_us": 0, "longest_hold_us": 0, "stops": 0, "total_us": 0}
    spinner = thread_named(process, "spinner")
    assert spinner["stack"] is None and spinner["why"] and not spinner["consistent"]
    for thread in process["threads"]:
        if thread is not spinner:
            assert stack_of(process, thread)["end"] == "outermost"
            assert before[thread["tid"]] == after[thread["tid"]]


def test_idle_threads_that_the_pause_has_no_room_for_are_read_in_place(parked):
    process = dump_process(parked.pid, "--stop", "all", "--max-pause", "4ms", status=[0, 1])
    workers = [t for t in process["threads"] if t["name"] == "worker"]
    assert sum(not thread["ptraced"] for thread in workers) >= 150
    assert all("worker" in functions(process, thread) for thread in workers)
    # An emulator may need all of that time for one thread.
    assert process["pause"]["longest_hold_us"] <= 4000 or (IS_ARM and is_in_guest())


def test_deep_stacks_and_both_stacks_of_a_handler_are_copied(start):
    process = dump_process(start_states(start, "stacks", 6).pid, "--fibers", "none")
    for name in "deep", "heap":
        names = functions(process, thread_named(process, name))
        assert names.count("recurse") == 20000 and "go_deep" in names
    for name in "altstack", "altstack-above":
        thread = thread_named(process, name)
        assert in_order(["handler", "interrupted", "take_signal"], functions(process, thread))
        assert stack_of(process, thread)["end"] == "outermost"


def test_zombie_leader(start):
    target = start_states(start, "zombie")
    wait_until(lambda: thread_states(target.pid)[target.pid] == "Z", "the leader has exited")
    process = dump_process(target.pid)
    leader, sleeper = process["threads"]
    assert leader["state"] == "zombie" and leader["stack"] is None and leader["why"]
    assert "sleep_here" in functions(process, sleeper)
    assert process["command"][1] == "zombie"


@pytest.mark.parametrize("crowd", [0, 40])
@pytest.mark.parametrize("mode", ["safe", "all"])
def test_uninterruptible_thread_is_read_in_place_and_wakes(start, mode, crowd):
    target = start_states(start, "vfork", 3, crowd)
    wait_until(lambda: "D" in thread_states(target.pid).values(), "a thread waits for its child")
    process = dump_process(target.pid, "--stop", mode)
    thread = thread_named(process, "vforker")
    assert thread["state"] == "uninterruptible" and not thread["ptraced"]
    assert thread["wait"]["syscall"] == ("clone" if IS_ARM else "vfork")
    assert "wait_for_vfork_child" in functions(process, thread)
    assert "stop_cut_short" not in warning_codes(process)
    if os.geteuid() == 0:
        assert "vfork" in str(thread["kernel_stack"])
    assert ask(target) == ["woke"]


def test_a_stopped_process_stays_stopped(start):
    target = start_states(start, "plain", crowd=40)
    os.kill(target.pid, signal.SIGSTOP)

    def stopped():
        return set(thread_states(target.pid).values()) == {"T"}

    wait_until(stopped, "it has stopped")
    process = dump_process(target.pid, check_target=False)
    assert {thread["state"] for thread in process["threads"]} == {"stopped"}
    assert "sleep_here" in functions(process, thread_named(process, "sleeper"))
    wait_until(stopped, "it is stopped again")
    os.kill(target.pid, signal.SIGCONT)
    wait_asleep(target.pid, 2)


@pytest.mark.parametrize("tool", ["strace", "gdb"])
def test_a_traced_process_is_read_in_place_and_its_tracer_named(start, tool):
    target = start_states(start, "plain")
    options = {"strace": ["-f", "-o", "/dev/null"], "gdb": ["-nx", "-q", "--readnever"]}[tool]
    tracer = start(need(tool), *options, "-p", target.pid, ready=None, stderr=subprocess.DEVNULL)

    def attached():
        statuses = thread_files(target.pid, "status").values()
        states = set(thread_states(target.pid).values())
        traced = all(f"TracerPid:\t{tracer.pid}\n" in status for status in statuses)
        at_rest = set(thread_states(tracer.pid).values()) == {"S"}
        return traced and at_rest and states == {"t" if tool == "gdb" else "S"}

    wait_until(attached, f"{tool} has attached")
    process = dump_process(target.pid, check_target=False)
    assert not any(thread["ptraced"] for thread in process["threads"])
    assert "sleep_here" in functions(process, thread_named(process, "sleeper"))
    assert process["tracer"] == {"pid": tracer.pid, "name": tool}
    assert tool in stackdump("-p", target.pid).stdout
    wait_until(attached, f"{tool} still has it")


def test_several_stackdumps_at_once_each_get_every_thread(parked):
    with ThreadPoolExecutor(3) as pool:
        processes = list(pool.map(lambda _: dump_process(parked.pid, check_target=False), range(6)))
    for process in processes:
        assert len(process["threads"]) == 202
        assert {thread["state"] for thread in process["threads"]} == {"sleeping", "running"}
    dump(parked.pid)


@pytest.mark.parametrize(
    "mode", ["threads", "relay", "fork", pytest.param("exec", marks=pytest.mark.needs_speed)]
)
def test_a_process_that_never_holds_still(start, mode):
    target = start(build("capture/churn.c"), mode)
    reports = 0
    while reports < 15:
        result = stackdump("-p", target.pid, "-f", "json")
        if result.returncode == 2 and mode == "exec":
            assert "started another program" in result.stderr
            continue
        process = parse_report(result.stdout)["processes"][0]
        assert result.returncode == 0, (process["warnings"], process["stacks"])
        assert "stop_cut_short" not in warning_codes(process)
        assert any(thread["stack"] is not None for thread in process["threads"])
        reports += 1
    assert target.process.poll() is None
    assert "t" not in thread_states(target.pid).values()


@pytest.mark.parametrize("kernel", ["this", "without PROCMAP_QUERY"])
@pytest.mark.parametrize("stop", ["safe", "all"])
def test_a_frame_never_has_the_name_of_the_library_that_came_before_or_after(start, kernel, stop):
    target = start(*reload_command())
    options = {} if kernel == "this" else refusing("maps_query")
    # A guest's files are the host's, so it sleeps in open, too briefly to give its link register.
    options["status"] = (0, 1) if IS_ARM and is_in_guest() else (0,)
    seen, dumps = set(), itertools.count()

    def has_seen_it_all():
        process = dump_process(target.pid, "--stop", stop, **options)
        names = functions(process, process["threads"][0])
        assert len(reload_words(process)) <= 1 and "main" in names
        seen.update(names)
        return next(dumps) >= 40 and {"alpha_work", "omega_work", "construct", "entry"} <= seen

    wait_until(has_seen_it_all, "both libraries have been caught, also in a constructor")


def test_children_and_several_processes(start):
    program = build("capture/states.c")
    shell = start("sh", "-c", f"sh -c '{program} plain; :'; :")
    other = start_states(start, "plain")
    processes = dump(shell.pid, "-p", other.pid, "--children")["processes"]
    assert [p["name"] for p in processes] == ["sh", "states", "sh", "states"]
    assert [p["pid"] for p in processes[:2]] == [shell.pid, other.pid]
    assert [p["ppid"] for p in processes[2:]] == [shell.pid, processes[2]["pid"]]


def test_one_unreadable_process_among_several(start):
    target = start_states(start, "plain")
    report = dump(target.pid, "-p", 4194304, status=[1])
    assert [process["pid"] for process in report["processes"]] == [target.pid]
    assert "no such process: 4194304" in report["warnings"][0]["message"]


def only_child(pid):
    return int(wait_until(lambda: thread_files(pid, "children")[pid], "there is a child"))


@pytest.mark.parametrize("kind", ["container", "chroot"])
@pytest.mark.parametrize("caller", ["root", "without map_files"])
def test_files_are_the_targets_own(start, tmp_path, kind, caller):
    """The same path leads to another program in our root."""
    need_root()
    (tmp_path / "bin").mkdir()
    (tmp_path / "old").mkdir()
    (tmp_path / "bin/sleep").write_bytes((program := build("capture/states.c")).read_bytes())
    (tmp_path / "bin/sleep").chmod(0o755)
    for word in subprocess.check_output(["ldd", program], text=True).split():
        if word.startswith("/"):
            subprocess.run(["cp", "--parents", "-L", word, tmp_path], check=True)

    if kind == "chroot":
        pid = start(need("chroot"), tmp_path, "/bin/sleep", "plain").pid
    else:
        enter = f'mount --bind "$0" "$0" && cd "$0" && {need("pivot_root")} . old'
        command = ["sh", "-c", f"{enter} && exec /bin/sleep plain", tmp_path]
        pid = only_child(start("unshare", "--mount", "--pid", "--fork", *command).pid)
    wait_asleep(pid, 2)

    def drop_capabilities():
        for capability in 21, 40:  # CAP_SYS_ADMIN and CAP_CHECKPOINT_RESTORE
            ctypes.CDLL(None).prctl(24, capability)  # PR_CAPBSET_DROP

    process = dump_process(pid, preexec_fn=None if caller == "root" else drop_capabilities)
    _, sleeper = process["threads"]
    assert in_order(["sleep_here", "start_thread"], functions(process, sleeper))
    inner = (process.get("inner_pid"), sleeper.get("inner_tid"))
    status = thread_files(pid, "status")[sleeper["tid"]]
    inner_tid = int(status.partition("NSpid:")[2].split("\n")[0].split()[-1])
    assert inner == ((1, inner_tid) if kind == "container" else (None, None))
