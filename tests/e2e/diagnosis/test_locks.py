"""Who holds the locks inside one process, and the findings that follow."""

import os
import signal

import pytest
from support.commands import tid_named
from support.hangs import family, holder_ids, verdicts, wait_quiet
from support.paths import ROOT, TARGETS
from support.processes import CALLS, thread_files, thread_states, wait_until
from support.programs import build, need, need_root
from support.reports import dump, parse_report, stackdump, thread_named

CYCLE = ("deadlock", True, ["flush", "ingest"], ["query"])


def locks(*flags, **options):
    return build("diagnosis/locks.c", *flags, **options)


def libc_locks():
    return build("diagnosis/libc_locks.c")


def thread(report, name):
    return thread_named(report["processes"][0], name)


@pytest.mark.parametrize("kind", ["plain", "recursive", "checked", "robust", "shared"])
def test_two_mutexes_in_opposite_order(hang, libc_options, kind):
    report = dump(hang(locks(), "opposite_order", kind), *libc_options)
    assert verdicts(report) == [CYCLE]
    ingest, flush = thread(report, "ingest"), thread(report, "flush")
    assert (ingest["wait"]["kind"], ingest["wait"]["object"]) == ("mutex", "index_lock")
    assert ingest["wait"]["certain"]
    assert (holder_ids(ingest), holder_ids(flush)) == ([flush["tid"]], [ingest["tid"]])


def test_priority_inheriting_mutexes_of_which_the_kernel_refuses_one(hang, libc_options):
    report = dump(hang(locks(), "opposite_order", "inheriting"), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["flush", "ingest"], [])]
    assert thread(report, "ingest")["wait"]["object"] == "index_lock"
    assert thread(report, "flush")["wait"]["object"] == "table_lock"


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("relock", ("deadlock", False, ["twice"], [])),
        ("owner_exited", ("abandoned_lock", True, ["waiter"], ["locks"])),
    ],
)
def test_other_refusals_of_a_priority_inheriting_mutex(hang, scene, expected):
    assert verdicts(dump(hang(locks(), scene, "inheriting"))) == [expected]


def test_the_text_report_starts_with_the_cause(hang):
    pid = hang(locks(), "opposite_order")
    tids = {name: tid_named(pid, name) for name in ("ingest", "flush", "query")}
    source = (TARGETS / "diagnosis/locks.c").read_text().splitlines()
    (line,) = (n for n, text in enumerate(source, 1) if "add_row blocks" in text)
    result = stackdump("-p", pid, "--check")
    assert result.returncode == 3
    finding = result.stdout.split("\n\n")[1].splitlines()
    assert finding[:3] == [
        "DEADLOCK between 2 threads",
        f'  {tids["ingest"]} "ingest" is waiting for mutex index_lock, held by {tids["flush"]}',
        f"      in add_row (locks.c:{line})",
    ]
    assert finding[-1] == f"  1 task queues behind it: {tids['query']}"
    assert "index_lock" in stackdump("-p", pid, "--tid", tids["query"]).stdout


def test_a_relocked_mutex_that_another_thread_could_unlock(hang):
    caveat = "  unless another thread unlocks it, which POSIX does not allow"
    pid = hang(locks(), "relock")
    result = stackdump("-p", pid, "--check")
    finding = result.stdout.split("\n\n")[1].splitlines()
    assert result.returncode == 0
    assert (finding[0], finding[-1]) == ("POSSIBLE DEADLOCK of a thread with itself", caveat)
    assert stackdump("-p", pid, "--check", "--stuck-for", "100ms").returncode == 3


def test_findings_are_limited_to_a_thousand(hang):
    report = dump(hang(locks(), "many_cycles"))
    assert len(report["findings"]) == 1000
    (note,) = report["warnings"]
    assert note["code"] == "more_findings" and note["message"].startswith("10 more findings")


@pytest.mark.parametrize("mode", ["all", "none"])
def test_every_stop_mode_finds_it(hang, mode):
    assert verdicts(dump(hang(locks(), "opposite_order"), "--stop", mode)) == [CYCLE]


def test_a_stopped_process_still_shows_its_deadlock(hang):
    pid = hang(locks(), "opposite_order")
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(pid).values()) == {"T"}, "it stops")
    assert verdicts(dump(pid, check_target=False)) == [CYCLE]


