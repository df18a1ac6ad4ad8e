"""node's JavaScript frames, against V8's own backtraces."""

import os
import re
from pathlib import Path

import pytest
from support.cores import kernel_core, read_core
from support.hangs import wait_quiet, watch_reports
from support.managed import wait_for_reader, warning_messages
from support.paths import IS_ARM
from support.processes import Target, wait_until
from support.reports import dump, dump_process, frames, functions, in_order, stackdump
from support.runtimes.scripts import (
    SCRIPTS,
    assert_steps_are_true,
    dump_when_at,
    first_screen,
    interpreter,
    own_views,
    place,
    places,
)
from support.versions import WANTS_ALL, on_versions

every_version = on_versions(["18", "26"], ["system", "24"], ["20", "22", "23", "25"])


def node(version):
    return interpreter("node", version)


def at_tier(start, version, tier, *flags, **popen):
    natives = ["--allow-natives-syntax"] * (tier not in ("interpreted", "warm"))
    target = start(node(version), *natives, *flags, SCRIPTS / "tiers.js", tier, **popen)
    wait_for_reader(target.pid)
    return target


def assert_agrees(process, target):
    """V8 names a function by the property that holds it, where the source gives it no name."""
    stacks = [found for thread in process["threads"] if (found := places(process, thread))]
    views = own_views(target)[::-1]
    assert len(stacks) == len(views) == 2
    for found, view in zip(stacks, views, strict=True):
        found = found[[name for name, *_ in found].index("block") :]
        assert [where for _, *where in found] == [where for _, *where in view]
        for (name, *_), (expected, *_) in zip(found, view, strict=True):
            assert not expected or name.split(".")[-1] == expected.split(".")[-1]


@every_version
@pytest.mark.parametrize("tier", ["interpreted", "baseline", "optimized", "warm"])
def test_frames_are_those_of_the_process(start, version, tier):
    target = at_tier(start, version, tier)
    process = dump_process(target.pid)
    assert_agrees(process, target)
    is_stripped = IS_ARM and version == "system"  # There it is Debian's own build.
    assert [w["code"] for w in process["warnings"]] == ["debuginfo_missing"] * is_stripped
    found = frames(process, process["threads"][0])
    inlined = {frame["function"] for frame in found if frame.get("inlined")}
    assert tier == "warm" or ("leaf" in inlined) == (tier == "optimized")
    wanted = [
        "rest",
        "captures",
        "onRequest",
        *["Builtins_RunMicrotasks"] * (not is_stripped),
        "uv_run",
    ]
    assert in_order(wanted, functions(process, process["threads"][0]))


@pytest.mark.parametrize(
    ("version", "tier", "flag"),
    [
        ("22", "maglev", "--maglev"),
        ("24", "maglev", "--maglev"),
        ("26", "maglev", "--maglev"),
        *[(version, "maglev", "--maglev") for version in ("23", "25") if WANTS_ALL],
        ("24", "interpreted", "--jitless"),
        ("20", "interpreted", "--interpreted-frames-native-stack"),
        ("24", "baseline", "--interpreted-frames-native-stack"),
    ],
)
def test_other_ways_to_run(start, version, tier, flag):
    target = at_tier(start, version, tier, flag)
    assert_agrees(dump_process(target.pid), target)


@every_version
@pytest.mark.parametrize(
    ("mode", "function", "marker"),
    [
        ("loop", "drain", "loop"),
        ("regex", "validate", "regex"),
        ("compiled", "validate", "regex"),
        ("exec", "thumbnail", "exec"),
    ],
)
def test_a_blocked_loop_is_on_the_first_screen(start, version, mode, function, marker):
    target = start(node(version), SCRIPTS / "busy.js", mode)
    wanted = place("busy.js", function, marker)
    if mode == "exec":
        wait_quiet(target.pid)
    assert dump_when_at(target.pid, wanted)["threads"][0]["holds_up_loop"]
    cause = (
        rf"Overview 1 thread in {function} \(busy.js:{wanted[2]}\)( → .+?)?: [a-z, ]* event loop"
    )
    assert re.search(cause, first_screen(target.pid))
    assert not dump(target.pid, "--check")["findings"]


@every_version
def test_an_idle_loop_says_what_it_watches(start, version):
    target = start(node(version), SCRIPTS / "busy.js", "idle")
    wait_quiet(target.pid)
    screen = first_screen(target.pid)
    assert f"127.0.0.1:{target.greeting[0].strip()}" in screen and "event loop" not in screen


