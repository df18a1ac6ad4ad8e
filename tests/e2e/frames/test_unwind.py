"""Stacks that other tools get wrong or cut short."""

import subprocess

import pytest
from support.callers import refusing
from support.hangs import wait_quiet
from support.paths import TARGETS
from support.processes import thread_files, thread_states, wait_asleep, wait_until
from support.programs import build, build_directory, made_once, need, need_root
from support.reports import dump_process, frames, functions, in_order, stack_of, thread_named

IN_PLACE = {
    "in_place": ["fixed_frame", "main"],
    "fixed": ["fixed_frame", "fixed"],
    "dynamic": ["alloca_frame", "dynamic"],
    "aligned": ["aligned_frame", "aligned"],
    "recursive": ["recursive_frame"] * 3 + ["recursive"],
    "indirect": ["alloca_frame", "calls_pointer", "indirect"],
}
LIBRARY_WAITS = ["in_mutex", "in_condition", "in_semaphore", "in_sleep", "in_poll", "in_stdio"]


@pytest.fixture
def asleep(start):
    def start_asleep(source, threads, *flags, compiler=None):
        target = start(build(f"unwind/{source}", *flags, compiler=compiler))
        wait_asleep(target.pid, threads)
        # A thread also sleeps for a moment on its way there, as in a page fault.
        wait_quiet(target.pid)
        return target.pid

    return start_asleep


def real_frames(process, thread):
    return [frame for frame in frames(process, thread) if not frame["inlined"]]


def addresses(process):
    return {t["tid"]: [f["pc"] for f in real_frames(process, t)] for t in process["threads"]}


def own_functions(process, thread, program):
    """The functions in the program itself, without its start-up code."""
    return [
        frame["function"]
        for frame in real_frames(process, thread)
        if frame.get("module") is not None
        and process["modules"][frame["module"]]["path"].endswith(program)
        and frame["function"] != "_start"
    ]


BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")]


@pytest.mark.parametrize(("compiler", "level"), BUILDS)
def test_a_frame_pointer_is_worked_out_exactly_or_the_stack_is_uncertain(asleep, compiler, level):
    pid = asleep("in_place.c", 6, level, "-fno-omit-frame-pointer", compiler=compiler)
    process = dump_process(pid, status=(1,), **refusing("bpf"))
    for name, expected in IN_PLACE.items():
        thread = thread_named(process, name)
        assert not thread["ptraced"]
        assert own_functions(process, thread, "in_place") == expected
        assert [frame["via"] for frame in real_frames(process, thread)[1:3]] == ["inferred", "cfi"]
        is_exact = expected[0] == "fixed_frame"
        assert stack_of(process, thread)["end"] == ("outermost" if is_exact else "uncertain")
    assert addresses(process) == addresses(dump_process(pid, "--stop", "all"))


@pytest.mark.parametrize(("compiler", "level"), BUILDS)
@pytest.mark.parametrize("means", ["kernel", "stop", "none"])
def test_a_dead_chain_in_an_array_is_never_called_complete(asleep, compiler, level, means):
    if means == "kernel":
        need_root()
    pid = asleep("dead_chain.c", 5, level, "-fno-omit-frame-pointer", compiler=compiler)
    options = {} if means == "kernel" else refusing("bpf")
    stop = "none" if means == "none" else "safe"
    before = thread_files(pid, "schedstat")
    process = dump_process(pid, "--stop", stop, status=(int(means != "kernel"),), **options)
    after = thread_files(pid, "schedstat")
    truth = addresses(dump_process(pid, "--stop", "all"))
    for thread in process["threads"][1:]:
        may_be_stopped = means == "stop" and thread["name"] != "epoll"
        assert (before[thread["tid"]] != after[thread["tid"]]) == may_be_stopped
        assert thread["read"] == ("stopped" if may_be_stopped else "in_place")
        if may_be_stopped or means == "kernel":
            assert stack_of(process, thread)["end"] == "outermost"
            assert addresses(process)[thread["tid"]] == truth[thread["tid"]]
        else:
            assert stack_of(process, thread)["end"] == "uncertain"


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_signal_frames(asleep, compiler):
    process = dump_process(asleep("signals.c", 5, compiler=compiler))
    for name in ("nested", "alternate", "above"):
        thread = thread_named(process, name)
        expected = ["sleeping_handler", "raising_handler", name]
        assert own_functions(process, thread, "signals") == expected
        assert sum(frame["exact_pc"] for frame in real_frames(process, thread)) == 3

    thread = thread_named(process, "null_call")
    assert own_functions(process, thread, "signals") == ["sleeping_handler", "null_call"]
    stack = frames(process, thread)
    caller = functions(process, thread).index("null_call")
    assert int(stack[caller - 1]["pc"], 16) == 0
    assert stack[caller]["via"] == "inferred"


@pytest.mark.parametrize("stop", ["all", "none"])
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
def test_musl(asleep, flags, stop):
    process = dump_process(
        asleep("library_waits.c", 7, *flags, compiler="musl-gcc"), "--stop", stop
    )
    for name in LIBRARY_WAITS:
        thread = thread_named(process, name)
        assert [f for f in functions(process, thread) if f in LIBRARY_WAITS] == [name]
        assert "inferred" in [frame["via"] for frame in frames(process, thread)]
    assert "main" in functions(process, process["threads"][0])


