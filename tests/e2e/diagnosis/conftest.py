import pytest


@pytest.fixture(params=["debug_symbols", "bare_libc"])
def libc_options(request, tmp_path):
    return [] if request.param == "debug_symbols" else ["--debuginfo-path", tmp_path]
