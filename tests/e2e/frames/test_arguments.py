"""--args, against gdb and against what the program is known to have passed."""

import json
import re
import shutil
import subprocess

import pytest
from support.commands import NOBODY
from support.cores import gcore, read_core
from support.hangs import wait_quiet
from support.paths import STACKDUMP
from support.programs import build, need, need_root
from support.reports import dump_process, frames, functions, stackdump

LOST = "optimized out"
GDB_SCRIPT = r"""
import json, re

def is_overwritten(frame, symbol):
    # gdb takes a register that calls do not preserve from the newest frame, and prints rubbish.
    frame.select()
    where = gdb.execute(f"info address {symbol.name}", to_string=True)
    scratch = r"\$(?:r[acd]x|r[sd]i|r[89]|r1[01])\b"
    ranges = re.findall(r"Range (\w+)-(\w+): a variable in " + scratch, where)
    return frame.level() and any(int(a, 16) < frame.pc() <= int(b, 16) for a, b in ranges)

found = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, stack = gdb.newest_frame(), found.setdefault(thread.ptid[1], [])
    while frame:
        try:
            block = frame.block()
            while not block.function:
                block = block.superblock
        except RuntimeError:
            block = []
        values = {}
        for symbol in (each for each in block if each.is_argument):
            try:
                value = symbol.value(frame)
                code = value.type.strip_typedefs().code
                is_whole = code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
                if not is_whole and not is_overwritten(frame, symbol):
                    values[symbol.name] = value.format_string(raw=True, deref_refs=False)
            except gdb.error:
                pass
        if frame.type() != gdb.TAILCALL_FRAME:
            stack.append(values)
        frame = frame.older()
print("found", json.dumps(found))
"""


def program(compiler="gcc", *flags):
    language = ["-std=c++17"] if "++" in compiler else ["-xc"]
    return build("values/arguments.cc", *flags, compiler=compiler, first=language)


def at_rest(start, *command, **popen):
    target = start(*command, **popen)
    wait_quiet(target.pid)
    return target


def by_frame(task):
    found = {}
    for argument in task.get("args", []):
        found.setdefault(argument["frame"], {})[argument["name"]] = argument["value"]
    return found


def by_function(process, task):
    names = functions(process, task)
    return {names[frame]: values for frame, values in reversed(by_frame(task).items())}


def comparable(value):
    """gdb spells symbols, repeats and references in its own way."""
    value = value.partition(" -> ")[0]
    address = re.match(r"@?(0x[0-9a-f]+)", value)
    string = re.search(r' ("(?:[^"\\]|\\.)*")$', value)
    return (address[1], string and string[1]) if address else value


def compare_with_gdb(pid, tmp_path):
    """How many of gdb's values we have, and how many it has. None may differ."""
    process = dump_process(pid, "--args", "-n", "0", status=(0, 1))
    (tmp_path / "script.py").write_text(GDB_SCRIPT)
    gdb = [need("gdb"), "-nx", "-batch", "-p", str(pid), "-x", tmp_path / "script.py"]
    output = subprocess.run(gdb, capture_output=True, text=True, errors="replace").stdout
    theirs = json.loads(output.partition("found ")[2].splitlines()[0])
    same = total = 0
    for thread in process["threads"]:
        ours = by_frame(thread)
        native = [n for n, frame in enumerate(frames(process, thread)) if frame["pc"]]
        for number, values in zip(native, theirs[str(thread["tid"])], strict=False):
            for name, value in values.items():
                if value.startswith("<"):
                    continue
                total += 1
                mine = ours.get(number, {}).get(name, LOST)
                same += mine != LOST
                if mine == LOST:
                    print("lost:", functions(process, thread)[number], name)
                assert mine == LOST or comparable(mine) == comparable(value), (number, name)
    return same, total


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
def test_no_value_differs_from_gdbs_and_nearly_all_are_there(start, tmp_path, compiler, level):
    same, total = compare_with_gdb(at_rest(start, program(compiler, level)).pid, tmp_path)
    print(f"{same} of {total}")
    assert total >= 25 and same >= 0.95 * total


@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gsplit-dwarf"], ["-flto"]], ids=str)
def test_other_forms_of_dwarf(start, tmp_path, flags):
    same, total = compare_with_gdb(at_rest(start, program("gcc", *flags)).pid, tmp_path)
    assert total >= 25 and same >= 0.95 * total


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_kind_of_value(start, compiler):
    process = dump_process(at_rest(start, program(compiler, "-O0")).pid, "--args")
    values = by_function(process, process["threads"][1])
    assert values["numbers"] == {
        "tiny": r"-7 '\371'",
        "huge": "18446744073709551608",
        "flag": "true",
        "mode": "BROKEN",
        "ratio": "0.875",
        "part": "3.5",
        "letter": "113 'q'",
    }
    patterns = {
        "query": r'0x\w+ "select \\"x\\"\\n\\033\[2J"',
        "cell": r"0x\w+ <table\+0x8>",
        "callback": r"0x\w+ <sleep_for_good\(int\)>",
        "nothing": "0x0",
        "unmapped": "0x8",
        "both": r"\.\.\.",
        "path": r'0x\w+ -> "/var/lib/a path that is too long to be stored in place"',
        "copy": r'"x{200}"\.\.\.',
        "view": '"var/lib"',
        "count": r"0x\w+ -> 7",
        "label": r'0x\w+ "inlined"',
    }
    found = values["pointers"] | values["Store::load"] | values["inlined"]
    for name, pattern in patterns.items():
        assert re.fullmatch(pattern, found[name]), name


def test_entry_values_from_clang(start):
    process = dump_process(at_rest(start, program("clang")).pid, "--args")
    values = by_function(process, process["threads"][1])["on_the_stack"]
    assert [values[name] for name in "cdefg"] == ["3", "4", "5", "6", "-7"]


def test_entry_values_fibers_and_cores(start, tmp_path):
    target = at_rest(start, program())
    live = dump_process(target.pid, "--args")
    for process in live, read_core(gcore(target, tmp_path), "--args")["processes"][0]:
        entry = by_function(process, process["threads"][1])["only_at_entry"]
        assert entry == {"handed_down": "7", "constant": "42"}
        parked = by_function(process, process["fibers"][0])["park"]
        assert parked["job"].endswith('"parked job"') and parked["number"] == "7"


def test_a_user_who_is_not_root_gets_the_same(start, public_dir):
    need_root()
    for path in program(), STACKDUMP:
        shutil.copy(path, public_dir)
    pid = at_rest(start, public_dir / "arguments", user=NOBODY).pid
    own = dump_process(pid, "--args", program=public_dir / "stackdump", user=NOBODY)
    assert by_frame(own["threads"][1]) == by_frame(dump_process(pid, "--args")["threads"][1])


def test_values_are_shown_only_when_asked_for_and_stay_text(start, tmp_path):
    pid = at_rest(start, program("gcc", "-O0"), 2).pid
    stored = tmp_path / "report.json"
    stored.write_text(stackdump(pid, "--args", "--json").stdout)
    for form in "text", "gdb", "json":
        for source in [pid, "--args"], ["show", stored]:
            output = stackdump(*source, "-f", form).stdout
            assert "eighth" in output and "\x1b" not in output
            assert "eighth" not in stackdump(*source, "-f", form, "--redact").stdout
        assert "eighth" not in stackdump(pid, "-f", form).stdout
    assert (
        "only_at_entry (handed_down=7, constant=42) at"
        in stackdump(pid, "--args", "-f", "gdb").stdout
    )
