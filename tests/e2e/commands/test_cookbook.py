"""Runs the recipes of docs/cookbook.md and the systemd units, with shorter times and own paths."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.cgroups import new_group, unit_with
from support.commands import scenes, start_scenes
from support.paths import BUILD, ROOT
from support.processes import PATIENCE, assert_unharmed
from support.programs import need, need_root
from support.reports import parse_report, stackdump

COOKBOOK = (ROOT / "docs" / "cookbook.md").read_text()
RECIPES = {
    section.partition("\n")[0]: block[1]
    for section in COOKBOOK.split("\n## ")
    if (block := re.search(r"```\w+\n(.*?)```", section, re.DOTALL))
}


@pytest.fixture(autouse=True)
def own_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{BUILD}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(start, tmp_path):
    target = start_scenes(start, "blocked")
    (tmp_path / "server.pid").write_text(f"{target.pid}\n")
    return target


def localized(script):
    script = script.replace("/run/", "./").replace("/var/log/stackdump", "dumps")
    script = re.sub(r"(--interval|--stale) \w+", r"\1 50ms", script)
    return re.sub(r"(--hang-after|--silent-for) \w+", r"\1 1s", script)


def cook(script):
    return stackdump("-c", localized(script), program="sh")


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_every_recipe_has_a_test():
    source = Path(__file__).read_text()
    assert len(RECIPES) == COOKBOOK.count("```") // 2
    assert [title for title in RECIPES if f'RECIPES["{title}"]' not in source] == []


def test_ci(tmp_path):
    need("make")
    (tmp_path / "Makefile").write_text(f"check:\n\tsleep 1000 | {scenes()} deadlock\n")
    result = cook(RECIPES["A test that hangs in CI"])
    assert result.returncode == 124 and "DEADLOCK" in result.stderr


def test_start_up(tmp_path):
    write_script(tmp_path / "server", "echo >>runs; [ $(wc -l <runs) -lt 5 ] || exec sleep 1000")
    assert cook(RECIPES["A start-up that sticks now and then"]).returncode == 124
    assert "nanosleep" in (tmp_path / "hang.txt").read_text()


def test_watchdog(server, tmp_path):
    script = RECIPES["A watchdog that restarts a hung service"]
    script = script.replace("--name server", f"-p {server.pid}").replace("1m", "200ms")
    assert cook(script).returncode == 3
    assert '"blocked"' in (tmp_path / "hang.txt").read_text()


def test_stuck_or_slow(server):
    result = cook(RECIPES["Stuck, or only slow"])
    assert result.returncode == 0 and result.stdout.count('"blocked" has not run') == 2


def test_heartbeat(server, tmp_path):
    (tmp_path / "server.alive").touch()
    assert cook(RECIPES["A heartbeat"].strip() + " --count 1").returncode == 0
    (path,) = (tmp_path / "dumps").iterdir()
    assert parse_report(path.read_text())["processes"][0]["pid"] == server.pid


def test_own_watchdog(tmp_path):
    main = 'int main(void) { return dump_myself("report"); }'
    (tmp_path / "program.c").write_text(RECIPES["A program that dumps itself"] + main)
    subprocess.run([need("gcc"), "-g", "-Wall", "-Werror", "program.c", "-oprogram"], check=True)
    assert stackdump(program=tmp_path / "program").returncode == 0
    assert "dump_myself" in (tmp_path / "report").read_text()


def test_cron_and_reading_its_dumps(server):
    command = RECIPES["cron"].splitlines()[1].split(maxsplit=6)[6]
    assert "%" not in command, "cron takes it for a line end"
    for _ in range(2):
        result = cook(command)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    result = cook(RECIPES["Reading stored dumps"])
    assert result.returncode == 0 and '"blocked" has not run' in result.stdout


@pytest.mark.parametrize("user", [0, 65534])
def test_debug_container(start, public_dir, user):
    need_root()
    (app := public_dir / "app").mkdir()
    program = f"setpriv --reuid={user} --regid={user} --clear-groups {app}/scenes blocked"
    private_copy = f"mount -t tmpfs app {app}; cp {scenes()} {app}; exec {program}"
    pod = start("unshare", "--pid", "--fork", "--mount", "sh", "-ec", private_copy)
    recipe = RECIPES["A Kubernetes pod"]
    context = json.loads(shlex.split(recipe)[1])["securityContext"]
    assert context == {"runAsUser": os.geteuid(), "runAsNonRoot": False}
    command = recipe.partition(" -- ")[2].split()
    namespace = f"--pid=/proc/{pod.pid}/ns/pid_for_children"
    capabilities = ["setpriv", "--bounding-set=-all,+sys_ptrace,+dac_override"]
    result = stackdump(
        namespace, "unshare", "--mount-proc", *capabilities, *command, program="nsenter"
    )
    assert result.returncode == 0, result.stderr
    assert "(pid 1)" in result.stdout and "wait_for_main" in result.stdout


@pytest.fixture
def service(tmp_path):
    """The units as they are installed. Returns the service's settings."""
    text = (ROOT / "systemd" / "stackdump@.service.in").read_text().replace("@BINDIR@", str(BUILD))
    (tmp_path / "stackdump@.service").write_text(text)
    (tmp_path / "stackdump@.timer").write_text((ROOT / "systemd" / "stackdump@.timer").read_text())
    return dict(re.findall(r"^(\w+)=(.*)", text.replace("\\\n", " "), re.MULTILINE))


def test_units_are_valid(service, tmp_path):
    units = [tmp_path / "stackdump@app.service", tmp_path / "stackdump@app.timer"]
    verify = [need("systemd-analyze"), "verify", "--man=no", *units]
    result = subprocess.run(verify, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0 and "stackdump" not in result.stdout + result.stderr


def test_commands_of_the_service(service, server, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    unit = f"app-{os.getpid()}"
    name, _, options = service["Environment"].strip('"').partition("=")
    environment = {**os.environ, name: localized(options), "LOGS_DIRECTORY": str(logs)}

    def execute(key):
        line = service[key].replace("${LOGS_DIRECTORY}", str(logs))
        program, *arguments = shlex.split(line.replace("%i", unit).replace("$$", "$"))
        result = stackdump(*arguments, program=program, env=environment)
        assert result.returncode == 0, result.stderr
        return result.stdout

    write_script(tmp_path / "systemctl", "exit 3")
    assert execute("ExecStart") == f"{unit} is not running\n"

    write_script(tmp_path / "systemctl", f'[ "$4" = {unit} ]')
    (old := logs / "stackdump-old.json").touch()
    os.utime(old, (0, 0))
    with new_group(None) as group, unit_with(group, unit, server.pid):
        execute("ExecStart")
    execute("ExecStartPost")
    _, second = sorted(logs.iterdir())
    assert "stuck" in [finding["kind"] for finding in parse_report(second.read_text())["findings"]]
    assert_unharmed(server.pid)
