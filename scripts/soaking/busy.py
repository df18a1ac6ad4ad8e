"""Busy programs whose only possible call chains are known, and which exit if a read is short."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from support.processes import Target
from support.runtimes.call_trees import CallTree, call_trees

from soaking.subjects import Subject, Trial


def tree_subject(language: str, threads: int) -> Subject:
    tree = CallTree(language, threads)

    @contextmanager
    def start(caller: Any) -> Iterator[Trial]:
        with Target(*tree.install(caller.directory), cwd="/", **caller.user) as target:
            target.read_until()
            yield Trial(target)

    def is_wrong(report: Any) -> bool:
        return bool(tree.chains(report["processes"][0])[1]) or any(
            finding["kind"] not in ("pileup", "chain") for finding in report["findings"]
        )

    return Subject(f"{language} tree, {threads} running", start, is_wrong=is_wrong)


def busy_subjects() -> list[Subject]:
    return [tree_subject(language, threads) for language, threads in call_trees()]
