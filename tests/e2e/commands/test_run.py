"""stackdump run."""

import fcntl
import os
import pty
import resource
import select
import shutil
import signal
import subprocess
import sys
import termios
import time

import pytest
from support.commands import NOBODY, assert_refused, scenes, start_stackdump
from support.paths import STACKDUMP
from support.processes import PATIENCE, thread_states, wait_until
from support.programs import need_root
from support.reports import functions, parse_report, stackdump

NEVER = "1h"
BOTH_LIMITS = pytest.mark.parametrize("limit", ["--hang-after", "--silent-for"])


def run(script, *options, **popen):
    return stackdump("run", *options, "--", "sh", "-c", script, **popen)


def start_run(start, script, *options, **popen):
    return start_stackdump(start, "run", *options, "--", "sh", "-c", script, ready="ready", **popen)


def is_gone(pid):
    return not os.path.exists(f"/proc/{pid}")


@BOTH_LIMITS
def test_input_output_and_status_pass_through(limit):
    text = "0123456789" * 100_000
    result = run("cat; echo error >&2; exit 7", limit, NEVER, input=text)
    assert (result.returncode, result.stderr) == (7, "error\n")
    assert result.stdout == text


def test_merged_output_keeps_its_order():
    script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    result = run(script, "--silent-for", NEVER, stderr=subprocess.STDOUT)
    assert result.stdout.split() == [str(i // 2) for i in range(2, 402)]


def test_options_after_the_command_are_its_own():
    assert stackdump("run", "--hang-after", NEVER, "echo", "--help", "-f").stdout == "--help -f\n"


def test_death_by_signal_passes_through():
    assert run("kill -USR1 $$", "--hang-after", NEVER).returncode == -signal.SIGUSR1


def test_own_failures(tmp_path):
    limit = ["run", "--hang-after", NEVER]
    assert_refused(stackdump(*limit, "--repeat", "3", "no-such-command"), 127, "no-such-command")
    assert_refused(stackdump(*limit, tmp_path), 126, "Permission denied")
    assert_refused(stackdump(*limit), 125, "no command")
    assert_refused(stackdump("run", "true"), 125, "--hang-after or --silent-for")
    assert_refused(stackdump(*limit, "--check", "true"), 125, "unknown option")
    assert_refused(stackdump(*limit, "-o", tmp_path / "a" / "b", "echo"), 125, "cannot write")


@BOTH_LIMITS
def test_command_inherits_what_stackdump_did(limit):
    def odd_state():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))
        os.close(0)

    status = ["grep", "-hE", "^Sig(Ign|Blk)|open files", "/proc/self/status", "/proc/self/limits"]
    for command in (status, ["ls", "/proc/self/fd"]):
        direct = subprocess.check_output(command, preexec_fn=odd_state, text=True)
        result = stackdump("run", limit, NEVER, *command, preexec_fn=odd_state)
        assert (result.returncode, result.stdout) == (0, direct)


def test_signals_are_passed_on_and_end_the_repeats(start):
    script = "trap 'echo usr1' USR1; trap 'exit 9' TERM; echo ready; while :; do read line; done"
    running = start_run(start, script, "--hang-after", NEVER, "--repeat", "5")
    running.process.send_signal(signal.SIGUSR1)
    assert running.read_line() == "usr1"
    running.process.terminate()
    assert running.process.wait(PATIENCE) == 9


def test_command_dies_with_stackdump(start):
    running = start_run(start, "echo ready; exec sleep 1000", "--hang-after", NEVER)
    running.process.kill()
    assert select.select([running.process.stdout], [], [], PATIENCE)[0]
    assert running.process.stdout.read() == b""


def test_reader_that_leaves_or_is_full(start):
    running = start_run(start, "exec yes ready", "--silent-for", NEVER)
    running.process.stdout.close()
    assert running.process.wait(PATIENCE) == -signal.SIGPIPE
    with open("/dev/full", "w") as full:
        assert_refused(run("echo lost", "--silent-for", NEVER, stdout=full), 125, "No space left")


def test_daemon_outlives_a_command_that_ends_and_can_still_write(start):
    script = "exec 3<&0; (read line <&3; echo $line) & echo ready"
    running = start_run(start, script, "--silent-for", NEVER)
    assert running.process.wait(PATIENCE) == 0
    running.send("later")
    assert running.read_line() == "later"


def keep_writing(running, until):
    """Has the command, which echoes its input, make output for as long as the test needs."""
    while not until():
        running.send("beat")
        running.read_until("beat")
        time.sleep(0.02)


def test_hang_dumps_and_ends_the_whole_tree(start, tmp_path):
    # An orphan in its own session, a child that ignores SIGTERM, and a deadlock.
    script = f"""
        (setsid sleep 1000 & echo $!)
        (trap '' TERM; exec sleep 1001) & echo $!
        echo $$; exec 3<&0; sleep 1002 | {scenes()} deadlock & exec cat
    """
    path = tmp_path / "report"
    running = start_run(start, script, "--silent-for", "2s", "-fjson", "-o", path)
    orphan, stubborn, command = map(int, running.greeting[:3])
    longer_than_the_limit = time.monotonic() + 2.5
    keep_writing(running, lambda: time.monotonic() > longer_than_the_limit)
    assert running.process.wait(PATIENCE) == 124
    assert b"sh hung: no output for 2" in running.process.stderr.read()

    report = parse_report(path.read_text())
    pids = [process["pid"] for process in report["processes"]]
    assert pids[0] == command and {orphan, stubborn} < set(pids) and len(pids) == 5
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock"]
    assert all(map(is_gone, pids))


