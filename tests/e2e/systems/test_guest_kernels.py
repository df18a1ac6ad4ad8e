"""A part of the capture's tests on one of Debian's kernels. scripts/test-kernels runs them all."""

import pytest
from support.guests.boot import pytest_in_guest

pytestmark = pytest.mark.own_build

CHOSEN = (
    "test_every_thread_has_its_state or test_a_busy_event_loop or memory_high or "
    "(cut_short and (getrandom or computing) and not without) or "
    "(an_ignored_signal and sigchld) or would_die_of_it"
)


def test_capture_and_harm():
    files = [f"tests/e2e/capture/test_{name}.py" for name in ("capture", "harmless", "least_touch")]
    outcome = pytest_in_guest("6.12", *files, "-k", CHOSEN, settings={"CI": "true"})
    assert outcome.status == 0, outcome.output
