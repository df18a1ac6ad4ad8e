"""Fibers that a program publishes through <stackdump/registry.h>."""

import pytest
from support.cores import gcore, read_core
from support.headers import EXAMPLES, STRICT, build_with_headers
from support.paths import IS_ARM
from support.processes import wait_asleep
from support.reports import dump, dump_process, functions, stack_of
from support.stepping import step_stopped, step_to_another_stack, wait_stopped


@pytest.fixture
def publish(start):
    def start_scene(*scene, flags=(), **options):
        target = start(build_with_headers("registry/published.c", *flags, **options), *scene)
        if scene != ("churn",):
            wait_asleep(target.pid)
        return target.pid

    return start_scene


def by_name(process):
    return {fiber["name"]: fiber for fiber in process["fibers"]}


def test_the_example_shows_its_deadlock_and_its_scheduler(start):
    target = start(build_with_headers(EXAMPLES / "registry.c", *STRICT, "-O0"))
    wait_asleep(target.pid)
    report = dump(target.pid, "--check", status=(3,))
    process = report["processes"][0]
    fibers, (thread,) = by_name(process), process["threads"]

    assert len(process["fibers"]) == 3
    assert {fiber["runtime"] for fiber in fibers.values()} == {"bank"}
    expected = ["suspend", "lock", "transfer", "save", "fiber_main"]
    assert functions(process, fibers["save"]) == expected
    wait = fibers["save"]["wait"]
    assert (wait["kind"], wait["object"]) == ("lock", "savings")
    assert [holder["fiber"] for holder in wait["holders"]] == [fibers["spend"]["id"]]
    (finding,) = report["findings"]
    assert (finding["kind"], finding["certain"]) == ("deadlock", True)
    assert {task["fiber"] for task in finding["tasks"]} == {"1", "2"}

    console = fibers["console"]
    assert (console["state"], console["tid"]) == ("running", target.pid)
    assert (thread["fiber"], thread["stack"]) == (console["id"], console["stack"])
    assert functions(process, thread)[-2:] == ["console", "fiber_main"]
    assert functions(process, thread, "own_stack")[:2] == ["run_round", "main"]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ("-s", "-flto", "-Wl,--gc-sections")),
        ("gcc", ("-s", "-static")),
        ("g++", ("-s", "-fno-omit-frame-pointer")),
        ("clang", ("-s", "-no-pie", "-fuse-ld=lld", "-Wl,--gc-sections")),
    ],
)
def test_a_stripped_program_is_read_however_it_was_built(publish, compiler, flags):
    process = dump_process(publish("many", 3, flags=flags, compiler=compiler))
    assert sorted(fiber["id"] for fiber in process["fibers"]) == ["1", "2", "3"]
    assert {len(stack_of(process, fiber)["frames"]) for fiber in process["fibers"]} == {3}


def test_a_registry_in_a_library_is_found(start):
    library = build_with_headers("registry/published.c", "-shared", "-fPIC", name="libfibers.so")
    call = "(ctypes.c_char_p * 3)(b'', b'many', b'2')"
    script = f"import ctypes; ctypes.CDLL('{library}').main(3, {call})"
    process = dump_process(start("/usr/bin/python3", "-c", script).pid)
    assert [fiber["name"] for fiber in process["fibers"]] == ["worker", "worker"]


def test_states_waits_and_ids(publish):
    pid = publish("states")
    process = dump_process(pid)
    fibers = by_name(process)
    assert {name: fiber["state"] for name, fiber in fibers.items()} == {
        "parked": "parked",
        "new": "new",
        "woken": "runnable",
        "done": "done",
        "timed": "parked",
        "joiner": "parked",
        "same id": "parked",
    }
    assert len({fiber["id"] for fiber in fibers.values()}) == len(fibers)
    assert functions(process, fibers["woken"]) == ["park", "idle", "fiber_main"]
    assert (fibers["new"]["stack"], fibers["new"]["why"]) == (None, "it has not started")
    assert fibers["done"]["stack"] is None
    timed = fibers["timed"]["wait"]
    assert timed["timed"] and timed["holders"][0]["fiber"] == fibers["parked"]["id"]
    assert fibers["joiner"]["wait"]["holders"][0]["tid"] == pid
    assert dump_process(pid, "--fibers", "none")["fibers"] == []


