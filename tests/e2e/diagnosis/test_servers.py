"""Real servers and runtimes: no finding when idle or under load, and the right one when hung."""

import pytest
from support.processes import wait_until
from support.reports import functions, parse_report, stack_of, stackdump
from support.servers import RECIPES, running_server


@pytest.fixture(scope="module", params=RECIPES)
def server(request):
    with running_server(request.param) as running:
        yield running


def threads_of(report):
    return [(process, thread) for process in report["processes"] for thread in process["threads"]]


def watch(server, count=4, *options):
    schedule = ["--count", count, "--interval", "250ms", *options]
    result = stackdump("watch", server.pid, "--children", "--json", *schedule)
    return [parse_report(line) for line in result.stdout.splitlines()]


def summaries(reports):
    return [finding["summary"] for report in reports for finding in report["findings"]]


def test_idle_threads_have_whole_stacks_and_nothing_is_found(server):
    reports = watch(server)
    for process, thread in threads_of(reports[-1]):
        if thread["state"] == "sleeping" and thread["stack"] is not None:
            assert thread["read"] == "in_place"
            assert stack_of(process, thread)["end"] == "outermost"
    assert (len(reports), summaries(reports)) == (4, [])


def test_under_load_nothing_is_found_and_clients_see_no_error(server):
    with server.under_load() as load:
        reports = watch(server)
    assert (len(reports), summaries(reports)) == (4, [])
    assert load.errors == 0 and load.answers > 0


def stuck_functions(report):
    """The functions of the tasks that are found stuck."""
    found = set()
    for finding in report["findings"]:
        for ref in finding["tasks"] if finding["kind"] == "stuck" else ():
            process = report["processes"][ref["process"]]
            tasks = process["fibers"] if "fiber" in ref else process["threads"]
            (task,) = (
                t for t in tasks if t.get("id", t["tid"]) == ref.get("fiber", ref.get("tid"))
            )
            found.update(name or "" for name in functions(process, task))
    return found


def test_the_task_that_hangs_is_named_in_every_dump(server):
    """This comes last, since the server does not recover."""
    wanted = server.recipe.hangs_in
    options = ["--strict"] if server.recipe.looks_like_a_long_poll else []

    def is_named(report):
        return any(wanted in name for name in stuck_functions(report))

    with server.hung():
        # A server may wake once more, to look for a deadlock or to say that it is busy.
        wait_until(
            lambda: all(map(is_named, watch(server, 5, *options)[2:])), f"one stays in {wanted}", 30
        )
        if server.recipe.title:
            first_lines = stackdump(server.pid, "--children").stdout.splitlines()[:12]
            assert any(server.recipe.title in line for line in first_lines), first_lines
