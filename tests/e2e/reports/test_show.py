"""`stackdump show`: reading stored reports, merging them, and naming their frames."""

import bz2
import gzip
import io
import json
import lzma
import re
import shutil
import subprocess
import zipfile

import jsonschema
import pytest
from support.commands import resting, wait_at_rest
from support.paths import ROOT
from support.programs import build, need
from support.reports import dump, frames, functions, parse_report, stackdump, thread_named
from support.stored import EVERY_FIELD, FORMATS, compact, on_host

SCHEMA = json.loads((ROOT / "schema" / "report.schema.json").read_text())


def dump_scene(program, *arguments):
    with resting(program, *arguments) as pid:
        return dump(pid)


@pytest.fixture(scope="module")
def healthy():
    return dump_scene(build("report/scenes.c"), "pool")


@pytest.fixture(scope="module")
def stuck():
    return dump_scene(build("report/scenes.c"), "stuck")


@pytest.fixture
def show(tmp_path):
    """Shows files with these contents, named 0.json, 1.json…"""

    def show_contents(contents, *arguments):
        names = [f"{number}.json" for number in range(len(contents))]
        for name, content in zip(names, contents, strict=True):
            (tmp_path / name).write_bytes(content if type(content) is bytes else compact(content))
        return stackdump("show", *arguments, *names, cwd=tmp_path)

    return show_contents


def without_times(text):
    return re.sub(r", for \d+ s", "", " ".join(text.partition("\n\n")[2].split()))


def hosts(result):
    return [process["host"] for process in parse_report(result.stdout)["processes"]]


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def described_keys(schema):
    if not isinstance(schema, dict):
        return set()
    return set(schema.get("properties", ())).union(*map(described_keys, schema.values()))


def test_json_survives_a_round_trip(show, stuck):
    every_field = json.loads(EVERY_FIELD.read_text())
    assert keys_in(every_field) == described_keys(SCHEMA)
    for report, status in ((every_field, 1), (stuck, 0)):
        result = show([report], "-fjson")
        assert (parse_report(result.stdout), result.returncode) == (report, status)


def without_libcs_detail(text):
    """A live text report reads neither libc's lines nor its inlined calls, which shift numbers."""
    return re.sub(r"#\d+|\(\+\d+ folded\)|\S+\.[chS]:\d+(?=\s+libc\.so)", "", text)


@pytest.mark.parametrize(
    ("options", "trim"),
    [(["--all-frames"], str), ([], without_libcs_detail)],
    ids=["all", "folded"],
)
def test_a_stored_report_reads_like_the_live_one(start, show, options, trim):
    target = start(build("report/scenes.c"), "stuck")
    wait_at_rest(target.pid)
    live = stackdump(target.pid, *options).stdout
    wait_at_rest(target.pid)
    stored = show([dump(target.pid)], "--check", *options)
    assert without_times(trim(stored.stdout)) == without_times(trim(live))
    assert stored.returncode == 3


