"""Making one table of a runtime's layouts/ from its fields.def, and the list of them all."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.paths import BUILD, ROOT

from .recipes import Build, Recipe


@dataclass
class Field:
    name: str
    type: str
    member: str
    is_needed: bool
    published: str


def folder_of(runtime: str) -> Path:
    return Path(ROOT, "src", "runtimes", runtime, "layouts")


def fields_of(runtime: str) -> list[Field]:
    command = ["gcc", "-E", "-P", "-xc", "-DFIELD(...)=@__VA_ARGS__", "fields.def"]
    text = subprocess.check_output(command, text=True, cwd=folder_of(runtime).parent)
    fields = []
    for row in re.sub(r'"\s+"', "", text).split("@")[1:]:
        name, kind, member, *rest = (part.strip().strip('"') for part in row.split(","))
        published = re.search(r'published = "(.*)"', row)
        is_needed = not rest or rest[0].startswith(".")
        fields.append(Field(name, kind, member, is_needed, published[1] if published else ""))
    return fields


def resolve(files: list[Path], wanted: list[tuple[str, str]]) -> list[list[int]]:
    """[offset, size, shift, bits] of each (type, member), by the resolver that stackdump uses."""
    subprocess.run(
        ["ninja", "-C", BUILD, "--quiet", "resolve-layout"], check=True, stdout=subprocess.DEVNULL
    )
    lines = "".join(f"{kind} {member}\n" for kind, member in wanted)
    output = subprocess.check_output([BUILD / "resolve-layout", *files], input=lines, text=True)
    return [[int(word) for word in line.split()] for line in output.splitlines()]


def compile_headers(runtime: str, build: Build, machine: str, output: Path) -> None:
    command = ["clang", f"--target={machine}-linux-gnu", "-w", "-g", "-D_GNU_SOURCE"]
    command += ["-fno-eliminate-unused-debug-types"]
    command += ["-shared", "-nostdlib", "-fuse-ld=lld", "-fPIC", "-o", str(output)]
    command += [f"-I{directory}" for directory in build.include]
    subprocess.run([*command, "-xc", folder_of(runtime) / "headers.h"], check=True)


def rows_of(runtime: str, recipe: Recipe, build: Build, machine: str) -> list[str]:
    fields = fields_of(runtime)
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory) / "headers.so"] if build.include else []
        if files:
            compile_headers(runtime, build, machine, files[0])
        places = resolve(files + build.debug_files, [(f.type, f.member) for f in fields])
        own = [(recipe.own_table, field.published or "-") for field in fields]
        published = resolve(files, own) if recipe.own_table else [[0]] * len(fields)
    rows = []
    for field, (offset, size, shift, bits), (at, *_) in zip(fields, places, published, strict=True):
        if field.is_needed and not size:
            raise SystemExit(f"{field.name}: no {field.type} has {field.member or 'a size'}")
        numbers = [offset, size, *([shift, bits] if bits else [])]
        value = ", ".join([*map(str, numbers), *([f".published_at = {at}"] if at else [])])
        rows.append(f"[{field.name}] = {f'{{{value}}}' if size else 'NO_PLACE'},")
    return rows


def table_text(recipe: Recipe, build: Build, machine: str, rows: list[str]) -> str:
    parts = [("headers", build.include), ("DWARF", build.debug_files)]
    origin = " and ".join(name for name, used in parts if used)
    release = f"{recipe.title} {build.series}.{build.patch}"
    head = f"/* Made by scripts/make-layout from the {origin} of {release}. Do not edit. */"
    opening = f'LAYOUT("{build.series}", {build.patch}, EM_{machine.upper()},'
    return "\n".join([head, opening, *rows, ")", ""])


def rows_in(table: Path) -> list[str]:
    return [line for line in table.read_text().splitlines() if line.startswith("[")]


def write_list(runtime: str) -> None:
    def order(table: Path) -> tuple[list[int], str]:
        return [int(number) for number in re.findall(r"\d+", table.name)[:2]], table.name

    tables = sorted(folder_of(runtime).glob("*-*.def"), key=order)
    lines = [f'#include "{table.name}"' for table in tables]
    head = "/* Made by scripts/make-layout. Do not edit. */"
    (folder_of(runtime) / "all.def").write_text("\n".join([head, *lines, "{0}", ""]))
