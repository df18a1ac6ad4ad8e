"""Generated busy programs whose only possible call chains are known.

Each is a tree of functions. A name spells its path, so step_0_2_1 is called only by step_0_2, and
from one line. Some leaves make a long read that a stop would cut short, and the program then exits.
"""

import random
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from ..guests.host import on_host
from ..programs import BUILT, c_compiler, made_once, need
from ..reports import frames
from .golang import go_environment

DEPTH = 5
READ_SIZE = 200_000


@dataclass
class Language:
    file: str
    head: str
    function: str  # opens one, given its name and the size of its locals
    call: str
    work: str  # given a number of turns
    read: str
    end: str
    tail: str  # given a number of threads
    command: Callable
    compile: Callable | None = None


LANGUAGES = {
    "c": Language(
        "tree.c",
        "#include <fcntl.h>\n#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\n"
        "static int source; static char buffer[{read_size}];",
        "__attribute__((noinline)) void {name}(void) {{ volatile char room[{size}] = {{0}};",
        "{name}();",
        "for (int i = 0; i < {turns}; i++) room[0]++;",
        "if (read(source, buffer, {read_size}) != {read_size}) _exit(9);",
        "room[0]++; }}",
        "static void *run(void *unused) {{ for (;;) step_0(); return unused; }}\n"
        'int main(void) {{ pthread_t t; source = open("/dev/urandom", O_RDONLY);\n'
        "for (int i = 1; i < {threads}; i++) pthread_create(&t, 0, run, 0);\n"
        'puts("ready"); fflush(stdout); run(0); }}',
        lambda directory: [directory / "tree"],
        lambda: [*c_compiler("gcc"), "-g", "-O2", "-pthread", "tree.c", "-o", "tree"],
    ),
    # The runtime signals its own threads, so a read may be short in any case. They park instead.
    "go": Language(
        "tree.go",
        'package main\nimport "os"\nvar sink int\nvar turn = make(chan int, 1)',
        "func {name}() {{ var room [{size}]byte; room[sink&0]++",
        "{name}()",
        "for i := 0; i < {turns}; i++ {{ room[i&7]++ }}",
        "turn <- 1; for i := 0; i < 9000; i++ {{ room[i&7]++ }}; <-turn",
        "sink += int(room[0]) }}",
        "func run() {{ for {{ step_0() }} }}\n"
        "func main() {{ for i := 1; i < {threads}*{threads}; i++ {{ go run() }}\n"
        'os.Stdout.WriteString("ready\\n"); run() }}',
        lambda directory: [directory / "tree"],
        lambda: [need("go"), "build", "-buildvcs=false", "-o", "tree", "tree.go"],
    ),
    "java": Language(
        "Tree.java",
        "public class Tree {{ static volatile int sink; static java.io.InputStream source;",
        "static void {name}() throws Exception {{",
        "{name}();",
        "for (int i = 0; i < {turns} / 8; i++) sink += new int[i & 7].length;",
        "if (source.read(new byte[{read_size}]) != {read_size}) System.exit(9);",
        "}}",
        "static void run() {{ try {{ for (;;) step_0(); }} catch (Exception e) {{ }} }}\n"
        "public static void main(String[] words) throws Exception {{\n"
        'source = new java.io.FileInputStream("/dev/urandom");\n'
        "for (int i = 1; i < {threads}; i++) new Thread(Tree::run).start();\n"
        'System.out.println("ready"); run(); }} }}',
        lambda directory: [need("java"), "-XX:-UsePerfData", "-Xmx128m", "-cp", directory, "Tree"],
        lambda: [need("javac"), "Tree.java"],
    ),
    "node": Language(
        "tree.js",
        "const fs = require('fs'), source = fs.openSync('/dev/urandom');\n"
        "const buffer = Buffer.alloc({read_size}); let sink = [];",
        "function {name}() {{",
        "{name}();",
        "for (let i = 0; i < {turns} / 8; i++) sink = [i];",
        "if (fs.readSync(source, buffer) != {read_size}) process.exit(9);",
        "}}",
        "fs.writeSync(1, 'ready\\n'); for (;;) step_0();",
        lambda directory: [need("node"), directory / "tree.js"],
    ),
    "python": Language(
        "tree.py",
        "import os, threading\nsource = os.open('/dev/urandom', os.O_RDONLY)",
        "def {name}():",
        "    {name}()",
        "    for i in range({turns} // 20): str(i)",
        "    len(os.read(source, {read_size})) == {read_size} or os._exit(9)",
        "",
        "def run():\n    while True: step_0()\n"
        "for _ in range(1, {threads}): threading.Thread(target=run).start()\n"
        "print('ready', flush=True); run()",
        lambda directory: ["/usr/bin/python3", directory / "tree.py"],
    ),
    "ruby": Language(
        "tree.rb",
        "$source = File.open('/dev/urandom')",
        "def {name}",
        "{name}",
        "i = 0; (i += 1).to_s while i < {turns} / 20",
        "exit!(9) if $source.sysread({read_size}).size != {read_size}",
        "end",
        "({threads} - 1).times {{ Thread.new {{ loop {{ step_0 }} }} }}\n"
        "puts 'ready'; $stdout.flush; loop {{ step_0 }}",
        lambda directory: [need("ruby"), directory / "tree.rb"],
    ),
    "php": Language(
        "tree.php",
        "<?php $source = fopen('/dev/urandom', 'r'); stream_set_read_buffer($source, 0);",
        "function {name}() {{ global $source;",
        "{name}();",
        "for ($i = 0; $i < {turns} / 10; $i++) md5($i);",
        "if (strlen(fread($source, {read_size})) != {read_size}) exit(9);",
        "}}",
        'echo "ready\\n"; for (;;) step_0();',
        lambda directory: [need("php"), directory / "tree.php"],
    ),
}
HAVE_THREADS = ["c", "go", "java", "python", "ruby"]


