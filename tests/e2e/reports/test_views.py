"""The formats tree, folded, html, eu-stack and gdb, and the links that stand in for other tools."""

import json
import re
import subprocess

import pytest
from support.browser import in_browser
from support.commands import resting, start_scenes, tid_named, wait_at_rest
from support.elf import copy, run
from support.paths import STACKDUMP
from support.programs import build, need
from support.reports import dump, stackdump
from support.stored import EVERY_FIELD, FORMATS

MARKUP = "</script><img src=x onerror=document.title='owned'>;<!--<script>&amp;"
THREADS, FIBERS, DEPTH = 6, 4, 50


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    # Without DWARF, so that the symbol is the function's name.
    program = copy(build("views/garden.c", "-g0"), tmp_path_factory.mktemp("garden") / "garden")
    run("objcopy", "--redefine-sym", "marked_up=" + "?" * 80, program)
    program.write_bytes(program.read_bytes().replace(b"?" * 80, MARKUP.encode().ljust(80, b"\0")))
    with resting(program) as pid:
        yield pid


@pytest.fixture(scope="module")
def server():
    with resting(build("hung_server.c")) as pid:
        yield pid


@pytest.fixture(scope="module")
def chain():
    with resting(build("symbols/chain.c")) as pid:
        yield pid


def show(pid, form, *arguments):
    # An earlier dump has woken the threads.
    wait_at_rest(pid)
    result = stackdump("-p", pid, "-f", form, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    assert "\033" not in result.stdout
    return result.stdout


def show_stored(report, form, status=0):
    result = stackdump("show", "-f", form, "-", input=json.dumps(report))
    assert result.returncode == status, result.stderr
    return result


def test_tree_merges_common_callers(garden):
    tree = show(garden, "tree")
    assert f"{THREADS} threads, {FIBERS} fibers" in tree.splitlines()[0]
    assert len(re.findall(r"\bstart_thread\b", tree)) == 1
    assert re.search(r"^ 5  \S*clone3?\b", tree, re.M)
    assert re.search(r"^ 4  └─ work\b.*\n 1     ├─ descend", tree, re.M)
    assert f"descend ({DEPTH - 1} times)" in tree
    assert re.search(r'● 3 threads "worker" \([\d, -]+\): in pause', tree)
    assert f"● {FIBERS} fibers: parked" in tree
    assert show(garden, "tree", "--no-group").count("●") == THREADS + FIBERS


def test_tree_starts_with_the_findings_and_spans_processes(server, chain):
    tree = show(server, "tree", "-p", chain)
    assert tree.index("DEADLOCK") < tree.index("add_row")
    assert re.search(r"^10  \S*clone3?\b", tree, re.M)
    assert f"of chain (pid {chain})" in tree and f'8 threads "worker" (pid {server})' in tree


def parse_folded(text):
    lines = [line.rpartition(" ") for line in text.splitlines()]
    counts = {tuple(path.split(";")): int(count) for path, _, count in lines}
    assert len(counts) == len(lines)
    return counts


def test_folded_counts_each_task_once(garden):
    counts = parse_folded(show(garden, "folded"))
    assert sum(counts.values()) == THREADS + FIBERS
    assert [
        n for path, n in counts.items() if path[1:5] == ("start_thread", "work", "idle", "park")
    ] == [3]
    assert [path.count("descend") for path in counts if "descend" in path] == [DEPTH]
    assert [n for path, n in counts.items() if "fiber_body" in path] == [FIBERS]
    assert any(MARKUP.replace(";", ":") in path for path in counts)
    assert set(parse_folded(show(garden, "folded", "--no-group")).values()) == {1}


def test_a_thread_on_a_fiber_has_both_stacks_in_every_format():
    with resting(build("views/on_fibers.c")) as pid:
        for form in FORMATS:
            text = show(pid, form)
            assert "run_scheduler" in text and "fiber_body" in text, form
        counts = parse_folded(show(pid, "folded"))
        for function in ("run_scheduler", "fiber_body"):
            assert [count for path, count in counts.items() if function in path] == [2]
        assert sum(counts.values()) == 5
        assert len(parse_folded(show(pid, "folded", "--no-group"))) == 5
        assert ", each on a fiber: in pause" in show(pid, "tree")


def test_views_of_a_report_with_every_field():
    report = json.loads(EVERY_FIELD.read_text())
    process = report["processes"][0]
    process["time"] = None
    del process["profile"]  # A flame graph has the hidden frames too.
    process["fibers"][0].update(state="parked", wait={"kind": "channel", "object": "jobs"})
    for form in ("tree", "html"):
        text = show_stored(report, form, status=1).stdout
        assert "on secret-host: 3 of 5 threads, 5 of 6 fibers" in text
        assert "(exited); the fiber is waiting for channel jobs" in text
        assert "uninterruptible, in read" in text
        # The round's other frame is a hidden one, so what follows is no part of the recursion.
        assert " (5,000 times)" in text and "secret_dispatch" not in text
    assert "(Fiber secret-id):\n" in show_stored(report, "gdb", status=1).stdout


@pytest.mark.parametrize(
    "form, mark",
    [
        ("tree", "[callers unknown"),
        ("folded", "[incomplete];"),
        ("gdb", "Backtrace stopped"),
        ("eu-stack", "TID"),
    ],
)
def test_an_incomplete_stack_does_not_pass_for_whole(chain, form, mark):
    report = dump(chain)
    process = report["processes"][0]
    process["stacks"][0]["end"] = "unreadable"
    process["warnings"] = [{"code": "stack_incomplete", "message": "it is cut", "incomplete": True}]
    result = show_stored(report, form, status=1)
    assert mark in result.stdout
    assert "it is cut" in (result.stdout if form == "tree" else result.stderr)


@pytest.mark.parametrize("form", ["tree", "folded", "html", "eu-stack", "gdb"])
def test_recursion_is_not_written_out_without_end(garden, form):
    report = dump(garden)
    process = report["processes"][0]
    (deep,) = (thread["stack"] for thread in process["threads"] if thread["name"] == "deep")
    (repeat,) = (
        frame["repeat"] for frame in process["stacks"][deep]["frames"] if frame.get("repeat")
    )
    repeat["times"] = 50_000_000
    assert len(show_stored(report, form).stdout) < 100_000_000


def by_thread(text):
    parts = re.split(r"^TID (\d+):\n", text, flags=re.M)
    return parts[0], dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))