def test_a_timeout_makes_a_cycle_uncertain_in_every_dump(hang):
    pid = hang(locks(), "opposite_order", "timed")
    for _ in range(2):
        report = dump(pid, "--check")
        assert verdicts(report) == [("deadlock", False, ["flush", "ingest"], ["query"])]
        wait_quiet(pid)


@pytest.mark.parametrize(
    ("flags", "compiler", "variant", "certain"),
    [
        (["-static"], "gcc", "plain", True),
        (["-static", "-s"], "gcc", "plain", False),
        (["-s"], "gcc", "plain", True),
        ([], "musl-gcc", "checked", True),
    ],
)
def test_other_builds(hang, flags, compiler, variant, certain):
    report = dump(hang(locks(*flags, compiler=compiler), "opposite_order", variant))
    assert verdicts(report) == [("deadlock", certain, ["flush", "ingest"], ["query"])]


def test_musl_default_mutex_has_no_owner(hang):
    report = dump(hang(locks(compiler="musl-gcc"), "opposite_order"))
    assert thread(report, "ingest")["wait"]["object"] == "index_lock"
    assert (holder_ids(thread(report, "ingest")), report["findings"]) == ([], [])


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("ring", [("deadlock", True, ["ring"] * 5, [])]),
        ("relock", [("deadlock", False, ["twice"], [])]),
        ("two_cycles", [CYCLE, ("deadlock", False, ["twice"], [])]),
        ("rwlock_and_join", [("deadlock", True, ["locks", "reader"], ["writer"])]),
        ("signalled_under_lock", [("deadlock", True, ["locks", "worker"], [])]),
        ("owner_exited", [("abandoned_lock", True, ["waiter"], ["locks"])]),
        ("main_exited", [("abandoned_lock", True, ["waiter"], [])]),
        ("held", []),
        ("lookalike", []),
    ],
)
def test_scenes(hang, libc_options, scene, expected):
    assert verdicts(dump(hang(locks(), scene), *libc_options)) == expected


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("opposite_order", [CYCLE]),
        ("rwlock_and_join", [("deadlock", True, ["locks", "reader"], ["writer"])]),
        ("owner_exited", [("abandoned_lock", True, ["waiter"], ["locks"])]),
        ("across_processes", [("deadlock", True, ["locks", "locks"], [])]),
    ],
)
def test_in_a_pid_namespace(hang, libc_options, scene, expected):
    need_root()
    outer = hang(need("unshare"), "--pid", "--mount-proc", "--fork", locks(), scene)
    assert verdicts(dump(family(outer)[1], "--children", *libc_options)) == expected


def test_events_are_named_and_have_no_holder(hang, libc_options):
    report = dump(hang(locks(), "events"), *libc_options)
    for name, kind, symbol in [
        ("condition", "condition_variable", "work_ready"),
        ("semaphore", "semaphore", "free_slots"),
        ("barrier", "barrier", "all_hold"),
    ]:
        wait = thread(report, name)["wait"]
        assert (wait["kind"], wait["object"], wait.get("holders", [])) == (kind, symbol, [])


def test_an_rwlock_that_readers_hold_has_no_holder(hang, libc_options):
    report = dump(hang(locks(), "read_held"), *libc_options)
    wait = thread(report, "writer")["wait"]
    assert wait["description"] == "waiting for rwlock config_lock, held for reading"
    assert (wait.get("holders", []), report["findings"]) == ([], [])


def test_a_lock_inherited_through_fork(hang):
    child = family(hang(locks(), "forked"))[1]
    assert verdicts(dump(child)) == [("abandoned_lock", True, ["locks"], [])]
    child = family(hang(locks(), "forked", "own"))[1]
    assert verdicts(dump(child)) == []


@pytest.mark.parametrize("variant", ["plain", "robust"])
def test_mutexes_in_shared_memory(hang, variant):
    parent, child = family(hang(locks(), "across_processes", variant))
    alone = dump(parent)
    assert (holder_ids(thread(alone, "locks"), "pid"), alone["findings"]) == ([child], [])
    assert verdicts(dump(parent, "--children")) == [("deadlock", True, ["locks", "locks"], [])]


def test_a_process_that_exited_with_a_shared_mutex(hang):
    # Another process could still unlock it.
    report = dump(hang(locks(), "across_processes", "exits"))
    assert verdicts(report) == [("abandoned_lock", False, ["locks"], [])]


