"""Java's frames, locks and virtual threads, against what the JVM says itself."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.cores import kernel_core, read_core
from support.hangs import cycles, first_finding, pairs
from support.managed import line_marked, overwrite, warning_messages
from support.paths import IS_ARM
from support.processes import thread_states, wait_until
from support.programs import build, need
from support.reports import by_name, dump, dump_process, frames, functions, in_order, stackdump
from support.runtimes.jvm import SOURCES, command, jcmd, parse_places, places, thread_print, tool
from support.servers import http_recipe, serving
from support.versions import on_versions

WIDE = "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers"


def jvms(*rows, rest=()):
    return on_versions([rows[0], rows[-1]], rows[1:-1], rest, names=("version", "flags"))


ALL_CYCLES = pairs("monitor", "lock", "mixed", "init", "native")


def report_with(pid, expected):
    def look():
        report = dump(pid, "-n", "0", status=(0, 1))
        return report if cycles(report) == expected else None

    return wait_until(look, f"the cycles are {expected}", 20)


def start_hangs(start, version, flags="", **popen):
    library = build("jvm/mutex.c", "-shared", "-fPIC")
    target = start(*command(version, "Hangs", "-Xmx64m", *flags.split()), library, **popen)
    return target, report_with(target.pid, ALL_CYCLES)


@jvms(
    (8, "-XX:BiasedLockingStartupDelay=0 -Xbatch"),
    (11, "-XX:BiasedLockingStartupDelay=0"),
    (11, f"-XX:+UseParallelGC {WIDE}"),
    (17, "-XX:+UseSerialGC -Xint"),
    (17, "-XX:+UseZGC"),
    (17, "-XX:+UseG1GC -Xcomp -XX:TieredStopAtLevel=1"),
    (21, "-XX:+UseG1GC -XX:-TieredCompilation -Xbatch"),
    (21, "-XX:+UseZGC"),
    (21, "-XX:+UseZGC -XX:+ZGenerational -XX:+UnlockExperimentalVMOptions -XX:LockingMode=2"),
    (25, "-XX:+UseG1GC -Xbatch"),
    (25, f"-XX:+UseSerialGC -XX:LockingMode=1 {WIDE} -Xshare:off"),
    (25, "-XX:+UseParallelGC -XX:+UseCompactObjectHeaders"),
    (25, "-XX:+UseParallelGC -XX:LockingMode=0"),
    (25, "-XX:+UseZGC"),
    (24, "-XX:+UseG1GC -Xbatch"),
    (27, "-XX:+UseG1GC -Xbatch"),
    rest=[
        (8, f"-XX:+UseG1GC {WIDE} -Xcomp"),
        (8, "-XX:+UseConcMarkSweepGC -Xint"),
        (23, "-XX:+UseG1GC -Xbatch"),
        (23, "-XX:+UseZGC"),
        (24, "-XX:+UseZGC"),
        (26, "-XX:+UseG1GC -Xbatch"),
        (26, "-XX:+UseZGC"),
        (27, "-XX:+UseZGC"),
        (27, "-XX:+UseSerialGC -XX:-UseCompactObjectHeaders"),
    ],
)
def test_frames_waits_and_cycles(start, version, flags):
    target, _ = start_hangs(start, version, flags)
    process = dump_process(target.pid, "-n", "0")
    threads = by_name(process["threads"])
    expected = thread_print(version, target.pid)
    compared = [t for t in process["threads"] if expected.get(t["tid"])]
    assert len(compared) >= 16
    for thread in compared:
        assert places(process, thread) == expected[thread["tid"]], thread["runtime_name"]
    native = ["Java_Hangs_lockMutex", "Hangs.lockMutex", "java.lang.Thread.run"]
    native += ["start_thread"] * (len(tool(version, "java")) == 1)  # A root has no debug files.
    assert in_order(native, functions(process, threads["native 2"]))
    words = {
        "monitor 1": r"waiting for monitor Hangs\.class",
        "monitor 2": r"waiting for monitor Hangs\$Account@\w+",
        "lock 1": r"waiting for lock ReentrantReadWriteLock@\w+",
        "lock 2": r"waiting for lock ReentrantLock@\w+",
        "init 1": r"waiting for the initialization of class Hangs\$Logger",
        "wait": r"waiting in Object\.wait on a Hangs\$Account",
        "join": r"waiting in Thread\.join",
        "sleep, with a name that is long: größe 😀": r"sleeping in Thread\.sleep",
        "take": r"parked in LinkedBlockingQueue\.take",
    }
    for name, pattern in words.items():
        assert re.fullmatch(pattern, threads[name]["wait"]["description"]), name
    assert threads["join"]["wait"]["holders"][0]["tid"] == threads["wait"]["tid"]


def end_timed_waits(core):
    """As if each had just run out, like that of a monitor's waiter that wakes to look."""
    interrupted, timed_out = (code.to_bytes(8, "little", signed=True) for code in (-516, -110))
    with open(core, "r+b") as file:
        notes = file.read(1 << 20)
        assert interrupted in notes
        file.seek(0)
        file.write(notes.replace(interrupted, timed_out))