def test_eu_stack_format_is_eu_stacks(server):
    assert show(server, "eu-stack") == run("eu-stack", "-p", server, text=True)


def test_each_fiber_has_a_tid_line_of_its_own(garden):
    text = show(garden, "eu-stack")
    heading, stacks = by_thread(text)
    assert heading == f"PID {garden} - process\n" and len(stacks) == THREADS + FIBERS
    assert [tid > 4194304 for tid in stacks if "fiber_body" in stacks[tid]] == [True] * FIBERS
    assert text.count(" descend\n") == DEPTH
    assert all(
        re.fullmatch(r"TID \d+:|#\d+ +0x[0-9a-f]{16}( .+)?", x) for x in text.splitlines()[1:]
    )


def pt_pmp(tmp_path, text):
    (tmp_path / "stacks").write_text(text)
    lines = run("pt-pmp", tmp_path / "stacks", text=True).splitlines()
    return {path: int(count) for count, path in (line.split(maxsplit=1) for line in lines)}


def test_gdb_format_is_gdbs(tmp_path, server):
    def without_details(text):
        lines = [line for line in text.splitlines() if line.startswith("#")]
        return [re.sub(r" \(.*\) at .*?([^/]*)$", r" at \1", line) for line in lines]

    command = ["-q", "-batch", "-nx", "-p", server, "-ex", "thread apply all bt"]
    theirs = run("gdb", *command, text=True, stderr=subprocess.DEVNULL)
    wait_at_rest(server)
    ours = show(server, "gdb")
    assert re.findall(r"^Thread (\d+) .*?LWP (\d+)", ours, re.M) == re.findall(
        r"^Thread (\d+) .*?LWP (\d+)", theirs, re.M
    )
    # gdb adds frames for tail calls, which shifts the numbers.
    own = [
        re.findall(r"^#\d+ +(.*hung_server.c:\d+)", "\n".join(without_details(x)), re.M)
        for x in (ours, theirs)
    ]
    assert own[0] == own[1] and len(own[0]) >= 11
    assert sorted(pt_pmp(tmp_path, ours).values()) == [1, 1, 1, 8]