def test_vfork_parent(start):
    pid = start(build("unwind/vfork_parent.c", "-fno-omit-frame-pointer")).pid
    wait_until(lambda: thread_files(pid, "children")[pid], "it has a child")
    wait_until(lambda: thread_states(pid)[pid] == "D", "it waits for its child")
    process = dump_process(pid)
    assert own_functions(process, process["threads"][0], "vfork_parent") == ["spawn", "main"]


def test_deep_recursion_shows_both_ends(asleep):
    process = dump_process(asleep("deep.c", 3))
    plain = own_functions(process, thread_named(process, "plain"), "deep")
    assert plain == ["bottom"] + ["descend"] * 100_000 + ["plain"]

    thread = thread_named(process, "irregular")
    irregular = own_functions(process, thread, "deep")
    assert (irregular[0], irregular[-1]) == ("bottom", "irregular")
    omitted = sum(frame.get("omitted", 0) for frame in frames(process, thread))
    assert omitted > 0
    assert irregular.count("wander") + omitted == 100_000


def test_damaged_stacks_end_with_a_reason(asleep):
    pid = asleep("damaged.c", 5, "-fno-omit-frame-pointer")
    process = dump_process(pid, "--stop", "all", status=(1,))
    ends = {t["name"]: stack_of(process, t)["end"] for t in process["threads"]}
    assert ends == {
        "damaged": "outermost",
        "letters": "no_rule",
        "zeros": "no_rule",
        "circle": "loop",
        "wild": "unreadable",
    }
    letters = thread_named(process, "letters")
    assert functions(process, letters)[-3:] == ["sleeper", "overwrite", None]
    assert frames(process, letters)[-1]["pc"] == "0x4141414141414141"


@pytest.mark.parametrize(
    ("source", "threads", "flags"),
    [
        ("library_waits.c", 7, ()),
        ("library_waits.c", 7, ("-fuse-ld=lld", "-fno-omit-frame-pointer")),
        ("signals.c", 5, ()),
    ],
)
def test_libunwind_agrees(asleep, source, threads, flags):
    pid = asleep(source, threads, *flags)
    ours = dump_process(pid, "--stop", "all")
    wait_asleep(pid, threads)
    theirs = dump_process(pid, "--stop", "all", "--unwinder", "libunwind", status=(0, 1))
    for one, other in zip(ours["threads"], theirs["threads"], strict=True):
        expected, found = addresses(ours)[one["tid"]], addresses(theirs)[other["tid"]]
        if one["name"] == "null_call":
            # libunwind 1.6 finds the caller of a null pointer, and nothing beyond it.
            assert found[:5] == expected[:5]
        else:
            assert (found, stack_of(theirs, other)["end"]) == (expected, "outermost")
            assert functions(theirs, other) == functions(ours, one)


def wait_in_read(pid):
    """The thread that reads standard input."""

    def reader():
        calls = thread_files(pid, "syscall")
        return next((tid for tid, call in calls.items() if call.startswith("0 0x0 ")), None)

    return wait_until(reader, "it reads its input")


def crossing(pid, tid, stop):
    """A thread's frames, which must reach the base through generated code."""
    process = dump_process(pid, "--stop", stop, "--tid", tid)
    (thread,) = process["threads"]
    assert stack_of(process, thread)["end"] == "outermost"
    return real_frames(process, thread)


def test_frames_of_node_are_crossed(start):
    script = """
        const read = () => require('fs').readSync(0, Buffer.alloc(1));
        const descend = n => n == 1 ? read() : descend(n - 1) + 1;
        console.log('ready');
        descend(20);
    """
    pid = start(need("node"), "-e", script).pid
    tid = wait_in_read(pid)
    in_place, stopped = crossing(pid, tid, "none"), crossing(pid, tid, "all")
    assert [frame["pc"] for frame in in_place] == [frame["pc"] for frame in stopped]
    for found in in_place, stopped:
        assert [frame["function"] for frame in found].count("descend") == 20


@pytest.mark.parametrize(
    "mode",
    [["-Xint"], ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Reader::*"]],
    ids=["interpreted", "compiled"],
)
def test_frames_of_the_jvm_are_crossed(start, mode, java_classes):
    pid = start(need("java"), *mode, "-XX:-Inline", "-cp", java_classes, "Reader").pid
    tid = wait_in_read(pid)
    in_place, stopped = crossing(pid, tid, "none"), crossing(pid, tid, "all")
    assert [frame["pc"] for frame in in_place] == [frame["pc"] for frame in stopped]
    assert sum(frame.get("module") is None for frame in stopped) >= 21
    paths = [frame.get("function") or "" for frame in stopped]
    assert in_order(["JavaMain", "start_thread"], paths)


@pytest.fixture(scope="module")
def java_classes():
    source = TARGETS / "unwind" / "Reader.java"
    directory = build_directory([source])
    with made_once(directory) as needed:
        if needed:
            subprocess.run([need("javac"), "-d", directory, source], check=True)
    return directory
