"""Code that a JIT has registered through the GDB JIT interface."""

import pytest
from support.managed import line_marked
from support.paths import TARGETS
from support.processes import wait_asleep, wait_until
from support.programs import build
from support.reports import dump_process, frames, functions, in_order, stack_of, warning_codes

JIT_FUNCTIONS = ["jit_inlined", "jit_inner", "jit_outer"]


@pytest.fixture
def dump_host(start):
    def dump(*mode, flags=(), compiler=None, status=(0,)):
        flags = ("-c", "-fomit-frame-pointer", "-fno-stack-protector", *flags)
        code = build("jit/compiled.c", *flags, compiler=compiler)
        target = start(build("jit/jit_host.c"), code, *mode)
        wait_asleep(target.pid)
        process = dump_process(target.pid, status=status)
        return process, process["threads"][0]

    return dump


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ()),
        ("gcc", ("-gdwarf-4", "-fno-asynchronous-unwind-tables")),
        ("clang", ()),
    ],
)
def test_names_lines_inlines_and_unwind_rules(dump_host, compiler, flags):
    process, thread = dump_host(compiler=compiler, flags=flags)
    stack = frames(process, thread)
    at = functions(process, thread).index("jit_inlined")
    assert [(f["function"], f["line"], f["origin"]) for f in stack[at : at + 3]] == [
        (name, line_marked(TARGETS / "jit" / "compiled.c", name), "jit") for name in JIT_FUNCTIONS
    ]
    assert [frame["inlined"] for frame in stack[at : at + 3]] == [True, False, False]
    assert [(f["function"], f["via"]) for f in stack[at + 2 : at + 4]] == [
        ("jit_outer", "cfi"),
        ("main", "cfi"),
    ]
    assert stack_of(process, thread)["end"] == "outermost"
    assert not any(code.startswith("jit_") for code in warning_codes(process))


def test_an_object_without_dwarf_gives_its_symbols(dump_host):
    process, thread = dump_host(flags=("-g0",))
    assert in_order(["block", "jit_inner", "jit_outer", "main"], functions(process, thread))


def test_one_object_among_many(dump_host):
    process, thread = dump_host("many")
    assert in_order(JIT_FUNCTIONS, functions(process, thread))


def test_a_list_that_loops_is_read_once(dump_host):
    process, thread = dump_host("loop")
    assert in_order(JIT_FUNCTIONS, functions(process, thread))
    assert "jit_list_damaged" in warning_codes(process)


def test_an_impossible_size_costs_a_warning(dump_host):
    process, thread = dump_host("huge")
    assert "jit_object_unreadable" in warning_codes(process)
    assert "block" in functions(process, thread)


@pytest.mark.parametrize("mode", ["unregistered", "twice", "covered"])
def test_code_that_no_one_object_claims_is_not_named(dump_host, mode):
    process, thread = dump_host(mode)
    assert "block" in functions(process, thread)
    assert not set(JIT_FUNCTIONS) & set(functions(process, thread))


def test_an_object_that_changes_during_the_dump_is_not_used(dump_host):
    def dump_that_saw_a_change():
        process, thread = dump_host("changing", status=(0, 1))
        return "jit_code_changed" in warning_codes(process) and functions(process, thread)

    found = wait_until(dump_that_saw_a_change, "the object changes during a dump")
    assert "block" in found and not set(JIT_FUNCTIONS) & set(found)


def test_scrambled_objects_leave_the_rest_of_the_report(dump_host):
    for seed in range(12):
        process, thread = dump_host("scramble", seed, status=(0, 1))
        assert "block" in functions(process, thread)
