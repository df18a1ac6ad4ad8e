"""stackdump-cluster, with real clush, sshd and Slurm on hosts that are namespaces."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cluster import Cluster
from support.commands import NOBODY, wait_at_rest
from support.paths import BUILD, ROOT, STACKDUMP
from support.processes import assert_unharmed, thread_files, wait_until
from support.programs import build, need, need_root
from support.reports import parse_report, stackdump

SCRIPT = ROOT / "cluster" / "stackdump-cluster"
WITH_STACKDUMP = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
# Tried in turn: on a loaded machine the healthy hosts need longer too.
TIMEOUTS = (1.5, 6, 20, 45)
AWKWARD_NAME = "a'b $(>x);`>x`*"


def start_scene(node, program, scene):
    target = node.start(program, scene)
    target.read_until()
    pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    wait_at_rest(pid)
    return pid


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """node[01-04] run the solver, and node03's is stuck. node05 does not, and node06 is off."""
    need_root()
    need("clush")
    directory = tmp_path_factory.mktemp("cluster")
    names = [f"node0{n}" for n in range(1, 6)]
    with ExitStack() as cleanup:
        cluster = Cluster(directory, cleanup, [*names, "mute", "guest"], absent=["node06"])
        for name in names:
            ssh_options = cluster.start_sshd(cluster.nodes[name])
        cluster.start_sshd(cluster.nodes["mute"], "ForceCommand=exec sleep 1000")
        solver = build("report/scenes.c", name="solver")
        pids = [
            start_scene(cluster.nodes[name], solver, "stuck" if name == "node03" else "pool")
            for name in names[:4]
        ]
        yield SimpleNamespace(cluster=cluster, ssh_options=ssh_options, pids=pids, solver=solver)


def on_head(site, *arguments, remote=STACKDUMP, env=None):
    nsenter, *enter = site.cluster.head.enter
    env = {**WITH_STACKDUMP, **(env or {})}
    result = stackdump(*enter, SCRIPT, "--remote", remote, *arguments, program=nsenter, env=env)
    for pid in site.pids:
        assert_unharmed(pid)
    return result


def through_clush(site, nodes, *arguments, **options):
    ssh = f"--transport-option=--options={site.ssh_options}"
    return on_head(site, "-w", nodes, ssh, *arguments, **options)


def hosts_of(result):
    return [process["host"] for process in parse_report(result.stdout)["processes"]]


def test_the_stuck_host_comes_first_and_the_missing_are_listed(site):
    result = through_clush(site, "node[01-06]", "solver")
    assert result.returncode == 1, result.stderr
    text = " ".join(result.stdout.split())
    assert text.startswith("solver: 4 processes on node[01-04] 42 threads")
    assert re.search(r"Found in solver \(pid \d+\) on node03: DEADLOCK", text)
    assert '32 threads "worker-[0-7]" in 4 processes on node[01-04]' in text
    assert text.index("lock_both", text.index("#")) < text.index("worker_main", text.index("#"))
    for listing in (text, result.stderr):
        assert "node05: no process matches" in listing
        assert re.search("node06: .*Network is unreachable", listing)


def test_options_reach_both_ends(site):
    dump_options = ["--dump-option=--match", "--dump-option=^lock_both$"]
    result = through_clush(site, "node[02-03]", *dump_options, "solver", "--", "--check", "-fjson")
    assert result.returncode == 3, result.stderr
    processes = parse_report(result.stdout)["processes"]
    assert {p["host"]: len(p["threads"]) for p in processes} == {"node02": 0, "node03": 2}


def test_a_host_that_times_out_costs_only_its_own_report(site):
    for timeout in TIMEOUTS:
        result = through_clush(
            site, "mute,node01", f"--timeout={timeout}", "solver", "--", "-fjson"
        )
        if result.stdout:
            break
    assert (result.returncode, hosts_of(result)) == (1, ["node01"])
    (warning,) = json.loads(result.stdout)["warnings"]
    assert warning["message"] == f"mute: no answer within {timeout:g} s"


def test_arguments_arrive_as_text(site, tmp_path):
    program = shutil.copy(site.solver, tmp_path / AWKWARD_NAME)
    pid = start_scene(site.cluster.nodes["node05"], program, "pool")
    assert thread_files(pid, "comm")[pid] == AWKWARD_NAME + "\n"
    seen, canary = tmp_path / "seen", tmp_path / "canary"
    recorder = tmp_path / "stack dump's $HOME"
    recorder.write_text(f'#!/bin/sh\nprintf "%s\\0" "$@" >{seen}\nexec {STACKDUMP} "$@"\n')
    recorder.chmod(0o755)
    word = f"--debuginfo-path=/'; touch {canary}; '\"$(touch {canary})\n`touch {canary}` %h {{}} \\"

    arguments = [f"--dump-option={word}", AWKWARD_NAME, "--", "-fjson"]
    result = through_clush(site, "node05", *arguments, remote=recorder)
    assert (result.returncode, hosts_of(result)) == (0, ["node05"]), result.stderr
    assert word in seen.read_text().split("\0")
    assert not canary.exists()


