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
runtimes/test_fiber_runtimes.py::test_ucontext_frames[system]
runtimes/test_python.py::test_every_task_with_its_await_chain[debian]
""".split()


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    outbox = tmp_path_factory.mktemp("outbox")
    tests = [f"tests/e2e/{name}" for name in CHOSEN]
    options = {"settings": {"CI": "true"}, "outbox": outbox, "on_line": print}
    return pytest_in_guest("6.1-arm64", "--durations=8", *tests, **options), outbox


def test_in_the_guest(guest):
    outcome, _ = guest
    assert outcome.status == 0 and " skipped" not in outcome.output, outcome.output


@pytest.mark.parametrize("runtime", [*OF_THE_SYSTEM, "tokio"])
def test_its_cores_open_here(guest, runtime):
    directory = guest[1] / runtime
    live = parse_report((directory / "live.json").read_text())
    saved = read_core(directory / "core", "--debuginfo-path", arm64.file_system(is_whole=False))
    (directory / "core").unlink()
    source = KNOWN / SOURCES.get(runtime, "tasks.rs")

    def own_frames(report):
        return sorted(filter(None, places(report["processes"][0], source)))

    assert saved["processes"][0]["arch"] == "aarch64"
    assert own_frames(saved) == own_frames(live) != []
    assert deadlocks(saved) == deadlocks(live)