@pytest.mark.parametrize("version", [8, 25])
def test_stopped_and_from_a_core(start, tmp_path, version):
    small = "-XX:+UseSerialGC -XX:ReservedCodeCacheSize=16m -XX:CompressedClassSpaceSize=16m"
    target, report = start_hangs(start, version, small, cwd=tmp_path)
    live = report["processes"][0]
    line = line_marked(SOURCES / "Hangs.java", "monitors")
    assert f"in Hangs.monitors (Hangs.java:{line})" in stackdump(target.pid).stdout
    redacted = stackdump(target.pid, "--redact").stdout
    assert "java.lang.Thread.run" in redacted and not re.search("Hangs|Account", redacted)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(target.pid).values()) == {"T"}, "it stops")
    stopped = dump(target.pid, "-n", "0", check_target=False)
    os.kill(target.pid, signal.SIGCONT)
    report_with(target.pid, ALL_CYCLES)
    options = "-n", "0", "--debuginfo-path", os.readlink(f"/proc/{target.pid}/root")
    core = kernel_core(target, tmp_path)
    saved = read_core(core, *options)
    # On aarch64 the registers do not say how a call was interrupted.
    if not IS_ARM:
        end_timed_waits(core)
    awake = read_core(core, *options)
    # Since the stop, this wait has gone on in restart_syscall.
    sleeper = by_name(saved["processes"][0]["threads"])["sleep, with a name that is long: größe 😀"]
    assert sleeper["wait"]["description"] == "sleeping in Thread.sleep"
    for other in stopped, saved, awake:
        assert cycles(other).keys() == ALL_CYCLES.keys()
        (process,) = other["processes"]
        for name in "compiled", "monitor 1", "take":
            found = places(process, by_name(process["threads"])[name])
            assert found == places(live, by_name(live["threads"])[name]) != []


def test_a_jvm_that_is_stuck_at_a_safepoint(start):
    """The thread that spins is held, so the safepoint that jcmd asks for never comes."""
    target = start(*command(17, "Pool"), 4)
    spinner = by_name(dump_process(target.pid, status=(0, 1))["threads"])["main"]["tid"]
    hold = (
        f"import ctypes, os; ptrace = ctypes.CDLL(None).ptrace; ptrace(0x4206, {spinner}, 0, 0);"
        f"ptrace(0x4207, {spinner}, 0, 0); os.waitpid({spinner}, 0x40000000);"
        "print('ready', flush=True); input()"
    )
    start("/usr/bin/python3", "-c", hold)
    start(need("jcmd"), target.pid, "GC.run", ready=None)

    def at_safepoint():
        process = dump_process(target.pid, status=(0, 1), check_target=False)
        names = (functions(process, t) for t in process["threads"] if t["stack"] is not None)
        return any("SafepointSynchronize::begin()" in found for found in names) and process

    try:
        process = wait_until(at_safepoint, "the JVM waits for a safepoint")
    finally:
        Path(f"/tmp/.java_pid{target.pid}").unlink(missing_ok=True)
    found = functions(process, by_name(process["threads"])["Thread-3"])
    assert found.count("Pool.descend") == 21


def test_a_thread_that_spins_in_compiled_code_has_its_line(start):
    pid = start(*command(21, "Pool"), 1).pid
    place = f"Pool.main (Pool.java:{line_marked(SOURCES / 'Pool.java', 'spins')})"
    wait_until(lambda: place in first_finding(pid, "--check", "--stuck-for", "0.3s"), place, 20)


@jvms(
    (21, "-XX:+UseG1GC"),
    (21, "-XX:+UseZGC"),
    (25, "-XX:+UseSerialGC -Xint"),
    (25, "-XX:+UseParallelGC -XX:+UseCompactObjectHeaders"),
    (25, "-XX:+UseZGC"),
    (27, "-XX:+UseG1GC -Xbatch"),
    rest=[(version, "-XX:+UseG1GC -Xbatch") for version in (23, 24, 25, 26)]
    + [(27, "-XX:+UseZGC")],
)
def test_every_virtual_thread_with_its_whole_stack(start, tmp_path, version, flags):
    target = start(
        *command(version, "Virtuals", "-Xmx256m", "-XX:MaxJavaStackTraceDepth=0", *flags.split()),
        2000,
    )
    report_with(target.pid, pairs("monitor", "lock"))
    process = dump_process(target.pid, "-n", "0")
    jcmd(version, target.pid, "Thread.dump_to_file", "-format=json", tmp_path / "threads.json")
    containers = json.loads((tmp_path / "threads.json").read_text())["threadDump"]
    expected = {
        str(thread["tid"]): parse_places(thread["stack"])
        for container in containers["threadContainers"]
        for thread in container["threads"]
        if any("VirtualThread.run(" in line for line in thread["stack"][-1:])
    }
    assert len(expected) == 2007
    found = {fiber["id"]: places(process, fiber) for fiber in process["fibers"]}
    assert found.keys() == expected.keys()
    for key, stack in expected.items():
        assert found[key] == stack, key
    fibers = by_name(process["fibers"])
    assert functions(process, fibers["deep"]).count("Virtuals.descend") == 2001
    pinned = fibers["pinned"]
    assert pinned["sticky"] and pinned["wait"]["description"].startswith("pinned to its carrier")
    (carrier,) = (thread for thread in process["threads"] if thread["tid"] == pinned["tid"])
    assert "java.lang.VirtualThread.runContinuation" in functions(process, carrier, "own_stack")
    assert not fibers["deep"]["sticky"]


