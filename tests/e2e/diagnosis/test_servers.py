"""Real servers, idle and under load."""

import pytest
from support.reports import dump, stack_of
from support.servers import RECIPES, running_server


@pytest.fixture(scope="module", params=RECIPES)
def server(request):
    with running_server(request.param) as running:
        yield running


def threads_of(report):
    return [(process, thread) for process in report["processes"] for thread in process["threads"]]


def test_idle_threads_have_whole_stacks_and_are_not_stopped(server):
    report = dump(server.pid, "--children")
    for process, thread in threads_of(report):
        if thread["state"] == "sleeping" and thread["stack"] is not None:
            assert thread["read"] == "in_place"
            assert stack_of(process, thread)["end"] == "outermost"
    assert report["findings"] == []


def test_clients_see_no_error(server):
    with server.under_load() as load:
        for _ in range(5):
            assert dump(server.pid, "--children", status=(0, 1))["findings"] == []
    assert load.errors == 0 and load.answers > 0
