"""The rules of the source tree that a compiler does not check."""

import re

from support.paths import ROOT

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