def test_keys_and_values_of_a_later_version_are_ignored(show, healthy):
    report = on_host(healthy, "later")
    process = report["processes"][0]
    report["moon"] = process["threads"][0]["moon"] = {"phase": [1]}
    process["threads"][0]["state"] = process["stacks"][0]["end"] = "eclipsed"
    jsonschema.validate(report, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        parse_report(json.dumps(report))
    result = show([report])
    assert "2 of 3 distinct stacks are complete. Incomplete: 1 unknown." in result.stdout


def test_hosts_merge_with_the_odd_one_out_first(show, healthy, stuck):
    reports = [
        on_host(stuck if n == 77 else healthy, f"node{n:03}", n << 21) for n in range(1, 129)
    ]
    text = " ".join(re.sub(r"Overview\n(.+\n)+", "", show(reports).stdout).split())
    assert text.startswith("scenes: 128 processes on node[001-128] 1,282 threads")
    assert re.search(r"Found in scenes \(pid \d+\) on node077: DEADLOCK", text)
    entries = re.findall(r'([\d,]+ threads "[^:]*?)(?: \([\d, -]+\))? in ([^:]*):', text)
    assert [(who, re.sub(r"pid \d+", "pid", where)) for who, where in entries] == [
        ('2 threads "flush", "ingest"', "scenes (pid) on node077"),
        ('128 threads "scenes"', "128 processes on node[001-128]"),
        ('128 threads "loner"', "128 processes on node[001-128]"),
        ('1,024 threads "worker-[0-7]"', "128 processes on node[001-128]"),
    ]
    assert text.endswith("All 4 distinct stacks are complete.")


@pytest.mark.parametrize("name", ["text", "tree", "html"])
def test_what_hosts_share_is_said_once_with_the_hosts(show, stuck, name):
    reports = [on_host(stuck, f"n{n}") for n in (1, 2, 3, 5)]
    for report in reports[1:]:
        report["processes"][0]["warnings"] = [{"code": "odd", "message": "it is odd"}]
    text = show(reports, "-f", name).stdout
    assert text.lower().count("deadlock between") == 1
    assert "Found in 4 processes on n[1-3,5], such as" in text
    assert text.count("it is odd") == 1 and "in 3 processes on n[2-3,5]: it is odd" in text


def test_no_group_says_where_each_finding_is(show, stuck):
    text = show([on_host(stuck, "a"), on_host(stuck, "b")], "--no-group", "--all-frames").stdout
    assert text.count("#0 ") == 24
    assert re.findall(r"Found at .* UTC in scenes .* on (\w):\nDEADLOCK", text) == ["a", "b"]


def test_filters_apply_to_merged_reports(show, healthy):
    text = show([on_host(healthy, "a"), on_host(healthy, "b")], "--match=loner").stdout
    assert "2 of 20 threads" in text and "loner_main" in text and "worker_main" not in text


def test_dumps_of_one_process_are_compared_not_added_up(start, show):
    target = start(build("report/scenes.c"), "stuck")
    wait_at_rest(target.pid)
    first = dump(target.pid)
    wait_at_rest(target.pid)
    second = dump(target.pid)
    text = show([second, first, second]).stdout
    assert "12 threads" in text and "3 dumps within" in text and "8 threads" in text
    assert text.count("DEADLOCK") == 1 and "STUCK" in text

    for name in ("tree", "html"):
        text = show([first, second], "-f", name).stdout
        assert "(the last of 2 dumps): 12 threads" in text
        assert text.lower().count("deadlock between") == 1
    # Flame graphs and pt-pmp take each dump for a sample.
    assert re.search(r"worker_main.* 16$", show([first, second], "-ffolded").stdout, re.M)

    first["processes"][0]["warnings"] = [{"code": "cut", "message": "cut", "incomplete": True}]
    for name in set(FORMATS) - {"json"}:
        result = show([first, second], "-f", name)
        assert result.returncode == 1
        assert "1 earlier dump is incomplete" in result.stdout + result.stderr, name

    second["findings"] = []
    assert "but not in the last dump:\nDEADLOCK" in show([first, second]).stdout


def test_frames_are_named_by_build_id(show, tmp_path, monkeypatch):
    program = build("report/scenes.c")
    stripped = tmp_path / "scenes"
    subprocess.run([need("strip"), "-o", stripped, program], check=True)
    bare, expected = dump_scene(stripped, "deep", 20), dump_scene(program, "deep", 20)
    (process,) = bare["processes"]
    assert "parse_expr" not in functions(process, thread_named(process, "deep"))

    build_id = next(m["build_id"] for m in process["modules"] if m["path"] == str(stripped))
    debug_file = tmp_path / "debug" / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)

    def places(report):
        (process,) = report["processes"]
        keys = ("function", "file", "line", "inlined", "offset")
        return [[f[key] for key in keys] for f in frames(process, thread_named(process, "deep"))]

    def named():
        return parse_report(show([bare], "-fjson", "--debuginfo-path=debug").stdout)

    shutil.copy(build("report/scenes.c", "-O1"), debug_file)
    assert places(named()) == places(bare), "another build's names were used"
    subprocess.run([need("objcopy"), "--only-keep-debug", program, debug_file], check=True)
    assert places(named()) == places(expected)
    assert str(stripped) not in str(named()["processes"][0]["warnings"])

    served = tmp_path / "server" / "buildid" / build_id / "debuginfo"
    served.parent.mkdir(parents=True)
    debug_file.rename(served)
    monkeypatch.setenv("DEBUGINFOD_URLS", (tmp_path / "server").as_uri())
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    assert places(named()) == places(bare), "the server was asked without --debuginfod"
    assert places(parse_report(show([bare], "-fjson", "--debuginfod").stdout)) == places(expected)


