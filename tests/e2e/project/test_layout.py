"""The rules of the source tree that a compiler does not check."""

import graphlib
import re
import subprocess

import pytest
from support.paths import ROOT
from support.programs import need

SOURCE = ROOT / "src"
FILES = sorted(SOURCE.rglob("*.[ch]"))


def folder_of(path):
    return path.relative_to(SOURCE).parts[0]


def files_matching(pattern):
    return [path for path in FILES if re.search(pattern, path.read_text(), re.MULTILINE)]


def test_a_folder_includes_only_those_above_it():
    order = re.findall(r"subdir\('(\w+)'\)", (SOURCE / "meson.build").read_text())
    assert {folder_of(path) for path in FILES} == set(order)
    for path in FILES:
        for included in re.findall(r'^#include "([^"/]+)/', path.read_text(), re.MULTILINE):
            if included != "stackdump":
                assert order.index(included) <= order.index(folder_of(path)), (path, included)


def test_only_capture_calls_ptrace():
    assert {folder_of(path) for path in files_matching(r"\bptrace\(PTRACE")} == {"capture"}


def test_only_arch_tests_for_the_architecture():
    users = files_matching(r"^#\s*(if|elif).*__(x86_64|aarch64)__")
    assert {folder_of(path) for path in users} <= {"arch"}


def test_only_a_machines_own_files_name_it_or_its_registers():
    users = files_matching(r"\b(EM_|R_)?(X86_64|AARCH64)(_\w+)?\b")
    assert [p for p in users if folder_of(p) != "arch" and p.parent.name != "machine"] == []


def test_no_two_files_include_each_other():
    uses = {}
    for path in FILES:
        unit = str(path.relative_to(SOURCE).with_suffix(""))
        included = re.findall(r'^#include "(.*)\.h"', path.read_text(), re.MULTILINE)
        uses.setdefault(unit, set()).update(set(included) - {unit})
    graphlib.TopologicalSorter(uses).prepare()


def test_only_runtimes_knows_a_runtime_by_name():
    names = r"\b(julia|golang|goroutine|dotnet|coreclr|hotspot|jvm|java|python|ruby|php|v8|tokio)"
    for path in FILES:
        code = re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.DOTALL)
        if folder_of(path) != "runtimes":
            assert not re.findall(names + r'|"go"|"runtime\.', code, re.IGNORECASE), path


def test_a_folder_can_be_scanned_at_a_glance():
    for root in SOURCE, ROOT / "tests" / "e2e":
        for folder in {path.parent for path in root.rglob("*") if path.suffix in (".c", ".py")}:
            units = {path.stem for path in folder.iterdir() if path.suffix in (".c", ".h", ".py")}
            assert len(units) <= 24, folder


@pytest.mark.parametrize("page", sorted(ROOT.glob("man/*.1")), ids=lambda page: page.name)
def test_man_pages_are_well_formed(page):
    result = subprocess.run([need("mandoc"), "-Tlint", "-Wwarning", page], capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"")


def test_the_worked_example_compiles():
    page = (ROOT / "docs" / "adding-a-runtime.md").read_text()
    code = "".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL))
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-fsyntax-only", f"-I{SOURCE}"]
    subprocess.run([need("gcc"), *flags, "-xc", "-"], input=code, text=True, check=True)
    assert "toy_runtime" in code
