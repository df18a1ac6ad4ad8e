"""The stack at every instruction of a run, against the calls that a single-stepper saw."""

import subprocess
from collections import Counter

import pytest
from support.paths import BUILD, IS_ARM
from support.processes import PATIENCE
from support.programs import build

LOADER = "ld-linux-aarch64.so.1" if IS_ARM else "ld-linux-x86-64.so.2"
NO_CFI = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
FRAME_POINTERS = ("-fno-omit-frame-pointer",)


def step_through(registers, *flags, compiler=None):
    """(verdict, thread, file, offset) for each instruction."""
    program = build("unwind/stepped.c", *flags, compiler=compiler)
    command = [BUILD / "tests" / "unit" / "step_through", registers, program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    steps = [tuple(line.split()) for line in result.stdout.splitlines()]
    assert len(steps) > 1000
    failed = {step for step in steps if step[0] not in ("right", "inferred")}
    if registers == "sp":
        # The loader's trampoline keeps its frame's address in rbx, and makes no system call.
        failed = {s for s in failed if (s[0], s[2]) != ("incomplete", "ld-linux-x86-64.so.2")}
    # On aarch64 glibc's CFI is wrong at the first and the last instruction of that trampoline.
    in_loader = {step for step in failed if step[2] == "ld-linux-aarch64.so.1"}
    assert len(in_loader) <= 2 and sorted(failed - in_loader) == []
    assert any(thread == "newborn" for _, thread, _, _ in steps)
    return steps


def inferred_in(steps):
    return Counter(file for verdict, _, file, _ in steps if verdict == "inferred")


def test_lazy_binding_the_vdso_and_both_sides_of_clone3():
    steps = step_through("all", "-Wl,-z,lazy")
    assert {LOADER, "[vdso]"} <= {file for _, _, file, _ in steps}
    if IS_ARM:
        return  # There the PLT has no CFI either.
    # Only the few instructions of clone3 that have no CFI.
    assert set(inferred_in(steps)) == {"libc.so.6"}
    assert inferred_in(steps)["libc.so.6"] < 10


def test_plt_stubs_without_cfi():
    assert inferred_in(step_through("all", "-fuse-ld=lld", "-Wl,-z,lazy"))["stepped"]


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
def test_frame_pointers_are_recovered_from_sp_alone(compiler, level):
    steps = step_through("sp", level, *FRAME_POINTERS, "-Wl,-z,lazy", compiler=compiler)
    assert inferred_in(steps)["stepped"] > 100


@pytest.mark.parametrize("flags", [(), FRAME_POINTERS, ("-s",)], ids=["plain", "chain", "stripped"])
def test_code_without_cfi(flags):
    assert inferred_in(step_through("all", *NO_CFI, *flags))["stepped"] > 100


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
def test_musl(flags):
    assert inferred_in(step_through("all", *flags, compiler="musl-gcc"))