@pytest.mark.parametrize("options", [(), ("--fibers", "all"), ("--stop", "none")])
def test_thousands_are_listed_once_each(publish, options):
    process = dump_process(publish("many", 3000), *options)
    assert sorted(int(fiber["id"]) for fiber in process["fibers"]) == list(range(1, 3001))
    assert len({fiber["stack"] for fiber in process["fibers"]}) == 1


def test_a_core_file_gives_the_same_fibers(start, tmp_path):
    target = start(build_with_headers("registry/published.c"), "states")
    wait_asleep(target.pid)
    live = dump_process(target.pid)
    (dead,) = read_core(gcore(target, tmp_path))["processes"]

    def summary(process):
        return [(f["id"], f["name"], f["state"], f["sp"], f["wait"]) for f in process["fibers"]]

    assert summary(dead) == summary(live) != []
    assert functions(dead, by_name(dead)["woken"]) == ["park", "idle", "fiber_main"]


@pytest.mark.parametrize("flags", [(), ("-fno-omit-frame-pointer",)], ids=["plain", "with fp"])
def test_a_thread_stopped_in_the_middle_of_a_switch(start, flags):
    target = start(build_with_headers("registry/published.c", "-static", *flags), "stop")
    wait_stopped(target.pid)
    step_to_another_stack(target.pid)
    for _ in range(4):
        process = dump_process(target.pid, check_target=False)
        (thread,), (fiber,) = process["threads"], process["fibers"]
        assert thread["fiber"] == fiber["id"]
        # On aarch64 swapcontext calls setcontext.
        assert functions(process, thread)[1 + IS_ARM :] == ["park", "idle", "fiber_main"]
        assert functions(process, thread, "own_stack")[:2] == ["enter", "main"]
        step_stopped(target.pid)


def test_the_records_are_valid_at_any_instant(publish):
    pid = publish("churn")
    for _ in range(25):
        # By default a thread that is often in the kernel runs on, and then there is no one instant.
        process = dump_process(pid, "--stop", "all", "--max-pause", "30s")
        lasting = [fiber for fiber in process["fibers"] if fiber["name"] == "lasting"]
        assert len(lasting) == 8 and 14 <= len(process["fibers"]) <= 16
        for fiber in process["fibers"]:
            if fiber["state"] == "parked":
                assert functions(process, fiber) == ["park", "idle", "fiber_main"]
            elif fiber["state"] == "running":
                assert fiber["tid"] and fiber["stack"] is not None


@pytest.mark.parametrize(
    ("damage", "code", "words", "survivors"),
    [
        ("cycle", "registry_corrupt", "cycle", {"third", "second"}),
        ("wild-link", "registry_corrupt", "broken link", {"third", "second"}),
        ("overwritten", "registry_corrupt", "overwritten", {"third"}),
        ("registry-cycle", "registry_corrupt", "cycle", {"third", "second", "first"}),
        ("wild-sp", "fiber_context_corrupt", "outside", {"third", "second", "first"}),
    ],
)
def test_a_damaged_registry_gives_a_warning_and_the_rest(publish, damage, code, words, survivors):
    process = dump_process(publish(damage), status=(1,))
    (message,) = (warning["message"] for warning in process["warnings"] if warning["code"] == code)
    assert words in message
    assert sorted(fiber["name"] for fiber in process["fibers"]) == sorted(survivors)
    assert functions(process, by_name(process)["third"]) == ["park", "idle", "fiber_main"]
    assert "main" in functions(process, process["threads"][0])