def test_pt_pmp_reads_threads_and_fibers(tmp_path, garden):
    text = show(garden, "gdb")
    counts = pt_pmp(tmp_path, text)
    assert sum(counts.values()) == THREADS + FIBERS
    assert [count for path, count in counts.items() if ",park,idle,work,start_thread," in path] == [
        3
    ]
    assert [count for path, count in counts.items() if "fiber_body" in path] == [FIBERS]
    # What stackcollapse-gdb.pl needs: four fields in a frame, and a break before each heading.
    assert all(len(line.split()) >= 5 for line in text.splitlines() if line.startswith("#"))
    assert text.count("\n\nThread ") + 1 == THREADS + FIBERS


@pytest.fixture
def linked(tmp_path):
    def run_as(name, *arguments):
        if not (tmp_path / name).exists():
            (tmp_path / name).symlink_to(STACKDUMP)
        return stackdump(*arguments, program=tmp_path / name)

    return run_as


@pytest.mark.parametrize("flags", ["", "-1", "-q", "-a -m", "-b -r", "-s", "-n 2", "--mod -n0"])
def test_eu_stack_link_agrees_with_eu_stack(linked, chain, flags):
    arguments = [*flags.split(), "-p", chain]
    theirs = stackdump(*arguments, program=need("eu-stack"))
    wait_at_rest(chain)
    ours = linked("eu-stack", *arguments)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr.rpartition("/")[2])
    assert ours.returncode == theirs.returncode


@pytest.mark.parametrize("flags", ["-d", "-i", "-v"])
def test_eu_stack_link_with_names_from_dwarf(linked, chain, flags):
    # The C library's functions have a source name and a linkage name, and eu-stack takes the other.
    theirs = run("eu-stack", flags, "-p", chain, text=True)
    wait_at_rest(chain)
    ours = linked("eu-stack", flags, "-p", chain).stdout
    own = [re.search(r"^#1 .* main\b", text, re.M | re.S)[0] for text in (ours, theirs)]
    assert own[0] == own[1]


def test_eu_stack_link_on_one_thread_modules_and_a_core(linked, tmp_path, server, chain):
    tid = max(by_thread(show(server, "eu-stack"))[1])
    heading, stacks = by_thread(linked("eu-stack", "-1", "-p", tid).stdout)
    assert (heading, list(stacks)) == ("", [tid])

    libc = re.compile(r"^0x\w+-0x\w+ libc\.so\.6\n  \[\w+\]\n  /.*", re.M)
    theirs = run("eu-stack", "-l", "-p", chain, text=True)
    ours = linked("eu-stack", "-l", "-p", chain).stdout
    assert ours.startswith(f"PID {chain} - process module memory map\n")
    assert libc.search(ours)[0][:18] == libc.search(theirs)[0][:18]
    assert libc.search(ours)[0][38:] == libc.search(theirs)[0][38:]

    run("gcore", "-o", tmp_path / "core", chain, stderr=subprocess.DEVNULL)
    core = f"--core={tmp_path}/core.{chain}"
    assert linked("eu-stack", "-q", core).stdout == run("eu-stack", "-q", core, text=True)


def test_eu_stack_link_judges_only_the_one_thread(linked, start):
    pid = start_scenes(start, "smashed").pid
    for arguments, status in ([pid], 1), ([pid, "-1"], 0), ([tid_named(pid, "smashed"), "-1"], 1):
        result = linked("eu-stack", "-p", *arguments)
        assert (result.returncode, "ends early" in result.stderr) == (status, bool(status))


