"""The text report, and the options that choose what a report shows."""

import json
import os
import re
import subprocess

import pytest
from support.commands import resting, wait_at_rest
from support.paths import ROOT
from support.programs import build, need
from support.reports import dump_process, frames, functions, stack_of, stackdump, thread_named
from support.stored import EVERY_FIELD, FORMATS

ANSI = re.compile(r"\033\[[\d;]*m")


@pytest.fixture(scope="module")
def pool():
    with resting(build("report/scenes.c"), "pool") as pid:
        yield pid


@pytest.fixture(scope="module")
def deep():
    with resting(build("report/scenes.c"), "deep", 50000) as pid:
        yield pid


def text_of(pid, *arguments):
    # An earlier dump has woken the threads.
    wait_at_rest(pid)
    result = stackdump("-p", pid, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def headings(text):
    return re.findall(r"^(?:Thread|\d+ threads) [^,].*", text, re.M)


def test_layout(pool):
    text = text_of(pool)
    lines = text.splitlines()
    assert re.fullmatch(rf"scenes \(pid {pool}\) on \S+, [\d-]{{10}} [\d:]{{8}} UTC", lines[0])
    assert lines[1].startswith("$ ") and lines[1].endswith("scenes pool")
    assert lines[2] == "10 threads, read without a pause"
    assert re.search(r"^  #\d  inlined_step \(inlined\) +scenes\.c:\d+ +scenes$", text, re.M)
    assert lines[-1] == "All 3 distinct stacks are complete."
    assert all(len(line) <= 100 and line == line.rstrip() for line in lines)


def test_equal_stacks_share_an_entry_and_rare_ones_come_first(pool):
    text = text_of(pool)
    main, loner, workers = headings(text)
    assert main.startswith(f'Thread {pool} "scenes": in read')
    assert re.fullmatch(r'Thread \d+ "loner": in pause', loner)
    ranges = re.search(r'8 threads "worker-\[0-7\]" \(([^)]*)\):\s+in\s+pause', text)[1]
    bounds = [part.split("-") for part in ranges.split(",")]
    listed = {tid for ends in bounds for tid in range(int(ends[0]), int(ends[-1]) + 1)}
    threads = dump_process(pool)["threads"]
    assert listed == {thread["tid"] for thread in threads if "worker" in thread["name"]}
    assert workers.startswith("8 threads") and text.count("worker_main") == 1


def test_no_group(pool):
    text = text_of(pool, "--no-group")
    assert len(headings(text)) == 10 and text.count("worker_main") == 8


def test_tid_keeps_only_that_thread_and_its_stack(pool):
    tid = thread_named(dump_process(pool), "worker-3")["tid"]
    text = text_of(pool, "--tid", tid)
    assert headings(text) == [f'Thread {tid} "worker-3": in pause']
    assert "1 of 10 threads" in text
    process = dump_process(pool, "--tid", f"{tid},{pool}")
    assert [thread["tid"] for thread in process["threads"]] == [pool, tid]
    assert len(process["stacks"]) == 2
    assert "worker_main" in functions(process, process["threads"][1])


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("^worker-[12]$", ["worker-1", "worker-2"]),
        ("inlined_step", ["loner"]),
        ("^main$|loner", ["loner", "scenes"]),
        ("targets", []),
    ],
)
def test_match(pool, pattern, names):
    process = dump_process(pool, "--match", pattern)
    assert sorted(thread["name"] for thread in process["threads"]) == names
    assert ("No task matches." in text_of(pool, "--match", pattern)) == (not names)


def test_recursion_is_folded(deep):
    process = dump_process(deep)
    thread = thread_named(process, "deep")
    assert len(stack_of(process, thread)["frames"]) < 15
    names = functions(process, thread)
    assert names.count("parse_expr") == names.count("parse_factor") == 50000
    text = text_of(deep)
    assert re.search(r"↳ frames \d-\d repeat 50,000 times", text)
    assert re.search(rf"#{names.index('deep_main')} +deep_main", text)


@pytest.mark.parametrize("limit", [1, 4, 8])
def test_max_frames_keeps_both_ends(deep, limit):
    process = dump_process(deep)
    whole = functions(process, thread_named(process, "deep"))
    process = dump_process(deep, "-n", limit)
    kept = frames(process, thread_named(process, "deep"))
    omitted = sum(frame.get("omitted", 0) for frame in kept)
    assert len(kept) == limit and limit + omitted == len(whole)
    assert kept[0]["function"] == whole[0] and (limit == 1 or kept[-1]["function"] == whole[-1])
    assert f"… {omitted:,} frames left out" in text_of(deep, "-n", limit)


def test_color_adds_nothing_but_color():
    plain = stackdump("show", EVERY_FIELD).stdout
    colored = stackdump("show", EVERY_FIELD, "--color", "always").stdout
    assert "\033" not in plain and "\033[33msecret_expr\033[0m" in colored
    assert ANSI.sub("", colored) == plain


def test_hostile_names_stay_inert(start, tmp_path):
    program = tmp_path / "hostile"
    symbol = b"await_job=\033]0;owned\a\xff<script>"
    objcopy = [need("objcopy"), "--strip-debug", "--redefine-sym", symbol]
    subprocess.run([*objcopy, build("report/scenes.c"), program], check=True)
    names = [b"\033[2J", b"a\nForged", b"\xff\xc3", '\u202e"\\\x9b'.encode(), "größe".encode()]
    target = start(program, "named", *map(os.fsdecode, names))

    for name in FORMATS:
        output = text_of(target.pid, "-f", name)
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]|\nForged", output), name
    text = text_of(target.pid, "--no-group")
    for shown in (r'"\x1b[2J"', r'"a\x0aForged"', r'"\xff\xc3"', r"\u202e", '"größe"'):
        assert shown in text
    assert r"\x1b]0;owned\x07\xff<script>" in text
    stored = {thread["name"] for thread in dump_process(target.pid)["threads"]}
    assert stored == {"hostile", "\033[2J", "a\nForged", r"\xff\xc3", '\u202e"\\\x9b', "größe"}


def test_every_field_in_words():
    text = stackdump("show", EVERY_FIELD).stdout
    expected = (ROOT / "tests" / "targets" / "report" / "every_field.txt").read_text()
    # The findings between the two have tests of their own.
    head, _, body = expected.partition("\n\n")
    assert text.startswith(head + "\n\n") and text.endswith(body)


def test_long_names_fit_the_page():
    report = json.loads(EVERY_FIELD.read_text())
    frame = report["processes"][0]["stacks"][1]["frames"][0]
    frame["function"] = "ns::table<" + "std::pair<std::string, int>, " * 40 + "int>::insert"
    text = stackdump("show", "-", input=json.dumps(report)).stdout
    assert "ns::table<…>::insert" in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_jq_recipe_of_the_docs(pool):
    recipe = re.search(r"jq -r '(.*?)'", (ROOT / "docs" / "report.md").read_text(), re.S)[1]
    report = text_of(pool, "-fjson")
    lines = subprocess.check_output([need("jq"), "-r", recipe], input=report, text=True)
    assert len(re.findall(r"^\d+ \w*pause$", lines, re.M)) == 9
