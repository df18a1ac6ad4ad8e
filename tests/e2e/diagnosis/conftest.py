import pytest
from support.hangs import wait_quiet


@pytest.fixture
def hang(start, tmp_path):
    """Starts a program in an empty directory, and returns its ID once it has come to rest."""

    def start_hung(*command, **popen):
        target = start(*command, **{"cwd": tmp_path, **popen})
        wait_quiet(target.pid)
        return target.pid

    return start_hung


@pytest.fixture(params=["debug_symbols", "bare_libc"])
def libc_options(request, tmp_path):
    return [] if request.param == "debug_symbols" else ["--debuginfo-path", tmp_path]