def test_a_perf_map_names_what_is_not_javascript(start, tmp_path):
    target = start(node("24"), "--perf-basic-prof", SCRIPTS / "busy.js", "wasm", cwd=tmp_path)

    def names():
        process = dump_process(target.pid, status=(0, 1))
        return [str(name) for name in functions(process, process["threads"][0])]

    try:
        found = wait_until(lambda: "wasm-function" in (now := names())[0] and now, "it is named")
    finally:
        Path(f"/tmp/perf-{target.pid}.map").unlink()
    assert in_order(["wasm", "onRequest"], found)


def test_a_program_that_waits_at_a_prompt_is_healthy(tmp_path):
    npm = node("24").parents[1] / "lib/node_modules/npm/bin/npm-cli.js"
    environment = {"HOME": str(tmp_path), "npm_config_update_notifier": "false"}
    with Target(node("24"), npm, "init", cwd=tmp_path, env=environment) as target:
        target.read_until("Press ^C")
        wait_until(lambda: "1 pipe (fd 0)" in first_screen(target.pid), "it waits for the answer")
        assert not dump(target.pid, "--check", status=(0, 1))["findings"]


def test_a_module_is_named_by_its_path(start, tmp_path):
    script = tmp_path / "my größe#1.mjs"
    lines = ["import fs from 'fs';", "console.log('ready');", "fs.readSync(0, Buffer.alloc(1));"]
    script.write_text("\n".join(lines))
    target = start(node("24"), script)
    dump_when_at(target.pid, ["<anonymous>", str(script), 3])


@every_version
def test_nothing_false_under_churn(start, tmp_path, version):
    flags = ["--expose-gc", "--compact-on-every-full-gc", "--max-semi-space-size=1"]
    target = start(node(version), *flags, SCRIPTS / "busy.js", "churn")
    seen = 0
    for report in watch_reports(target.pid, 40, tmp_path):
        (process,) = report["processes"]
        seen += assert_steps_are_true(places(process, process["threads"][0]))
    assert seen


@pytest.mark.parametrize("slot", [8, 16], ids=["source", "name"])
def test_the_remains_of_a_collected_script_give_no_file(start, slot):
    """They refer to places that other objects have taken. Here that object is the script itself."""
    program = """
        const filename = 'named.js', read = () => fs.readSync(0, Buffer.alloc(1));
        const wait = vm.compileFunction('return function wait(read) { read(); }', [], {filename})();
        gc();
        %DebugPrint(wait);
        %DebugPrint(filename);
        fs.writeSync(1, 'ready\\n');
        wait(read);
    """
    target = start(node("20"), "--allow-natives-syntax", "--expose-gc", "-e", program)
    wait_for_reader(target.pid)
    printed = "\n".join(target.greeting)
    shared = int(re.search(r"shared_info: (\w+)", printed)[1], 16)
    name = int(re.search(r"DebugPrint: (\w+): \[String\]", printed)[1], 16)

    def file_of_wait():
        process = dump_process(target.pid)
        (frame,) = (f for f in frames(process, process["threads"][0]) if f["function"] == "wait")
        return frame.get("file")

    assert file_of_wait() == "named.js"
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:

        def member(tagged, offset):
            return int.from_bytes(os.pread(memory.fileno(), 8, tagged - 1 + offset), "little")

        members = (member(shared, offset) for offset in range(8, 40, 8))
        script = next(each for each in members if member(each, 16) == name)
        os.pwrite(memory.fileno(), script.to_bytes(8, "little"), script - 1 + slot)
    assert file_of_wait() is None


@pytest.mark.unsanitized
@pytest.mark.parametrize("version", ["20", "24"])
def test_from_a_core(start, tmp_path, version):
    target = at_tier(start, version, "optimized", cwd=tmp_path)
    assert_agrees(read_core(kernel_core(target, tmp_path))["processes"][0], target)


def test_redaction_keeps_what_is_built_in(start):
    target = at_tier(start, "24", "optimized")
    for form in "text", "json":
        output = stackdump(target.pid, "--redact", "-f", form).stdout
        assert "readSync" in output
        assert not re.search(r"crowded|tiers\.js|onRequest|größe", output)


@pytest.mark.unsanitized
def test_an_unknown_version_gives_a_warning_and_native_frames(start):
    target = start(node("16"), SCRIPTS / "busy.js", "deep")
    wait_for_reader(target.pid)
    process = dump_process(target.pid, status=(1,))
    messages = warning_messages(process)
    assert "version 9.4" in messages["runtime_unsupported"]
    assert "--perf-basic-prof" in messages["jit_names_missing"]
    assert not places(process, process["threads"][0])
    assert "Builtins_InterpreterEntryTrampoline" in functions(process, process["threads"][0])
