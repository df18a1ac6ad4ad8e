"""The fibers of real runtimes, against each one's own count."""

from collections import Counter

import pytest
from support.cores import gcore, read_core
from support.debian import debian_root, in_root
from support.paths import IS_ARM, TARGETS
from support.processes import wait_asleep
from support.programs import build, need
from support.reports import dump_process, functions, stack_of, thread_named, warning_codes

SCRIPTS = TARGETS / "fibers"

# On aarch64, a fiber that is resumed and then only returns changes no byte of memory.
RETURNED_WITHOUT_A_TRACE = 60 * IS_ARM


def dump_at_rest(target, *arguments, **options):
    wait_asleep(target.pid)
    return dump_process(target.pid, *arguments, **options)


def states(process, runtime):
    assert {fiber["runtime"] for fiber in process["fibers"]} == {runtime}
    return Counter(fiber["state"] for fiber in process["fibers"])


def count_in(process, function):
    return sum(function in functions(process, fiber) for fiber in process["fibers"])


def running_on(process, thread):
    """The thread's fiber, which shares its stack."""
    (fiber,) = (fiber for fiber in process["fibers"] if fiber["id"] == thread["fiber"])
    assert fiber["state"] == "running"
    assert (fiber["tid"], fiber["stack"]) == (thread["tid"], thread["stack"])
    assert stack_of(process, thread, "own_stack")["end"] == "outermost"
    return fiber


@pytest.mark.parametrize("flags", [(), ("-s", "-O0"), ("-s", "-static")], ids=" ".join)
def test_ucontext_stacks_of_every_source_and_fate(start, flags):
    target = start(build("fibers/ucontext.c", *flags))
    process = dump_at_rest(target)
    alive = [line.split() for line in target.greeting[1:-1]]
    found = Counter()
    for fiber in process["fibers"]:
        sp = int(fiber["sp"], 16) - IS_ARM  # There a new fiber's is the very top of its stack.
        holders = [row for row in alive if int(row[1], 16) <= sp < int(row[2], 16)]
        found[fiber["state"], holders[0][1] if holders else "a dead stack"] += 1
        assert fiber["certain"] == (fiber["state"] == "running")
    expected = Counter((state, low) for state, low, _ in alive)
    assert found - expected == +Counter({("parked", "a dead stack"): RETURNED_WITHOUT_A_TRACE})
    assert not expected - found
    assert set(states(process, "ucontext")) == {"parked", "new", "running"}
    running_on(process, thread_named(process, "scheduler"))


@pytest.mark.parametrize("glibc", ["system", "sid"])
def test_ucontext_frames(start, glibc):
    command = [build("fibers/ucontext.c")]
    if glibc != "system":
        command = in_root(debian_root(glibc, "libc6"), *command)
    process = dump_at_rest(start(*command))
    stacks = {(f["state"], *functions(process, f)[-3:]) for f in process["fibers"]}
    assert stacks > {("parked", "yield", "wait_for_good", "fiber_main"), ("new", "fiber_main")}
    assert len(stacks) == 3 + bool(RETURNED_WITHOUT_A_TRACE)
    thread = thread_named(process, "scheduler")
    assert functions(process, thread)[-1] == "block_thread"
    assert functions(process, thread, "own_stack")[:2] == ["resume", "run_scheduler"]


def test_a_core_file_gives_the_same_fibers(start, tmp_path):
    target = start(build("fibers/ucontext.c"))
    live = dump_at_rest(target)
    (dead,) = read_core(gcore(target, tmp_path))["processes"]

    def summary(process):
        return [(f["id"], f["state"], functions(process, f)) for f in process["fibers"]]

    assert summary(dead) == summary(live) != []
    running_on(dead, next(thread for thread in dead["threads"] if thread["fiber"]))


def test_without_a_search_a_stack_still_ends_where_its_fiber_began(start):
    process = dump_at_rest(start(build("fibers/ucontext.c")), "--fibers", "none")
    assert process["fibers"] == []
    assert functions(process, thread_named(process, "scheduler"))[-1] == "block_thread"


def test_a_thread_on_a_fiber_shows_that_detection_has_missed_a_runtime(start):
    # The export makes it look like OpenSSL, whose import of makecontext is passed over.
    flags = ("-Wl,--defsym=ASYNC_start_job=main", "-rdynamic")
    target = start(build("fibers/ucontext.c", *flags))
    assert "fibers_not_searched" in warning_codes(dump_at_rest(target, status=(1,)))
    fibers = dump_at_rest(target, "--fibers", "all")["fibers"]
    assert len(fibers) == len(target.greeting) - 2 + RETURNED_WITHOUT_A_TRACE


