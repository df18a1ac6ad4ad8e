"""Healthy Python programs that we did not write have frames, and no finding."""

import pytest
from support.hangs import wait_quiet
from support.reports import by_name, dump
from support.runtimes.python import SOURCES, places, python
from support.servers import http_recipe, serving


def gunicorn(kind):
    def recipe(_, port):
        options = ["--chdir", SOURCES, "-w", 2, "-k", kind, "-b", f"127.0.0.1:{port}"]
        return http_recipe(
            port, "", python("debian"), "-Bm", "gunicorn", *options, "web:application"
        )

    return recipe


def aiohttp(_, port):
    return http_recipe(port, "", python("debian"), "-B", SOURCES / "web.py", port)


@pytest.mark.parametrize(
    ("recipe", "fibers", "function"),
    [
        (gunicorn("sync"), set(), "SyncWorker.wait"),
        (gunicorn("gthread"), set(), "ThreadWorker.run"),
        (gunicorn("gevent"), {"greenlet"}, "GeventWorker.run"),
        (aiohttp, {"asyncio"}, "_run_app"),
    ],
    ids=["sync", "gthread", "gevent", "aiohttp"],
)
def test_a_server_idle_and_under_load(recipe, fibers, function):
    with serving(recipe) as server:
        with server.under_load() as load:
            for _ in range(8):
                assert not dump(server.pid, "--children", "--check", status=(0, 1))["findings"]
        assert load.errors == 0
        wait_quiet(server.pid)
        report = dump(server.pid, "--children", "--check")
    assert not report["findings"]
    processes = report["processes"]
    assert {fiber["runtime"] for process in processes for fiber in process["fibers"]} == fibers
    tasks = [(p, task) for p in processes for task in p["threads"] + p["fibers"]]
    assert function in {name for process, task in tasks for name, *_ in places(process, task)}


def test_a_test_that_waits_under_pytest(hang, tmp_path):
    test = "import signal\ndef test_it():\n print('\\nready', flush=True)\n signal.pause()\n"
    (tmp_path / "test_slow.py").write_text(test)
    report = dump(hang(python("debian"), "-m", "pytest", "-s", "test_slow.py"))
    (process,) = report["processes"]
    found = places(process, by_name(process["threads"])["MainThread"])
    assert found[0] == ["test_it", str(tmp_path / "test_slow.py"), 4]
    assert "pytest_runtestloop" in [name for name, *_ in found] and not report["findings"]