def assert_steps_are_true(stack):
    first_line = line_marked(SOURCES / "Churn.java", "step0")
    steps = [f for f in stack if ".step" in (f.get("function") or "")]
    names = [f"Churn$Steps.step{n}" for n in reversed(range(len(steps)))]
    assert [frame["function"] for frame in steps] == names
    assert all(f.get("line") in (None, first_line + int(f["function"][-1])) for f in steps)
    return len(steps)


@jvms(
    (8, "-XX:+UseParallelGC"),
    (21, "-XX:+UseParallelGC"),
    (25, "-XX:+UseZGC"),
    (27, "-XX:+UseG1GC"),
    rest=[(version, "-XX:+UseG1GC") for version in (11, 23, 24, 25, 26)],
)
def test_nothing_false_under_churn(start, version, flags):
    pid = start(*command(version, "Churn", "-Xmx256m", flags)).pid
    seen = whole = 0
    for _ in range(15):
        report = dump(pid, status=(0, 1))
        (process,) = report["processes"]
        assert not [f for f in report["findings"] if f["kind"] != "pileup"]
        for task in process["threads"] + process["fibers"]:
            if task["stack"] is not None and process["stacks"][task["stack"]]["end"] == "outermost":
                seen += assert_steps_are_true(frames(process, task))
        for thread in process["threads"]:
            if thread["name"].startswith("a thread"):
                assert thread.get("runtime_name", "a thread that ").startswith("a thread that ")
        is_whole = "fibers_incomplete" not in warning_messages(process)
        assert not is_whole or len(process["fibers"]) == (101 if version >= 21 else 0)
        whole += is_whole
    assert seen and whole


def pretend_to_be(pid, major):
    """Rewrites the version that the JVM publishes."""
    expression = f"set var *(int *)&'Abstract_VM_Version::_vm_major_version' = {major}"
    subprocess.run([need("gdb"), "-batch", "-p", str(pid), "-ex", expression], check=True)


@pytest.mark.x86_only  # The guest has no debug file for gdb to find the variable in.
def test_a_newer_jvm_is_read_only_if_its_classes_decode(start):
    """11 has an older form of the lists of fields, which stands for one that is not known."""
    for version, status in (25, 0), (11, 1):
        target = start(*command(version, "Pool"), 1)
        pretend_to_be(target.pid, 99)
        process = dump_process(target.pid, status=(status, 1))
        assert ("jvm_unsupported" in warning_messages(process)) == bool(status)


def test_a_field_that_a_build_lacks_costs_one_feature(start):
    target, _ = start_hangs(start, 17)
    overwrite(target.pid, "libjvm.so", b"\0_total_collections\0", b"\0_gone")
    report = dump(target.pid, status=(1,))
    (process,) = report["processes"]
    assert "thread names" in warning_messages(process)["jvm_unsupported"]
    assert ("monitor 1", "monitor 2") in cycles(report)
    assert "Hangs.locks" in functions(process, by_name(process["threads"])["lock 1"])


SERVER_XML = """<Server port="-1"><Service name="Catalina">
<Connector address="127.0.0.1" port="{port}" maxKeepAliveRequests="-1"/>
<Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
</Service></Server>"""
WEB_XML = """<web-app><servlet><servlet-name>files</servlet-name>
<servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class></servlet>
<servlet-mapping><servlet-name>files</servlet-name><url-pattern>/</url-pattern></servlet-mapping>
</web-app>"""


def tomcat(directory, port):
    home = "/usr/share/tomcat10"
    for name in "conf", "webapps/ROOT":
        (directory / name).mkdir(parents=True)
    (directory / "conf/server.xml").write_text(SERVER_XML.format(port=port))
    (directory / "conf/web.xml").write_text(WEB_XML)
    (directory / "webapps/ROOT/body").write_bytes(b"x" * (1 << 20))
    places = [f"-Dcatalina.home={home}", f"-Dcatalina.base={directory}"]
    path = f"{home}/bin/bootstrap.jar:{home}/bin/tomcat-juli.jar"
    main = "org.apache.catalina.startup.Bootstrap"
    return http_recipe(port, "", need("java"), "-XX:-UsePerfData", *places, "-cp", path, main)


def test_tomcat_has_no_finding_idle_or_busy():
    with serving(tomcat) as server:
        with server.under_load() as load:
            for _ in range(10):
                assert not dump(server.pid, "--check", status=(0, 1))["findings"]
        report = dump(server.pid, "--check", status=(0, 1))
    assert load.errors == 0 and not report["findings"]
    (process,) = report["processes"]
    main = by_name(process["threads"])["main"]
    assert "org.apache.catalina.core.StandardServer.await" in functions(process, main)