@pytest.mark.parametrize(
    ("variant", "words"), [("parked", "signal handler"), ("vfork", "uninterruptible")]
)
def test_a_suspended_holder(hang, variant, words):
    report = dump(hang(locks(), "suspended", variant), "--check")
    assert verdicts(report) == [("suspended_holder", True, ["owner", "waiter"], ["locks"])]
    assert words in report["findings"][0]["summary"]
    if variant == "vfork":
        child = family(report["processes"][0]["pid"])[1]
        assert holder_ids(thread(report, "owner"), "pid") == [child]


def test_a_holder_that_polls_in_its_handler(start):
    pid = start(locks(), "suspended", "polling").pid
    wait_until(
        lambda: (
            sum(
                call.startswith(CALLS["futex"] + " ")
                for call in thread_files(pid, "syscall").values()
            )
            == 2
        ),
        "the waiter and the main thread block",
    )
    assert verdicts(dump(pid)) == [("suspended_holder", False, ["owner", "waiter"], ["locks"])]


def test_the_standard_library_of_cxx(hang):
    pid = hang(build("diagnosis/std_locks.cc", "-std=c++17"))
    finding = stackdump("-p", pid).stdout.split("\n\n")[1]
    assert finding.startswith("DEADLOCK between 2 threads")
    for words in ["rwlock bank::ledger", "mutex bank::accounts", "in bank::audit (std_locks.cc:"]:
        assert words in finding


def test_dladdr_in_dl_iterate_phdr_against_dlopen(hang, libc_options):
    plugin = build("diagnosis/plugin.c", "-shared", "-fPIC")
    report = dump(hang(libc_locks(), "loader", plugin), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["loader", "profiler"], [])]
    assert thread(report, "profiler")["wait"]["object"] == "_dl_load_lock"
    assert thread(report, "loader")["wait"]["object"] == "_dl_load_write_lock"


def test_a_constructor_joins_a_thread_that_calls_dlsym(hang, libc_options):
    plugin = build("diagnosis/plugin.c", "-shared", "-fPIC")
    report = dump(hang(libc_locks(), "constructor", plugin), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["finder", "libc_locks"], [])]
    assert thread(report, "finder")["wait"]["object"] == "_dl_load_lock"


def test_a_thread_parked_inside_malloc(hang, libc_options):
    pid = hang(libc_locks(), "malloc", env={"MALLOC_ARENA_MAX": "1"})
    report = dump(pid, *libc_options)
    assert verdicts(report) == [("suspended_holder", False, ["sampler", "worker"], [])]
    wait = thread(report, "sampler")["wait"]
    assert (wait["kind"], wait["object"], wait["certain"]) == ("malloc_arena", "main_arena", False)
    finding = stackdump("-p", pid, *libc_options).stdout.split("\n\n")[1]
    for words in [
        "is in a signal handler",
        "in park",
        "called from fill_cache",
        "probably held by",
    ]:
        assert words in finding


def test_malloc_from_a_handler_that_interrupted_malloc(hang, libc_options):
    pid = hang(libc_locks(), "malloc", "reenters", env={"MALLOC_ARENA_MAX": "1"})
    assert verdicts(dump(pid, *libc_options)) == [("deadlock", True, ["worker"], ["sampler"])]


def test_stdio_locks(hang, libc_options):
    report = dump(hang(libc_locks(), "stdio"), *libc_options)
    assert verdicts(report) == [("deadlock", True, ["libc_locks", "logger"], [])]
    assert thread(report, "libc_locks")["wait"]["object"] == "stderr"
    report = dump(hang(libc_locks(), "stdio", "exits"), *libc_options)
    assert verdicts(report) == [("abandoned_lock", True, ["libc_locks"], [])]


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("parked", [("deadlock", True, ["first", "second"], ["third"])]),
        ("timed", [("deadlock", False, ["first", "second"], ["third"])]),
        ("failed", [("abandoned_lock", True, ["first", "third"], [])]),
        ("woken", []),
    ],
)
def test_registry_fibers(hang, variant, expected):
    program = build("diagnosis/fibers.c", f"-I{ROOT / 'include'}")
    assert verdicts(dump(hang(program, "cycle", variant))) == expected


def test_a_stored_report_prints_the_same_finding(hang, tmp_path):
    pid = hang(locks(), "rwlock_and_join")
    stored = tmp_path / "report.json"
    stackdump("-p", pid, "-f", "json", "-o", stored)
    assert parse_report(stored.read_text())["findings"]
    live, shown = stackdump("-p", pid).stdout, stackdump("show", stored).stdout
    assert shown.split("\n\n")[1] == live.split("\n\n")[1]