def test_selection_by_command_line_and_user(site):
    result = through_clush(site, "node[02-03]", "--full", "-u0", "solver st.ck$", "--", "-fjson")
    assert (result.returncode, hosts_of(result)) == (0, ["node03"])
    result = through_clush(site, "node03", "--user=nobody", "solver")
    assert result.returncode == 2 and "node03: no process matches" in result.stderr


def test_sudo(site):
    need("sudo")
    node, rules = site.cluster.nodes["guest"], site.cluster.directory / "sudoers"
    rules.touch(0o440)
    node.run("mount", "--bind", rules, "/etc/sudoers")
    login = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups sh -s"
    site.cluster.start_sshd(node, f"ForceCommand=exec {login}")
    pid = start_scene(node, site.solver, "stuck")

    def through_sudo(rule):
        rules.write_text(f"Defaults !syslog, !fqdn\n#{NOBODY} ALL=(root) {rule} {STACKDUMP}\n")
        return through_clush(site, "guest", "--sudo", "solver", "--", "-fjson", "--check")

    result = through_sudo("NOPASSWD:")
    assert (result.returncode, hosts_of(result)) == (3, ["guest"]), result.stderr
    assert_unharmed(pid)
    result = through_sudo("PASSWD:")
    assert result.returncode == 2 and "guest: sudo: a password is required" in result.stderr


def test_hosts_that_fail_alike_share_a_line(site):
    result = through_clush(site, "node[01-02]", "solver", remote="/nowhere/stackdump")
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(r"node\[01-02\]: .*/nowhere/stackdump: .*(not found|No such)", result.stderr)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["solver"], 64, "-w/--nodes -j/--job"),
        (["-w", "node06", "--timeout=soon", "solver"], 64, "not a duration"),
        (["-w", "node06", "solver", "--", "--formt=json"], 64, "formt"),
        (["-w", "node06", "solver", "--", "-o", "/nowhere/out"], 2, "/nowhere"),
        (["-w", "node[1-", "solver"], 2, "nodeset: "),
    ],
)
def test_bad_usage_reaches_no_host(site, arguments, status, message):
    result = on_head(site, *arguments)
    assert result.returncode == status and message in result.stderr
    assert "unreachable" not in result.stderr and "Traceback" not in result.stderr


def test_the_manual_has_every_option():
    manual = (ROOT / "man" / "stackdump-cluster.1").read_text().replace("\\-", "-")
    options = set(re.findall(r"--[a-z][a-z-]+", stackdump("--help", program=SCRIPT).stdout))
    assert len(options) > 5 and not {option for option in options if option not in manual}


SLURM_CONF = """
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmUser=root
SlurmdParameters=config_overrides
StateSaveLocation=/run
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd-%n.log
NodeName=node[01-04] CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def test_the_nodes_of_a_slurm_job(site):
    cluster, head = site.cluster, site.cluster.head
    configuration = cluster.directory / "slurm.conf"
    configuration.write_text(SLURM_CONF.format(directory=cluster.directory))
    env = {**os.environ, "SLURM_CONF": str(configuration)}
    head.start(need("slurmctld"), "-D", env=env)
    head.wait_for_port(6817)
    daemons = [cluster.nodes[f"node0{n}"].start(need("slurmd"), "-D", env=env) for n in range(1, 5)]
    wait_until(lambda: head.run("sinfo", "-h", "-o%D %t", env=env) == "4 idle\n", "all are idle")
    # The job's own step takes every CPU, as a real one does.
    job = head.start("srun", "-N3", "-wnode[02-04]", "sh", "-c", "echo $SLURM_JOB_ID; cat", env=env)
    job_id = job.read_line()

    slurm = {"SLURM_CONF": str(configuration)}
    result = on_head(site, "-j", job_id, "solver", "--", "-fjson", "--check", env=slurm)
    assert (result.returncode, hosts_of(result)) == (3, ["node02", "node03", "node04"]), result
    result = on_head(site, "-j", "999", "solver", env=slurm)
    assert result.returncode == 2 and "job" in result.stderr
    assert job.process.poll() is None

    daemons[-1].end()
    for timeout in TIMEOUTS:
        result = on_head(site, "-j", job_id, f"--timeout={timeout}", "solver", env=slurm)
        if "2 processes on node[02-03]" in result.stdout:
            break
    assert result.returncode == 1 and "2 processes on node[02-03]" in result.stdout
    assert "Warning: node04: " in result.stdout
