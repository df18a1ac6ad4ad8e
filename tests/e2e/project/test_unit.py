"""Runs the cmocka programs, so that there is one count of tests."""

import subprocess

import pytest
from support.paths import BUILD, ROOT

NAMES = sorted(path.stem for path in (ROOT / "tests" / "unit").glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    result = subprocess.run(
        [BUILD / "tests" / "unit" / name], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ]" in result.stdout + result.stderr
