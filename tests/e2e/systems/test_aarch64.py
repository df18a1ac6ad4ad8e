"""One short test of each runtime in an aarch64 guest. scripts/test-aarch64 runs the rest."""

import pytest
from support.cores import read_core
from support.guests import arm64
from support.guests.boot import pytest_in_guest
from support.reports import parse_report
from support.runtimes.builds import KNOWN, OF_THE_SYSTEM, SOURCES, deadlocks, places

pytestmark = pytest.mark.own_build

CHOSEN = """
aarch64
capture/test_harmless.py::test_a_busy_event_loop_gets_a_stack_and_no_eintr
runtimes/test_fiber_runtimes.py::test_ucontext_frames
runtimes/test_python.py::test_every_task_with_its_await_chain[debian]
runtimes/test_rust.py::test_every_task_with_its_chain[system]
""".split()


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    outbox = tmp_path_factory.mktemp("outbox")
    tests = [f"tests/e2e/{name}" for name in CHOSEN]
    return pytest_in_guest("6.1-arm64", *tests, settings={"CI": "true"}, outbox=outbox), outbox


def test_in_the_guest(guest):
    outcome, _ = guest
    assert outcome.status == 0 and " skipped" not in outcome.output, outcome.output


@pytest.mark.parametrize("runtime", OF_THE_SYSTEM)
def test_its_cores_open_here(guest, runtime):
    directory = guest[1] / runtime
    live = parse_report((directory / "live.json").read_text())
    (core,) = directory.glob("core*")
    saved = read_core(core, "--debuginfo-path", arm64.file_system(is_whole=False))
    core.unlink()
    source = KNOWN / SOURCES[runtime]
    assert saved["processes"][0]["arch"] == "aarch64"
    assert sorted(places(saved["processes"][0], source)) == sorted(
        places(live["processes"][0], source)
    )
    assert deadlocks(saved) == deadlocks(live)
