"""Interpreters whose frames are not read. The report must say so before it shows their C frames."""

import pytest
from support.processes import wait_asleep
from support.programs import I386, build, conda_runtime, need
from support.reports import dump_process, stackdump, warning_codes

JAVASCRIPT = "console.log('ready'); setInterval(() => {}, 1e6)"
PROGRAMS = {
    "perl": ("Perl", "-e", '$| = 1; print "ready\\n"; <STDIN>'),
    "lua5.4": ("Lua", "-e", 'print("ready") io.flush() io.read()'),
    "bun": ("JavaScript", "-e", JAVASCRIPT),
}


def assert_is_said_first(pid, language):
    heading = " ".join(stackdump(pid).stdout.split("\n\n")[0].split())
    assert f"the {language} frames of this process are not read" in heading


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_interpreter(start, name):
    language, *arguments = PROGRAMS[name]
    program = conda_runtime("bun", "bun") / "bin/bun" if name == "bun" else need(name)
    target = start(program, *arguments)
    wait_asleep(target.pid)
    assert_is_said_first(target.pid, language)
    text = stackdump(target.pid).stdout
    assert "stack is complete" not in text and "stacks are complete" not in text
    assert "start node" not in text


def test_one_that_is_loaded_and_idle_gets_no_word(start):
    target = start(build("capture/states.c", "-Wl,--no-as-needed", "-l:liblua5.4.so.0"), "plain")
    assert "script_frames_unread" not in warning_codes(dump_process(target.pid))


def test_one_that_is_read_only_in_a_64_bit_process(start):
    export = ["-rdynamic", "-Wl,--defsym=PyEval_EvalCode=main"]
    assert_is_said_first(start(build("capture/states.c", *I386, *export), "plain").pid, "Python")
