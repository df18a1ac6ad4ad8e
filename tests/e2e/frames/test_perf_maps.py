"""Code in no module: perf maps, node and the JVM."""

import os
import subprocess
from pathlib import Path

import pytest
from support.managed import overwrite, wait_for_reader, warning_messages
from support.paths import TARGETS
from support.processes import thread_files
from support.programs import build, build_directory, made_once, need, need_root
from support.reports import dump_process, frames, functions, in_order, stack_of, warning_codes

NOBODY = 65534


@pytest.fixture
def start_mapped(start):
    """Starts a target whose `map` is removed with the test."""
    maps = []

    def start_target(*command, **popen):
        target = start(*command, **popen)
        target.map = Path(f"/tmp/perf-{target.pid}.map")
        maps.append(target.map)
        return target

    yield start_target
    for path in maps:
        path.unlink(missing_ok=True)


@pytest.fixture
def generated(start_mapped):
    target = start_mapped(build("managed/generated.c"))
    target.code = target.greeting[0]
    return target


def generated_frame(pid):
    process = dump_process(pid)
    (thread,) = process["threads"]
    assert in_order(["sleep_forever", "main"], functions(process, thread))
    (frame,) = (frame for frame in frames(process, thread) if frame.get("module") is None)
    return frame, warning_messages(process)


def test_without_a_map_the_frame_says_where_it_is(generated):
    frame, warnings = generated_frame(generated.pid)
    assert (frame.get("function"), frame["origin"]) == (None, "[anonymous]")
    assert "perf_map_refused" not in warnings


def test_the_last_whole_line_of_a_million_names_it(generated):
    others = "".join(f"{0x10000000 + 64 * i:x} 40 other\n" for i in range(1000)) * 1000
    code = generated.code
    generated.map.write_text(f"{code} old\n{others}0x{code} new name (x)\n{code} half-writ")
    assert generated_frame(generated.pid)[0]["function"] == "new name (x)"


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("foreign", f"belongs to user {NOBODY}"),
        ("foreign link", f"belongs to user {NOBODY}"),
        ("old", "before the process started"),
        ("fifo", "regular file"),
    ],
)
def test_a_map_that_is_not_the_processs_own_is_refused(generated, tmp_path, flaw, reason):
    if flaw == "foreign link":
        generated.map.symlink_to(tmp_path / "map")
    if flaw == "fifo":
        os.mkfifo(generated.map)
    else:
        generated.map.write_text(f"{generated.code} planted\n")
    if flaw == "old":
        earlier = generated.map.stat().st_mtime - 3600
        os.utime(generated.map, (earlier, earlier))
    elif flaw != "fifo":
        need_root()
        os.chown(generated.map, NOBODY, NOBODY, follow_symlinks=False)
    frame, warnings = generated_frame(generated.pid)
    assert frame.get("function") is None and reason in warnings["perf_map_refused"]


def test_the_map_is_not_opened_unless_a_frame_needs_it(start_mapped):
    target = start_mapped(need("sh"), "-c", "echo ready; read line")
    os.mkfifo(target.map)
    assert "perf_map_refused" not in warning_codes(dump_process(target.pid))


def test_a_containers_map_is_found_by_its_own_root_and_pid(start):
    need_root()
    # The program is opened first, since it may itself be under /tmp.
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3'
    namespaces = (need("unshare"), "--mount", "--pid", "--fork", "--mount-proc")
    target = start(*namespaces, "sh", "-c", script, build("managed/generated.c"))
    pid = int(thread_files(target.pid, "children")[target.pid])
    Path(f"/proc/{pid}/root/tmp/perf-1.map").write_text(f"{target.greeting[0]} contained\n")
    assert generated_frame(pid)[0]["function"] == "contained"


def reading_stack(pid, *options, **expectations):
    """The process, and the frames of the thread that reads its input, which must be complete."""
    tid = wait_for_reader(pid)
    process = dump_process(pid, *options, **expectations)
    (thread,) = (thread for thread in process["threads"] if thread["tid"] == tid)
    assert stack_of(process, thread)["end"] == "outermost"
    return process, frames(process, thread)


def mentioned(words, stack):
    """Those of the words that are in the frames' names, in the order of the frames."""
    return [word for frame in stack for word in words if word in (frame.get("function") or "")]


@pytest.mark.parametrize("stop", ["all", "none"])
def test_node_shows_its_javascript_functions(start_mapped, tmp_path, stop):
    flags = ("--perf-basic-prof", "--interpreted-frames-native-stack")
    target = start_mapped(need("node"), *flags, TARGETS / "managed/hung.js", cwd=tmp_path)
    _, stack = reading_stack(target.pid, "--stop", stop)
    wanted = ["readSync", "third", "second", "first", "node::Start"]
    assert in_order(wanted, mentioned(wanted, stack))


def test_node_without_flags_has_complete_stacks(start):
    target = start(need("node"), TARGETS / "managed/hung.js")
    process, stack = reading_stack(target.pid)
    assert mentioned(["node::Start"], stack)
    assert not process["warnings"]
    assert all(frame["origin"] == "node" for frame in stack if frame.get("module") is None)


def java_command(compiled, *flags):
    """Only those methods are compiled, each by itself."""
    commands = ["quiet", "dontinline,Hung::*", *(f"compileonly,{name}" for name in compiled)]
    flags = ["-Xcomp", *flags, *(f"-XX:CompileCommand={command}" for command in commands)]
    source = TARGETS / "managed/Hung.java"
    classes = build_directory([source], "java")
    with made_once(classes) as needed:
        if needed:
            subprocess.run([need("javac"), "-d", classes, source], check=True)
    return [need("java"), "-XX:-UsePerfData", *flags, "-cp", classes, "Hung"]


JAVA_METHODS = ["Hung.third", "Hung.second", "Hung.first", "Hung.main"]


def write_jvm_map(target):
    try:
        subprocess.run([need("jcmd"), str(target.pid), "Compiler.perfmap"], check=True)
    finally:
        Path(f"/tmp/.java_pid{target.pid}").unlink(missing_ok=True)


def java_names(stack):
    """Of the frames in JAVA_METHODS, in full."""
    return [frame["function"] for frame in stack if mentioned(JAVA_METHODS, [frame])]


@pytest.mark.parametrize(
    ("flags", "compiled"),
    [
        (("-XX:+PreserveFramePointer", "-XX:TieredStopAtLevel=1"), JAVA_METHODS),
        (("-XX:-TieredCompilation",), JAVA_METHODS),
        (("-XX:TieredStopAtLevel=1",), ["Hung.third", "Hung.first"]),
    ],
    ids=["frame pointers", "none", "interpreted between compiled"],
)
def test_the_jvm_needs_no_map_and_trusts_none(start_mapped, flags, compiled):
    target = start_mapped(*java_command(compiled, *flags))
    process, stack = reading_stack(target.pid)
    assert {frame["origin"] for frame in stack if frame.get("module") is None} == {"jvm"}
    assert "jit_names_missing" not in warning_messages(process)
    assert java_names(stack) == JAVA_METHODS
    assert "inferred" not in {frame["via"] for frame in stack if frame.get("module") is None}

    # As if the method had taken the place of one that was freed since.
    write_jvm_map(target)
    target.map.write_text(target.map.read_text().replace("Hung.third", "Hung.main"))
    assert java_names(reading_stack(target.pid)[1]) == JAVA_METHODS


def test_an_unknown_jvm_is_read_by_frame_pointers_and_the_map(start_mapped):
    flags = ("-XX:+PreserveFramePointer", "-XX:TieredStopAtLevel=1")
    target = start_mapped(*java_command(JAVA_METHODS, *flags))
    write_jvm_map(target)
    overwrite(target.pid, "libjvm.so", b"_log2_segment_size\0", b"_gone")
    process, stack = reading_stack(target.pid, status=(1,))
    assert "PreserveFramePointer" in warning_messages(process)["jvm_unsupported"]
    assert mentioned(JAVA_METHODS, stack) == JAVA_METHODS