@pytest.mark.parametrize(
    "arguments, status",
    [
        ("", 64),
        ("-z", 64),
        ("--nope", 64),
        ("-p", 64),
        ("-p 4194305 2", 64),
        ("-p 4194305 -e x", 64),
    ]
    + [("-p 4194305", 2), ("--core /nowhere", 2), ("--help", 0), ("-?", 0), ("-V", 0)],
)
def test_eu_stack_link_statuses(linked, arguments, status):
    result = linked("eu-stack", *arguments.split())
    assert result.returncode == status
    assert result.stderr.startswith("eu-stack: ") if status else "stackdump" in result.stdout


@pytest.mark.parametrize("name", ["gstack", "pstack"])
def test_gstack_link(linked, name, chain, server):
    alone = linked(name, chain)
    assert alone.returncode == 0 and all(x.startswith("#") for x in alone.stdout.splitlines())
    assert re.search(r"^#2  0x\w{16} in inner \(\) at .*\n#3  middle \(\) at ", alone.stdout, re.M)
    lines = linked(name, server).stdout.splitlines()
    assert len([line for line in lines if not line.startswith("#")]) == 11
    assert lines[0].startswith("Thread 11 (")

    for arguments, message in [
        ([], f"Usage: {name} <process-id>\n"),
        ([4194305], "Process 4194305 not found.\n"),
        (["abc"], "Process abc not found.\n"),
    ]:
        result = linked(name, *arguments)
        assert (result.returncode, result.stdout, result.stderr) == (1, "", message)


def test_html_in_a_browser(tmp_path, server, garden):
    page = show(server, "html", "-p", garden)
    assert not re.search(r"<[^>]*\b(src|href)=", page.partition('id="report"')[0])
    seen = in_browser(
        tmp_path,
        page,
        """
        const seen = {
            title: document.title, findings: texts(".finding"), frames: texts(".frame"),
            tasks: texts(".task"), injected: all("img, #tree b").length,
            causes: texts(".box.cause .name"), edges: all(".edge.cause").length,
            found: [search("TAKE_JOBS"), search("ingest"), search("nothing"), search("")],
        };
        all("#collapse")[0].click();
        seen.collapsed = all(".frame").length;
        all("#expand")[0].click();
        return {...seen, expanded: all(".frame").length};
        """,
    )
    assert seen["title"].startswith("2 processes") and seen["injected"] == 0
    assert any(frame.startswith(MARKUP) for frame in seen["frames"])
    assert any(r'"<b>\x1b[1m' in task for task in seen["tasks"])
    assert len(seen["findings"]) == 1 and seen["findings"][0].startswith("deadlock between")
    assert sorted(re.search('"(.*)"', box)[1] for box in seen["causes"]) == ["flush", "ingest"]
    assert seen["edges"] == 2
    assert seen["found"] == ["8 tasks found", "1 task found", "0 tasks found", "21 tasks"]
    assert (seen["collapsed"], seen["expanded"]) == (0, len(seen["frames"]))


def test_html_stays_small_with_100000_fibers(tmp_path, garden):
    report = dump(garden)
    process = report["processes"][0]
    wait = {"kind": "mutex", "certain": True, "holders": [{"pid": garden, "tid": garden}]}
    model = {key: value for key, value in process["fibers"][0].items() if value is not None}
    process["fibers"] = [{**model, "id": f"f{n}x"} for n in range(100_000)]
    for fiber in process["fibers"][:1000]:
        fiber["wait"] = wait
    page = show_stored(report, "html").stdout
    assert len(page) < 8_000_000
    script = (
        'return [all("*").length, texts(".box .name"), search("fiber_body"), search("f99999x")];'
    )
    elements, boxes, *found = in_browser(tmp_path, page, script)
    assert elements < 1000 and "1,000 tasks" in boxes
    assert found == ["100,000 tasks found", "1 task found"]
