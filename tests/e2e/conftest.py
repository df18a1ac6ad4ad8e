"""Fixtures for the end-to-end tests."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.guests.host import is_in_guest  # noqa: E402
from support.hangs import wait_quiet  # noqa: E402
from support.paths import IS_ARM  # noqa: E402
from support.processes import Target  # noqa: E402

os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture
def start():
    """Starts a Target that is ended with the test. It waits for a line that starts with `ready`."""
    with ExitStack() as targets:

        def start_target(*command, ready="ready", **popen):
            target = targets.enter_context(Target(*command, **popen))
            target.greeting = target.read_until(ready) if ready else []
            return target

        yield start_target


@pytest.fixture
def public_dir():
    """A directory that any user can use, unlike tmp_path."""
    path = Path(tempfile.mkdtemp(prefix="stackdump-test-"))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def hang(start, tmp_path):
    """Starts a program in an empty directory, and returns its ID once it has come to rest."""

    def start_hung(*command, **popen):
        target = start(*command, **{"cwd": tmp_path, **popen})
        wait_quiet(target.pid)
        return target.pid

    return start_hung


def pytest_collection_modifyitems(config, items):
    unfit = {
        "needs_speed" if is_in_guest() else "guest_only",
        "x86_only" if IS_ARM else "aarch64_only",
    }
    left_out = {item for item in items if any(map(item.get_closest_marker, unfit))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