# Of many fibers' pages, the blank parts are not copied.
@pytest.mark.parametrize("count", [300, 2000])
def test_boost_context(start, count):
    process = dump_at_rest(start(build("fibers/boost_context.cc", "-lboost_context"), count))
    assert states(process, "boost") == {"parked": count}
    assert all(fiber["certain"] for fiber in process["fibers"])
    assert count_in(process, "wait_for_good") == count
    assert count_in(process, "wait_below_a_hole") == count / 2


def boost_fiber(*flags):
    return build("fibers/boost_fiber.cc", "-O1", "-lboost_fiber", "-lboost_context", *flags)


def test_boost_fibers_that_wait_for_their_blocked_thread(start):
    process = dump_at_rest(start(boost_fiber(), "blocked"))
    assert states(process, "boost") == {"runnable": 6}
    assert Counter(fiber["name"] for fiber in process["fibers"]) == {None: 5, "dispatcher": 1}


@pytest.mark.parametrize("flags", [(), ("-s", "-static")], ids=["shared", "stripped static"])
def test_boost_fiber(start, flags):
    process = dump_at_rest(start(boost_fiber(*flags)))
    assert states(process, "boost") == {"parked": 100, "running": 2}
    for name in ("first", "second"):
        running_on(process, thread_named(process, name))
    if not flags:
        assert count_in(process, "wait_for_lock") == 100
        assert "run_fibers" in functions(process, thread_named(process, "first"), "own_stack")


def test_php(start):
    target = start(need("php"), "-n", SCRIPTS / "fibers.php")
    process = dump_at_rest(target)
    # The fiber that resumed the running one is parked too.
    assert states(process, "php") == {"parked": int(target.greeting[0]) + 1, "running": 1}
    assert all(fiber["certain"] for fiber in process["fibers"])
    running_on(process, process["threads"][0])


def test_ruby(start):
    target = start(need("ruby"), "--disable-gems", SCRIPTS / "fibers.rb")
    process = dump_at_rest(target)
    assert states(process, "ruby") == {"parked": int(target.greeting[0]), "running": 1}
    assert all(fiber["certain"] for fiber in process["fibers"])
    running_on(process, process["threads"][0])


def test_tarantool(start, tmp_path):
    target = start(need("tarantool"), SCRIPTS / "fibers.lua", cwd=tmp_path)
    names = Counter(target.greeting[:-1])
    process = dump_at_rest(target)
    assert Counter(fiber["name"] for fiber in process["fibers"]) == names
    assert states(process, "tarantool") == {"parked": names.total() - 1, "new": 1}
    assert [f["name"] for f in process["fibers"] if f["state"] == "new"] == ["on_shutdown"]
    assert all(fiber["certain"] for fiber in process["fibers"])

    target.send()
    target.read_until("blocking")
    process = dump_at_rest(target)
    assert states(process, "tarantool") == {"parked": names.total() - 2, "new": 1, "running": 1}
    running_on(process, process["threads"][0])
    assert "ev_run" in functions(process, process["threads"][0], "own_stack")


def test_qemu(start):
    # Requests stop at a breakpoint. Those that are let go leave their coroutines in the pool.
    commands = []
    for i in range(30):
        commands += [f"break pwritev tag{i}", f"aio_write -q {i * 4}k 4k", f"wait_break tag{i}"]
    commands += [f"resume tag{i}" for i in range(10)] + ["length", "sleep 1000000"]
    arguments = [word for command in commands for word in ("-c", command)]
    image = "driver=raw,file.driver=blkdebug,file.image.driver=null-co"
    qemu = ("stdbuf", "-oL", need("qemu-io"), "--image-opts", image)
    target = start(*qemu, *arguments, ready="1 GiB")
    events = Counter(line.split()[1] for line in target.greeting[:-1])
    assert events == {"Suspended": 30, "Resuming": 10}
    process = dump_at_rest(target)
    assert states(process, "qemu") == {"parked": 20}
    assert count_in(process, "bdrv_co_pwritev_part") == 20


def test_a_real_runtime_that_has_no_file_of_its_own(start):
    process = dump_at_rest(start(build("fibers/fibers.d", compiler="gdc")))
    assert len(process["fibers"]) == count_in(process, "wait_for_good") == 40


@pytest.mark.parametrize(
    "command",
    [
        ("bash", "-c", "f() { return; }; f; echo ready; read"),
        ("php", "-n", "-r", 'echo "ready\\n"; fgets(STDIN);'),
        ("ruby", "-e", "(raise 'x' rescue 0); puts 'ready'; $stdout.flush; gets"),
        ("node", "-e", "console.log('ready'); process.stdin.resume()"),
    ],
    ids=lambda command: command[0],
)
def test_none_are_found_where_there_are_none(start, command):
    target = start(need(command[0]), *command[1:])
    process = dump_at_rest(target, "--fibers", "all")
    assert process["fibers"] == []
    assert not any(thread["own_stack"] is not None for thread in process["threads"])
    assert not any(code.startswith("fiber") for code in warning_codes(process))
