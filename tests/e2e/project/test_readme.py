"""The README's example is what its command prints."""

import re
import subprocess

import pytest
from support.paths import ROOT

pytestmark = pytest.mark.own_build


def without_numbers(text):
    """Lines of source stay. IDs and times differ, and move the line breaks."""
    return " ".join(re.sub(r"(?<![:\d])\d[\d,]*", "N", text).split())


def test_the_demo_prints_the_example():
    printed = subprocess.check_output([ROOT / "scripts/demo"], text=True)
    example = re.search(r"^DEADLOCK.*?(?=^\$ )", (ROOT / "README.md").read_text(), re.M | re.S)[0]
    for part in example.split("…"):
        assert without_numbers(part) in without_numbers(printed)
