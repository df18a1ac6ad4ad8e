"""A short run of every fuzzer, from its seeds and the inputs that once broke it."""

import os
import re
import shutil
import subprocess

import pytest
from support.paths import ROOT
from support.programs import need

pytestmark = pytest.mark.own_build

RUNS = {
    **dict.fromkeys(["maps", "proc", "core", "expression", "perf_map", "pclntab", "dotnet"], 2000),
    **dict.fromkeys(["elf", "code"], 1000),
    **dict.fromkeys(["report", "fibers", "registry", "managed", "locks"], 150),
    **dict.fromkeys(["julia", "python", "scripts", "holders"], 30),
    **dict.fromkeys(["awaits", "ownerless"], 12),
}
NEEDS_A_GUEST = {"aarch64"}


def fuzz(work, *arguments):
    environment = {**os.environ, "STACKDUMP_FUZZ_WORK": str(work)}
    command = [ROOT / "scripts" / "fuzz", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("harness", RUNS)
def test_a_seeded_run_finds_nothing(harness, tmp_path):
    need("clang")
    result = fuzz(tmp_path, "600", harness, "-seed=1", f"-runs={RUNS[harness]}")
    log = tmp_path / harness / "log"
    assert result.returncode == 0, log.read_text("latin-1") if log.exists() else result
    runs, understood = re.search(r"(\d+) runs, (\d+) understood", result.stdout).groups()
    assert int(runs) >= RUNS[harness]
    assert int(understood) > 0, "no input got through, so the seeds no longer fit the parser"
    shutil.rmtree(tmp_path / harness)  # Cores are large.


def test_a_run_ends_when_its_cpu_time_is_used(tmp_path):
    need("clang")
    result = fuzz(tmp_path, "1", "maps")
    assert result.returncode == 0, result
    assert re.search(r"maps: [1-9]\d* runs, [1-9]\d* understood", result.stdout)


def test_every_harness_is_run(tmp_path):
    result = fuzz(tmp_path, "no-such-harness")
    assert result.returncode == 64
    assert set(result.stderr.partition("Choose from:")[2].split()) == set(RUNS) | NEEDS_A_GUEST
    assert {path.stem for path in ROOT.glob("tests/fuzz/*.c")} - {"structures"} <= set(RUNS)