def through_jq(*arguments):
    def run(a, b):
        return subprocess.check_output([need("jq"), *arguments], input=a + b)

    return run


def zipped(*contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.json", content)
    return packed.getvalue()


FORMS = {
    "lines": lambda a, b: a + b,
    "joined": lambda a, b: a.strip() + b.strip(),
    "gzip": lambda a, b: gzip.compress(a + b),
    "joined gzip": lambda a, b: gzip.compress(a) + gzip.compress(b),
    "xz": lambda a, b: lzma.compress(a + b),
    "bzip2": lambda a, b: bz2.compress(a + b),
    "zstd": lambda a, b: subprocess.check_output([need("zstd")], input=a + b),
    "zip": zipped,
    "gzip and plain": lambda a, b: gzip.compress(a) + b,
    "byte-order marks": lambda a, b: b"\xef\xbb\xbf" + a + b"\xef\xbb\xbf" + b,
    "crlf": lambda a, b: through_jq(".")(a, b).replace(b"\n", b"\r\n"),
    "utf-16": lambda a, b: (a + b).decode().encode("utf-16"),
    "jq sorted": through_jq("-S", "--tab", "."),
    "jq array": through_jq("-s", "."),
    "jq without nulls": through_jq("del(.. | nulls)"),
    "space in the time": through_jq('.processes[].time |= sub("T"; " ")'),
    "clush labels": lambda a, b: b"a: " + a + b"b: " + b,
    "login banner": lambda a, b: b"Authorized use only.\n\n" + a + b + b"Connection closed.\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_have_them(show, stuck, form):
    reports = [on_host(stuck, "größe"), on_host(stuck, "b")]
    result = show([FORMS[form](*map(compact, reports))], "-fjson")
    merged = parse_report(result.stdout)
    assert merged["processes"] == [report["processes"][0] for report in reports]
    assert [finding["tasks"][0]["process"] for finding in merged["findings"]] == [0, 1]
    assert result.returncode == 0 and bool(result.stderr) == (form == "login banner")


def changed(path, value):
    def change(text):
        report = inner = json.loads(text)
        *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        for key in parents:
            inner = inner[key]
        inner[last] = value
        return compact(report)

    return change


FRAME = "processes.0.stacks.0.frames.0"
FAULTS = [
    ("is empty", lambda text: b""),
    ("cut off", lambda text: text[:1000]),
    ("compressed data ends early", lambda text: gzip.compress(text)[:300]),
    ("damaged gzip", lambda text: gzip.compress(text)[:-8] + bytes(8)),
    ("damaged compressed data", lambda text: lzma.compress(text)[:-40] + bytes(40)),
    ("checksum is wrong", lambda text: gzip.compress(text, 0).replace(b'"pid":', b'"pad":') * 2),
    ("not a JSON report", lambda text: b"server (pid 42) on web-3\n\033[2J"),
    ("not a stackdump report", lambda text: b'{"schema": 1, "name": "other"}'),
    ("not a stackdump report", lambda text: b"[]"),
    ("malformed", lambda text: text.replace(b'"pid":', b'"pid"', 1)),
    ("nested too deeply", lambda text: b"[" * 100000),
    ("too large", lambda text: b"[" + b"{}," * 5_000_000 + b"{}]"),
    ("not a version", changed("schema", "one")),
    ("schema 2", changed("schema", 2)),
    ("threads[1].stack refers to", changed("processes.0.threads.1.stack", 99)),
    ("threads[1] is not an object", changed("processes.0.threads.1", None)),
    ("pid is not a whole number", changed("processes.0.pid", -1)),
    ("time is not a time", changed("processes.0.time", "yesterday")),
    ("build_id is not in", changed("processes.0.modules.0.build_id", "../../etc")),
    ("frames[0].module refers to", changed(f"{FRAME}.module", 99)),
    ("pc is not an address", changed(f"{FRAME}.pc", "main")),
    ("repeat overlaps", changed(f"{FRAME}.repeat", {"frames": 99, "times": 2})),
    ("repeat makes the stack deeper", changed(f"{FRAME}.repeat", {"frames": 2, "times": 2**26})),
]


@pytest.mark.parametrize(("cause", "damage"), FAULTS, ids=[cause for cause, _ in FAULTS])
def test_a_bad_file_is_named_and_the_others_are_shown(show, healthy, cause, damage):
    result = show([damage(compact(healthy)), on_host(healthy, "good")], "-fjson")
    assert (result.returncode, hosts(result)) == (1, ["good"])
    assert re.search(rf"^stackdump: 0\.json.*{re.escape(cause)}", result.stderr, re.M)
    assert "\033" not in result.stderr
    assert any(cause in warning["message"] for warning in json.loads(result.stdout)["warnings"])


def test_a_cut_line_costs_only_itself(show, healthy):
    first, cut, last = (compact(on_host(healthy, host)) for host in ("a", "b", "c"))
    pieces = [cut[:end] + ending for end in range(20, 600, 47) for ending in (b"", b"\n")]
    pieces.append(cut[500:])
    result = show([first + piece + last for piece in pieces], "-fjson")
    assert (result.returncode, hosts(result)) == (1, ["a", "c"] * len(pieces))
    assert set(re.findall(r"(\d+)\.json, line", result.stderr)) == set(map(str, range(len(pieces))))


def paths_in(value, path=""):
    items = (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    )
    for key, item in items:
        yield f"{path}{key}"
        yield from paths_in(item, f"{path}{key}.")


@pytest.fixture(scope="module")
def emptied_reports(tmp_path_factory):
    """A directory with a report for each field and each kind of nothing that it could hold."""
    directory, original = tmp_path_factory.mktemp("emptied"), json.loads(EVERY_FIELD.read_text())
    original["processes"][0]["stacks"][0]["frames"][3]["repeat"]["times"] = 3
    for number, path in enumerate(paths_in(original)):
        text = compact(on_host(original, f"host{number}"))
        reports = [changed(path, nothing)(text) for nothing in (None, [], "")]
        (directory / f"{number}.json").write_bytes(b"".join(reports))
    return directory


@pytest.mark.parametrize("options", [[], ["--redact", "--match=.", "--debuginfo-path=/nowhere"]])
@pytest.mark.parametrize("name", FORMATS)
def test_any_field_may_be_emptied(emptied_reports, name, options):
    result = stackdump("show", "-f", name, *options, emptied_reports)
    assert result.returncode == 1 and "__lll_lock_wait" in result.stdout
    assert "(null)" not in result.stdout


def test_no_report_at_all(tmp_path):
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(2 << 30)
    (tmp_path / "empty").mkdir()
    result = stackdump("show", "absent", "huge", "empty", "-", input="", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    causes = ["absent cannot be read", "huge is too large", "no .json file", "input is empty"]
    assert all(
        cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True)
    )
    assert stackdump("show").returncode == 64


def test_a_directory(tmp_path, healthy):
    (tmp_path / "n10.json.gz").write_bytes(gzip.compress(compact(on_host(healthy, "n10"))))
    (tmp_path / "n9.json").write_bytes(compact(on_host(healthy, "n9")))
    (tmp_path / "notes.txt").write_text("not a report")
    result = stackdump("show", "-fjson", tmp_path)
    assert (result.returncode, hosts(result)) == (0, ["n9", "n10"])


def test_findings_follow_their_process_when_others_are_taken_out(show, healthy, stuck):
    both = json.loads(show([healthy, stuck], "-fjson").stdout)
    for kept, findings in ((0, 0), (1, 1)):
        result = show([{**both, "processes": [both["processes"][kept]]}])
        assert result.stdout.count("DEADLOCK") == findings
