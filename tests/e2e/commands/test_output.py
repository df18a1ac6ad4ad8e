"""Where a report goes: files, links, pipes and terminals, and each way that writing fails."""

import fcntl
import os
import pty
import resource
import socket
import stat
import subprocess
from contextlib import suppress

import pytest
from support.capture_targets import worker_of
from support.commands import NOBODY, assert_refused, in_own_mounts, start_scenes, start_stackdump
from support.paths import STACKDUMP
from support.processes import PATIENCE, thread_files, wait_until
from support.programs import need_root
from support.reports import parse_report, stackdump


@pytest.fixture
def pid(start):
    return start_scenes(start, "pool").pid


def test_file_is_replaced_and_private(pid, tmp_path):
    path, other_name = tmp_path / "report", tmp_path / "other"
    path.write_text("old")
    path.chmod(0o666)
    os.link(path, other_name)
    result = stackdump(pid, "-fjson", "-o", "report", cwd=tmp_path, umask=0)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    parse_report(path.read_text())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert other_name.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [other_name, path]


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent/report", "create its directory"), (".", "Is a directory"), ("x" * 300, "too long")],
)
def test_unwritable_path_is_found_before_the_stop(pid, tmp_path, name, words):
    before = thread_files(pid, "schedstat")
    assert_refused(stackdump(pid, "-o", name, cwd=tmp_path), 2, words)
    assert thread_files(pid, "schedstat") == before


def test_failed_write_keeps_the_old_file(pid, tmp_path):
    path = tmp_path / "report"
    path.write_text("old")
    result = stackdump(
        pid, "-o", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert_refused(result, 2, "ulimit -f")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_full_disk_leaves_no_file(pid, tmp_path):
    need_root()
    setup = f"mount -t tmpfs -o size=4k small {tmp_path}; cd {tmp_path}"
    script = '"$@"; status=$?; ls -A; exit $status'
    command = in_own_mounts(setup, "sh", "-c", script, "sh", STACKDUMP, pid, "-fjson", "-oreport")
    assert_refused(stackdump(*command[1:], program=command[0]), 2, "No space left", "free some")


def test_full_device(pid):
    assert_refused(stackdump(pid, "-o", "/dev/full"), 2, "No space left")
    assert stat.S_ISCHR(os.stat("/dev/full").st_mode)
    with open("/dev/full", "w") as full:
        assert_refused(stackdump(pid, stdout=full), 2, "standard output", "No space left")
        assert_refused(stackdump("--help", stdout=full), 2, "No space left")


def test_closed_pipe(pid):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as output:
        assert_refused(stackdump(pid, stdout=output), 2, "Broken pipe")


def test_non_blocking_pipe_loses_nothing(start, pid):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writer, False)
    process = start_stackdump(start, pid, "-fjson", stdout=writer).process
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        first = pipe.read(1)
        worker = worker_of(process.pid)
        wait_until(lambda: "poll" in thread_files(worker, "wchan")[worker], "it waits")
        assert len(parse_report(first + pipe.read())["processes"][0]["threads"]) == 21
    assert process.wait(PATIENCE) == 0


def test_fifo(start, pid, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    process = start_stackdump(start, pid, "-fjson", "-o", fifo).process
    parse_report(fifo.read_text())
    assert process.wait(PATIENCE) == 0
    assert fifo.is_fifo()


def test_dev_stdout_may_be_a_file_or_a_socket(pid, tmp_path):
    with open(log := tmp_path / "log", "w") as output:
        print("earlier", file=output, flush=True)
        assert stackdump(pid, "-o", "/dev/fd/1", stdout=output).returncode == 0
    assert log.read_text().startswith("earlier\n") and "read_input" in log.read_text()
    ours, theirs = socket.socketpair()
    (link := tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    with ours, theirs:
        assert stackdump(pid, "-o", link, stdout=theirs).returncode == 0
        assert b"read_input" in ours.recv(1 << 20)


def test_own_link_is_followed(pid, tmp_path):
    (link := tmp_path / "link").symlink_to("report")
    assert stackdump(pid, "-o", link).returncode == 0
    assert link.is_symlink() and "read_input" in (tmp_path / "report").read_text()
    (loop := tmp_path / "loop").symlink_to("loop")
    assert_refused(stackdump(pid, "-o", loop), 2, "symbolic links")


def test_what_another_user_planted_is_refused(pid, public_dir, tmp_path):
    need_root()
    (precious := tmp_path / "precious").write_text("precious")
    (link := public_dir / "link").symlink_to(precious)
    os.mkfifo(fifo := public_dir / "fifo")
    for path in (link, fifo):
        os.lchown(path, NOBODY, NOBODY)
        assert_refused(stackdump(pid, "-o", path), 2, "another user's")
    assert precious.read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "environment", "colored"),
    [
        ([], {}, True),
        ([], {"NO_COLOR": "1"}, False),
        ([], {"TERM": "dumb"}, False),
        (["--color", "never"], {}, False),
        (["--color", "always"], {"NO_COLOR": "1"}, True),
    ],
)
def test_color_on_a_terminal(start, pid, arguments, environment, colored):
    master, slave = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    popen = {"stdout": slave, "stderr": subprocess.DEVNULL, "env": environment}
    start_stackdump(start, pid, *arguments, **popen)
    os.close(slave)
    shown = b""
    with open(master, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    assert b"read_input" in shown
    assert (b"\x1b[" in shown) == colored


def test_no_color_in_a_pipe(pid):
    assert "\x1b" not in stackdump(pid).stdout
