"""PHP's running script and its fibers, against its own backtraces."""

import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.cores import gcore, kernel_core, read_core
from support.hangs import family, wait_quiet, watch_reports
from support.managed import wait_for_reader, warning_messages
from support.processes import Target, wait_until
from support.programs import need
from support.reports import dump, dump_process, functions, in_order, stackdump
from support.runtimes.scripts import (
    SCRIPTS,
    assert_steps_are_true,
    dump_when_at,
    first_screen,
    interpreter,
    own_views,
    patched_copy,
    place,
    places,
)
from support.versions import on_versions

every_version = on_versions(["7.4", "8.5"], ["system"], ["8.0", "8.1"])
JIT = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M", "-dopcache.jit=tracing"]


def php(version):
    return interpreter("php", version)


def hung(start, version, **popen):
    target = start(php(version), SCRIPTS / "hangs.php", **popen)
    wait_for_reader(target.pid)
    return target


def assert_agrees(process, target):
    """The stacks that resume a fiber report it one call before they do."""

    def comparable(found):
        return [[re.sub(r".*\{closure.*", "{closure}", name), *rest] for name, *rest in found]

    (thread,) = process["threads"]
    parked = [places(process, fiber) for fiber in process["fibers"] if fiber["state"] != "running"]
    found = [*parked, places(process, thread)]
    found += [places(process, thread, "own_stack")] if parked else []
    assert sorted(map(comparable, found)) == sorted(map(comparable, own_views(target)))


@every_version
def test_frames_are_those_of_the_process(start, version):
    target = hung(start, version)
    process = dump_process(target.pid, "-n", "0")
    assert_agrees(process, target)
    wanted = ["fgets", "inner", "outer", "iterator_to_array", "execute_ex"]
    assert in_order(wanted, functions(process, process["threads"][0]))
    assert not process["warnings"]


@pytest.mark.parametrize(("version", "flags"), [("8.1", []), ("8.5", []), ("system", JIT)])
def test_a_loop_is_on_the_first_screen(start, version, flags):
    target = start(php(version), *flags, SCRIPTS / "busy.php", "spin")
    wanted = place("busy.php", "spin", "spin")
    process = dump_when_at(target.pid, wanted)
    assert "php_execute_script" in " ".join(map(str, functions(process, process["threads"][0])))
    assert re.search(rf"spin .*busy.php:{wanted[2]}", first_screen(target.pid))


@every_version
def test_nothing_false_under_churn(start, tmp_path, version):
    target = start(php(version), "-dmemory_limit=-1", SCRIPTS / "busy.php", "churn")
    seen = 0
    for report in watch_reports(target.pid, 40, tmp_path):
        (process,) = report["processes"]
        seen += assert_steps_are_true(places(process, process["threads"][0]))
    assert seen


@pytest.mark.parametrize(("version", "make_core"), [("system", gcore), ("8.5", kernel_core)])
def test_from_a_core(start, tmp_path, version, make_core):
    target = hung(start, version, cwd=tmp_path)
    assert_agrees(read_core(make_core(target, tmp_path), "-n", "0")["processes"][0], target)


POOL = """[global]
error_log = /dev/null
[pool]
listen = {socket}
pm = static
pm.max_children = 6
"""


def test_the_workers_of_fpm_are_grouped_by_line(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fpm")
    socket = directory / "socket"
    (directory / "conf").write_text(POOL.format(socket=socket))
    fpm = need(str(max(Path("/usr/sbin").glob("php-fpm*"), default="php-fpm")))
    with ExitStack() as running:
        master = running.enter_context(Target(fpm, "-FRn", "-y", directory / "conf"))
        wait_until(lambda: len(family(master.pid)) == 7, "all workers have started")
        for query in "slow", "slow", "slow", "other":
            request = {"SCRIPT_FILENAME": SCRIPTS / "busy.php", "QUERY_STRING": query}
            environment = {**os.environ, **request, "REQUEST_METHOD": "GET"}
            command = [need("cgi-fcgi"), "-bind", "-connect", socket]
            running.enter_context(Target(*command, env=environment, stderr=subprocess.DEVNULL))

        def sleepers():
            report = dump(master.pid, "--children", status=(0, 1))
            found = [functions(each, each["threads"][0]) for each in report["processes"]]
            return sum(bool({"sleep", "time_nanosleep"} & {*names}) for names in found)

        wait_until(lambda: sleepers() == 4, "all requests are being served")
        wait_quiet(master.pid)
        screen = first_screen(master.pid, "--children")
    slow, other = (place("busy.php", "{main}", marker)[2] for marker in ("slow", "other"))
    workers = r"3 threads of 3 processes \(php-fpm[\d.]*: \d+, \d+, \d+\)"
    assert re.search(rf"{workers} in {{main}} \(busy.php:{slow}\)", screen)
    assert f"in {{main}} (busy.php:{other})" in screen


def test_redaction(start):
    target = hung(start, "system")
    for form in "text", "json":
        output = stackdump(target.pid, "--redact", "-f", form).stdout
        assert "read" in output and not re.search(r"descend|hangs\.php|Job", output)


def test_an_unknown_version_gives_a_warning_and_native_frames(start, tmp_path):
    program = patched_copy(php("system"), tmp_path, b"By: PHP/8.", b"By: PHP/9.")
    target = start(program, "-n", SCRIPTS / "hangs.php")
    wait_for_reader(target.pid)
    process = dump_process(target.pid, status=(1,))
    assert "PHP" in warning_messages(process)["runtime_unsupported"]
    assert not places(process, process["threads"][0])
    assert "execute_ex" in functions(process, process["threads"][0])
