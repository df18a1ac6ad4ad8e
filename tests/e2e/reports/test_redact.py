"""--redact leaves nothing of the user's, and a report that can still be read."""

import json
import re
import shutil

import pytest
from support.commands import wait_at_rest
from support.processes import assert_unharmed
from support.programs import build
from support.reports import dump, functions, parse_report, stackdump
from support.stored import EVERY_FIELD, FORMATS, compact, on_host


@pytest.fixture
def stuck(start, tmp_path):
    program = shutil.copy(build("report/scenes.c"), tmp_path / "secret-solver")
    with open(tmp_path / "secret-output", "w") as errors:
        target = start(program, "stuck", "--password=secret", stderr=errors)
    wait_at_rest(target.pid)
    yield target
    assert_unharmed(target.pid)


def test_a_live_process_in_every_format(stuck, tmp_path):
    secrets = "secret|scenes|ingest|loner|worker[-_]|lock_both|await_job|inlined_step|/usr/|"
    for name in FORMATS:
        result = stackdump(stuck.pid, "--redact", "-f", name)
        assert result.returncode == 0 and "pause" in result.stdout
        assert not re.search(secrets + tmp_path.name, result.stdout), name


def test_the_cause_stays_readable(stuck):
    text = stackdump(stuck.pid, "--redact").stdout
    assert re.match(r"program1 \(pid \d+\) on host1,", text)
    assert "DEADLOCK between 2 threads" in text and "pthread_mutex_lock" in text
    assert set(re.findall(r"mutex (object\d), held by \d+", text)) == {"object1", "object2"}


def test_placeholders_are_consistent(stuck):
    def names(report):
        (process,) = report["processes"]
        return [name for thread in process["threads"] for name in functions(process, thread)]

    pairs = set(zip(names(dump(stuck.pid)), names(dump(stuck.pid, "--redact")), strict=True))
    assert len(pairs) == len({real for real, _ in pairs}) == len({shown for _, shown in pairs})


def test_match_sees_the_real_names(stuck):
    (process,) = dump(stuck.pid, "--redact", "--match=lock_both")["processes"]
    assert [thread["name"] for thread in process["threads"]] == ["thread1", "thread2"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_field_of_stored_reports(name):
    report = json.loads(EVERY_FIELD.read_text())
    stored = compact(report) + compact(on_host(report, "secret-twin"))
    for documents in (compact(report), stored):
        result = stackdump("show", "--redact", "-f", name, "-", input=documents.decode())
        assert "__lll_lock_wait" in result.stdout
        assert not re.search(r"(?i)secret|10\.9\.8|cd34", result.stdout)


def test_a_redacted_report_is_still_a_report():
    redacted = stackdump("show", "--redact", "-fjson", EVERY_FIELD).stdout
    report = parse_report(redacted)
    fibers = report["processes"][0]["fibers"]
    assert fibers[1]["wait"]["holders"][0]["fiber"] == fibers[4]["id"] == "id1"
    assert report["findings"][0]["blocked"][0]["fiber"] == "id1"
    again = stackdump("show", "--redact", "-", input=redacted)
    assert again.returncode == 1 and "__lll_lock_wait" in again.stdout
    assert "System.Collections.List" in again.stdout


@pytest.mark.parametrize("form", ["text", "json", "html", "tree", "folded"])
def test_secrets_on_the_command_line_are_masked_unless_asked_for(start, form):
    secrets = ["--password=hunter2", "--token", "hunter2", "postgres://ann:hunter2@db/shop"]
    pid = start("sh", "-c", "echo ready; read line", "sh", *secrets).pid
    assert "hunter2" not in stackdump(pid, "-f", form).stdout
    if form in ("text", "json"):
        assert "ann:***@db" in stackdump(pid, "-f", form).stdout
        assert stackdump(pid, "-f", form, "--args").stdout.count("hunter2") == 3
