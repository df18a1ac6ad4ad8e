"""Following a wait through the kernel to the process that can end it."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from support.commands import NOBODY
from support.hangs import family, holder_ids, process_named, verdicts, wait_quiet
from support.paths import STACKDUMP
from support.processes import thread_files, wait_until
from support.programs import build, missing, need, need_root
from support.reports import dump, dump_process, stackdump, thread_named


def kernel_waits():
    return build("diagnosis/kernel_waits.c", "-lfuse3")


def main_thread(pid, *options):
    return dump_process(pid, *options, check_target=False)["threads"][0]


def words_of(pid, *options):
    return " ".join(stackdump(pid, *options).stdout.split())


@pytest.mark.parametrize(
    ("redirection", "words"),
    [("<", "reading, which has no writer"), (">", "writing, which has no reader")],
)
def test_opening_a_fifo(hang, tmp_path, redirection, words):
    pid = hang("bash", "-c", f"mkfifo ff; echo ready; : {redirection} ./ff")
    assert main_thread(pid)["wait"]["description"] == f"opening the FIFO {tmp_path}/ff for {words}"


def test_a_fuse_request(hang, tmp_path):
    need_root()
    pid = hang(need("unshare"), "--mount", kernel_waits(), "fuse")
    waiter = main_thread(pid)
    assert f"on the FUSE mount {tmp_path}/mount" in waiter["wait"]["description"]
    assert holder_ids(waiter, "pid") == [process_named(pid, "server")]


def test_a_fuse_server_inside_its_own_mount(hang):
    need_root()
    pid = hang(need("unshare"), "--mount", kernel_waits(), "fuse", "recursive")
    try:
        ((kind, _, tasks, blocked),) = verdicts(dump(pid, "--children"))
        assert (kind, tasks, blocked) == ("deadlock", ["server"], ["kernel_waits"])
    finally:
        os.kill(process_named(pid, "server"), 9)


@pytest.mark.parametrize("action", ["echo line >&3", "mkdir disk/new"])
def test_a_frozen_file_system(start, tmp_path, action):
    need_root()
    if not os.path.exists("/dev/loop-control"):
        missing("there are no loop devices")
    subprocess.run([need("mkfs.ext4"), "-q", tmp_path / "image", "8M"], check=True)
    (tmp_path / "disk").mkdir()
    script = "mount -o loop image disk; exec 3>disk/log; fsfreeze -f disk; echo ready; exec "
    pid = start(need("unshare"), "--mount", "sh", "-ec", script + action, cwd=tmp_path).pid
    try:
        wait_until(lambda: "rwsem" in thread_files(pid, "wchan")[pid], "it waits for the thaw")
        wait = main_thread(pid)["wait"]
    finally:
        subprocess.run(["fsfreeze", "-u", f"/proc/{pid}/root{tmp_path}/disk"], check=True)
    assert wait["kind"] == "frozen_file_system"
    assert wait["description"].endswith(f"on the frozen file system {tmp_path}/disk")


def test_system_v_semaphores_and_queues(hang):
    need_root()
    pid = hang(need("unshare"), "--ipc", kernel_waits(), "system_v")
    text, taker = words_of(pid), process_named(pid, "taker")
    assert f"semaphore 1 of set 0, whose value is 0, last taken by process {taker} (taker)" in text
    assert re.search(rf"message queue 0, which holds 1 .* last written by process {taker}", text)


@pytest.mark.parametrize(("variant", "name"), [("read", "SIGTTIN"), ("modes", "SIGTTOU")])
def test_a_stopped_background_job(hang, variant, name):
    job = process_named(hang(kernel_waits(), "terminal", variant), "job")
    top = stackdump(job).stdout.split("\n\n")[0]
    assert re.search(rf"STOPPED: .* by {name}, as a background job of /dev/pts/\d+", top)


def test_a_prompt_and_a_full_terminal(hang):
    job = process_named(hang(kernel_waits(), "terminal", "prompt"), "job")
    assert "waiting for input at a prompt on the terminal /dev/tty" in words_of(job)
    pid = hang(kernel_waits(), "terminal", "full")
    assert f"its master held by process {pid}" in words_of(process_named(pid, "job"))


@pytest.fixture(params=["tcp", "unix"])
def listener(request, tmp_path):
    """A socket of ours that never accepts, and Python code that connects `s` to it."""
    is_tcp = request.param == "tcp"
    kind = socket.AF_INET if is_tcp else socket.AF_UNIX
    with socket.socket(kind) as server:
        server.bind(("127.0.0.1", 0) if is_tcp else str(tmp_path / "s"))
        server.listen(0)
        address = server.getsockname()
        yield server, f"import socket; s = socket.socket({int(kind)}); s.connect({address!r})"


@pytest.mark.parametrize("timeout", [None, 3600])
def test_a_connection_that_is_not_accepted(hang, listener, timeout):
    script = f"{listener[1]}; s.settimeout({timeout}); print('ready', flush=True); s.recv(1)"
    assert f"not yet accepted by process {os.getpid()}" in words_of(
        hang(sys.executable, "-c", script)
    )


def test_a_connect_that_finds_no_room(hang, listener):
    server, connect = listener
    script = f"{connect}; first = s; print('ready', flush=True); {connect}"
    text = words_of(hang(sys.executable, "-c", script))
    assert f"not yet accepted by process {os.getpid()}" in text
    assert "connecting" in text if server.family == socket.AF_INET else server.getsockname() in text


def test_bytes_that_the_peer_has_not_read(start, listener):
    server, connect = listener
    script = f"{connect}; s.send(b'hello'); print('ready', flush=True); s.recv(1)"
    pid = start(sys.executable, "-c", script).pid
    with server.accept()[0]:
        wait_quiet(pid)
        waiter = main_thread(pid)
    assert "5 bytes unread by its peer" in waiter["wait"]["description"]
    assert holder_ids(waiter, "pid") == [os.getpid()]


@pytest.mark.parametrize("kind", ["epoll", "poll"])
def test_many_descriptors_are_summed_up_by_peer(hang, kind):
    with socket.create_server(("127.0.0.1", 0), backlog=20) as server:
        address = server.getsockname()
        script = (
            f"import select, socket; p = select.{kind}()\n"
            f"all = [socket.create_connection({address}) for _ in range(9)]\n"
            "[p.register(s, select.POLLIN) for s in all]; print('ready', flush=True); p.poll()"
        )
        waiter = main_thread(hang(sys.executable, "-c", script))
    assert f"9 × TCP to 127.0.0.1:{address[1]} (not yet accepted)" in waiter["wait"]["description"]
    assert holder_ids(waiter, "pid") == [os.getpid()]


def test_io_uring(hang):
    assert "pending 1 read" in main_thread(hang(kernel_waits(), "ring"))["wait"]["description"]


@pytest.mark.parametrize(
    ("command", "certain"),
    [
        ("bash -c 'flock L true & wait'", True),
        ("bash -c 'trap : EXIT; trap exit HUP TERM; flock L true & wait'", True),
        ("bash -c 'trap : EXIT; trap : USR1; flock L true & wait'", False),
        ("dash -c 'flock L true & wait'", True),
        ("make -f jobs.mk", True),
        ("make -j2 -f jobs.mk", False),
        ("timeout 1h flock L true", False),
    ],
)
def test_a_deadlock_through_common_parents(start, tmp_path, command, certain):
    (tmp_path / "jobs.mk").write_text("all: a b c\na b c:\n\t@flock L true\n")
    pid = start("sh", "-c", f"exec flock L {command}", cwd=tmp_path, ready=None).pid
    try:
        wait_until(lambda: dump(pid, "--children", status=(0, 1))["findings"], "it deadlocks")
        wait_quiet(pid)
        assert [found[:2] for found in verdicts(dump(pid, "--children"))] == [("deadlock", certain)]
    finally:
        for member in family(pid):
            os.kill(member, 9)


def test_a_parent_that_signals_give_work(hang):
    script = "exec 3> >(exec cat); trap 'echo served >&3' USR1; echo ready; wait $!"
    for command in ["bash", "-c", script], [kernel_waits(), "timed_parent"]:
        assert verdicts(dump(hang(*command), "--children", "--check"))[0][:2] == ("deadlock", False)


def test_a_writer_that_cannot_be_seen(hang, public_dir):
    need_root()
    worker = process_named(hang(kernel_waits(), "unseen_writer"), "worker")
    as_nobody = {"program": shutil.copy(STACKDUMP, public_dir), "user": NOBODY, "group": NOBODY}
    assert dump(worker, "--check", **as_nobody)["findings"] == []


def test_a_writer_outside_our_pid_namespace(start):
    need_root()
    script = f"""exec 3<&0 4>/proc/self/fd/0
        cat <&3 & exec 3<&- 4>&- <&-
        until grep -Eq '^(0|63) ' /proc/$!/syscall && [ $(cat /proc/$!/comm) = cat ]; do :; done
        {STACKDUMP} $! --check >/dev/null; echo ready $?"""
    target = start(need("unshare"), "--pid", "--mount-proc", "--fork", "bash", "-c", script)
    assert target.greeting == ["ready 0"]


def test_a_chain_to_one_task(start, tmp_path):
    os.mkfifo(tmp_path / "ff")
    (tmp_path / "Makefile").write_text("all:\n\t@seq 100000 | sort | (cat ff; cat) | wc\n")
    pid = start(need("make"), cwd=tmp_path, ready=None).pid

    def chain():
        return dump(pid, "--children", "--check", status=(0, 1))["findings"]

    wait_until(chain, "it waits")
    wait_quiet(pid)
    (finding,) = chain()
    names = re.findall(r'process \d+ "(\w+)" is', finding["summary"])
    assert (finding["kind"], finding["certain"], names) == (
        "chain",
        False,
        ["make", "sh", "sh", "cat"],
    )
    assert "which has no writer" in " ".join(
        stackdump(pid, "--children").stdout.split("\n\n")[1].split()
    )


def test_follow_dumps_the_holders(hang):
    script = (
        "from subprocess import *; print('ready', flush=True)\n"
        "p = Popen('seq 1000000 >&2; :', shell=True, stdout=PIPE, stderr=PIPE); p.stdout.read()"
    )
    pid = hang(sys.executable, "-c", script)
    wait_until(lambda: len(family(pid)) == 3, "seq has started")
    wait_quiet(pid)
    assert f"stackdump -p {pid} --follow" in stackdump(pid).stdout
    report = dump(pid, "--follow")
    assert [process["pid"] for process in report["processes"]] == family(pid)
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock"]


def test_a_zombie_child_is_listed(hang):
    _, child = dump(hang(kernel_waits(), "zombie"), "--children")["processes"]
    assert thread_named(child, "ended")["state"] == "zombie"


def test_equal_processes_are_merged(hang):
    pid = hang(kernel_waits(), "forks")
    text = stackdump(pid, "--children", "--debuginfo-path=/nowhere").stdout
    assert len(text.splitlines()) < 60 and '60 threads "worker"' in text
    assert text.count("Note: ") <= 2
    assert len(dump(pid, "--children", "--match=worker")["processes"]) == 60


def test_mpi_ranks(start, tmp_path):
    program = build("diagnosis/ranks.c", compiler="mpicc")
    options = ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", 4]
    options += [
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "--mca",
        "btl_vader_backing_directory",
        tmp_path,
    ]
    pid = start(need("mpirun"), *options, program, env={**os.environ, "TMPDIR": str(tmp_path)}).pid
    try:
        expected = "ranks 0-1,3 in MPI_Barrier; rank 2 in MPI_Recv"
        wait_until(lambda: expected in stackdump(pid, "--children").stdout, "the ranks wait")
        stackdump(pid, "--children", "--json", "-o", tmp_path / "job.json")
        assert expected in stackdump("show", tmp_path / "job.json").stdout
    finally:
        for member in family(pid):
            os.kill(member, 9)