def test_unprivileged_user_gets_the_report_on_standard_error(start, public_dir):
    program, target = shutil.copy(STACKDUMP, public_dir), shutil.copy(scenes(), public_dir)
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    command = [program, "run", "--silent-for", "1s", "-fjson", target, "blocked"]
    running = start(*command, stderr=subprocess.PIPE, **user)
    (process,) = parse_report(running.process.stderr.read())["processes"]
    assert running.process.wait(PATIENCE) == 124
    assert "wait_for_main" in functions(process, process["threads"][1])
    assert process["threads"][1]["read"] == "in_place"


def test_report_that_cannot_be_stored_is_printed():
    options = ["--hang-after", "200ms", "-o", "/dev/full", "--redact"]
    result = run("exec sleep 1000", *options, "--match=^(sleep|sh|stackdump)$")
    assert result.returncode == 124
    assert "No space left" in result.stderr and '"thread1"' in result.stderr


def test_children_from_before_exec_are_left_alone(start):
    script = 'sleep 1000 & echo $!; exec "$0" run --hang-after 100ms -fjson -o- sleep 1001'
    shell = start("sh", "-c", script, STACKDUMP, ready=None, stderr=subprocess.DEVNULL)
    bystander = int(shell.read_line())
    assert shell.process.wait(PATIENCE) == 124
    try:
        assert thread_states(bystander)[bystander] in "SRD"
    finally:
        os.kill(bystander, signal.SIGKILL)


def test_repeat(tmp_path):
    script = "echo >>runs; case $(wc -l <runs) in 2) exit 5;; 6) exec sleep 1000;; esac"
    assert run(script, "--repeat", "3", "--hang-after", NEVER, cwd=tmp_path).returncode == 5
    result = run(script, "--repeat", "9", "--hang-after", "1.5", cwd=tmp_path)
    assert result.returncode == 124 and "in run 3 of 9" in result.stderr
    assert (tmp_path / "runs").read_text() == "\n" * 6


def test_suspension_is_not_a_hang(start):
    running = start_run(start, "echo ready; read line", "--hang-after", "2s")
    os.killpg(running.pid, signal.SIGSTOP)
    wait_until(lambda: thread_states(running.pid)[running.pid] == "T", "it is stopped")
    time.sleep(2.1)
    running.process.send_signal(signal.SIGCONT)
    running.send()
    assert running.process.wait(PATIENCE) == 0


def test_job_control():
    # Only a group with a parent in its session can be stopped by SIGTSTP.
    command = [STACKDUMP, "run", "--hang-after", NEVER, "sh", "-c", "echo $$; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, process_group=0, **pipes) as process:
        try:
            pids = [process.pid, int(process.stdout.readline())]
            process.send_signal(signal.SIGTSTP)
            wait_until(lambda: all(thread_states(pid)[pid] == "T" for pid in pids), "both stop")
            process.send_signal(signal.SIGCONT)
            process.communicate(b"\n", timeout=PATIENCE)
            assert process.returncode == 0
        finally:
            process.kill()


class Terminal:
    """stackdump run, leading a session on a pseudo-terminal."""

    def __init__(self, start, limit, script, program=STACKDUMP, **popen):
        self.master, self.slave = pty.openpty()
        self.shown = b""
        termios.tcsetwinsize(self.slave, (31, 97))
        self.process = start(
            *[program, "run", "--silent-for", limit, sys.executable, "-ISuc", script],
            ready=None,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **popen,
        ).process

    def expect(self, text):
        while text not in self.shown:
            assert select.select([self.master], [], [], PATIENCE)[0], self.shown
            self.shown += os.read(self.master, 4096)
        before, _, self.shown = self.shown.partition(text)
        return before

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)


INTERACTIVE = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGWINCH])
print("same" if os.ttyname(0) == os.ttyname(1) == os.ttyname(2) else "relayed")
print(os.tcgetpgrp(0) == os.getpgrp(), *os.get_terminal_size(1))
print("got", input())
while os.get_terminal_size(1).columns != 60:
    signal.sigwait([signal.SIGWINCH])
print("resized")
print("interrupt from", signal.sigwaitinfo([signal.SIGINT]).si_pid)
input()
print("again" if signal.SIGINT in signal.sigpending() else "once")
"""


@pytest.mark.parametrize("owned", [True, False])
def test_terminal_passes_through(start, public_dir, owned):
    popen = {}
    if not owned:
        need_root()
        popen = {"user": NOBODY, "program": shutil.copy(STACKDUMP, public_dir)}
    with Terminal(start, NEVER, INTERACTIVE, **popen) as terminal:
        assert terminal.expect(b"\r\nTrue 97 31\r\n") == (b"same" if owned else b"relayed")
        os.write(terminal.master, b"typed\n")
        terminal.expect(b"got typed\r\n")
        termios.tcsetwinsize(terminal.master, (20, 60))
        terminal.expect(b"resized\r\n")
        os.write(terminal.master, b"\x03")
        terminal.expect(b"interrupt from 0\r\n")
        os.write(terminal.master, b"\n")
        terminal.expect(b"once\r\n")
        assert terminal.process.wait(PATIENCE) == 0


def test_silence_on_a_terminal_and_its_modes_afterwards(start):
    script = (
        "import time, tty\ntty.setraw(0)\n"
        "for _ in range(25): print('.', end=''); time.sleep(0.1)\n"
        "print('done'); time.sleep(1000)"
    )
    with Terminal(start, "2s", script) as terminal:
        assert b"done" in terminal.expect(b"hung: no output")
        terminal.expect(b"complete")
        assert terminal.process.wait(PATIENCE) == 124
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO
