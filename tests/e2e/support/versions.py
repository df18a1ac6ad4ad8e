"""Which versions of a runtime a test runs on."""

import os

import pytest

WANTS_ALL = os.environ.get("STACKDUMP_VERSIONS") == "all"


def on_versions(ends, between=(), rest=(), names=("version",)):
    """`ends` reach all of the code, so only they run sanitized. `rest` need WANTS_ALL."""
    others = [*between, *(rest if WANTS_ALL else [])]
    rows = [row if isinstance(row, tuple) else (row,) for row in [*ends, *others]]
    marks = [[]] * len(ends) + [pytest.mark.unsanitized] * len(others)
    marked = [pytest.param(*row, marks=mark) for row, mark in zip(rows, marks, strict=True)]
    return pytest.mark.parametrize(names, marked)