@on_host
def _build(name, source):
    language, built = (
        LANGUAGES[name],
        BUILT / f"tree-{name}-{random.Random(source).getrandbits(48):x}",
    )
    with made_once(built) as needed:
        if needed:
            built.mkdir()
            (built / language.file).write_text(source)
            if language.compile:
                subprocess.run(language.compile(), check=True, cwd=built, env=go_environment())
    return built


class CallTree:
    """One program. `called_at` has the line from which each function is called."""

    def __init__(self, language, threads, seed=1):
        self.name, self.language, self.threads = language, LANGUAGES[language], threads
        self.chance, self.called_at, self.lines = random.Random(seed), {}, []
        self._add(self.language.head)
        self._add_function("step_0")
        self._add(self.language.tail)

    def _add(self, text, **values):
        values = {"read_size": READ_SIZE, "threads": self.threads, **values}
        self.lines += text.format(**values).split("\n")

    def _add_function(self, name):
        """Callees come first, since C wants that."""
        chance, language = self.chance, self.language
        count = chance.randint(1, 3) if name.count("_") < DEPTH else 0
        callees = [f"{name}_{index}" for index in range(count)]
        for callee in callees:
            self._add_function(callee)
        self._add(language.function, name=name, size=chance.choice([8, 72, 520, 3000]))
        for callee in callees:
            self._add(language.call, name=callee)
            self.called_at[callee] = len(self.lines)
        self._add(language.work, turns=chance.choice([20, 400, 8000]))
        if not callees and set(name.split("_")[1:]) == {"0"}:
            self._add(language.read)
        self._add(language.end)

    def install(self, directory):
        """The command. Its files are put into a directory that any user can read."""
        built = _build(self.name, "\n".join(self.lines) + "\n")
        copy = shutil.copytree(built, directory / built.name, dirs_exist_ok=True)
        return self.language.command(copy)

    def chain(self, process, task):
        """[name, line] of the tree's functions in a stack, outermost first."""
        found = frames(process, task) if task["stack"] is not None else []
        names = [re.search(r"step(_\d)+", frame.get("function") or "") for frame in found]
        pairs = zip(names, found, strict=True)
        return [[name[0], frame.get("line")] for name, frame in pairs if name][::-1]

    def is_possible(self, chain, is_whole):
        if chain and is_whole and chain[0][0] != "step_0":
            return False
        return all(
            callee.rpartition("_")[0] == caller and line in (None, self.called_at[callee])
            for (caller, line), (callee, _) in zip(chain, chain[1:], strict=False)
        )

    def chains(self, process):
        """Those of all tasks that are in the tree, and those among them that cannot be."""
        found, impossible = [], []
        for task in process["threads"] + process.get("fibers", []):
            if chain := self.chain(process, task):
                found.append(chain)
                end = process["stacks"][task["stack"]]["end"]
                impossible += [] if self.is_possible(chain, end == "outermost") else [chain]
        return found, impossible


def call_trees():
    """With one thread, and with three where the language has them."""
    return [(name, 1) for name in LANGUAGES] + [(name, 3) for name in HAVE_THREADS]
