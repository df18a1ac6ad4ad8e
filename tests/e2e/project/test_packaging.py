"""Each way of getting stackdump does its main job outside the checkout."""

import os
import shutil
import subprocess

import pytest
from support.paths import BUILD, ROOT, STACKDUMP
from support.processes import wait_asleep
from support.programs import build, conda_runtime, missing, need, need_root
from support.reports import dump, functions, stackdump

pytestmark = pytest.mark.own_build


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout.strip()


@pytest.fixture
def check_main_job(start):
    def check(program, **options):
        hung = start(build("hung_server.c"))
        wait_asleep(hung.pid, 11)
        report = dump(hung.pid, "--check", status=[3], program=program, cwd="/", **options)
        process = report["processes"][0]
        assert "add_row" in functions(process, process["threads"][1])

        # These stacks are complete only if the disassembler is there.
        sleepers = start(build("capture/sleepers.c", "-fno-omit-frame-pointer"))
        wait_asleep(sleepers.pid, int(sleepers.greeting[0]))
        dump(sleepers.pid, program=program, cwd="/", **options)

    return check


@pytest.fixture
def checkout():
    if not (ROOT / ".git").exists():
        missing("this is not a git checkout")


def test_a_package_from_the_release_tarball(checkout, tmp_path, check_main_job):
    run("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats", "gztar")
    (tarball,) = BUILD.glob("meson-dist/*.tar.gz")
    run("tar", "xf", tarball, "--strip-components", 1, "-C", tmp_path)
    package = run(tmp_path / "scripts/build-deb").splitlines()[-1]
    assert all(name in run("dpkg-deb", "-f", package, "Depends") for name in ("libdw", "capstone"))
    assert "Inst stackdump" in run("apt-get", "--simulate", "install", package)

    run("dpkg-deb", "-x", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    expected = [
        "bin/stackdump-cluster",
        "include/stackdump/plugin.h",
        "include/stackdump/registry.h",
        "share/bash-completion/completions/stackdump",
        "share/doc/stackdump/README.md",
        "share/doc/stackdump/docs/glossary.md",
        "share/fish/vendor_completions.d/stackdump.fish",
        "share/stackdump/report.schema.json",
        "share/zsh/vendor-completions/_stackdump",
        *(f"share/man/man1/{page.name}.gz" for page in ROOT.glob("man/*.1")),
    ]
    assert [path for path in expected if not (usr / path).exists()] == []
    flags = run("pkg-config", "--define-prefix", "--cflags", usr / "share/pkgconfig/stackdump.pc")
    run("gcc", *flags.split(), "-fsyntax-only", "-xc", "-", input="#include <stackdump/registry.h>")
    check_main_job(usr / "bin/stackdump")


def test_a_self_contained_binary_from_a_clone(checkout, tmp_path, start, check_main_job):
    need_root()
    run("git", "clone", "--quiet", f"file://{ROOT}", tmp_path / "clone")
    empty = tmp_path / "empty"
    run(tmp_path / "clone/scripts/build-static", empty / "stackdump")
    shutil.rmtree(tmp_path / "clone")
    check_main_job(empty / "stackdump")

    (empty / "proc").mkdir()
    hung = start(build("hung_server.c"))
    enter = f'mount -t proc proc "$0/proc" && exec {need("chroot")} "$0" /stackdump -p {hung.pid}'
    assert "DEADLOCK" in run("unshare", "--mount", "sh", "-c", enter, empty)
    refusal = stackdump(hung.pid, "--unwinder", "libunwind", program=empty / "stackdump")
    assert refusal.returncode == 2 and "self-contained" in refusal.stderr


@pytest.mark.parametrize("wanted", ["elfutils=0.186", "elfutils"], ids=["oldest", "newest"])
def test_other_releases_of_elfutils(tmp_path, check_main_job, wanted):
    prefix = conda_runtime(wanted.replace("=", "-"), wanted)
    # Only elfutils: the environment has its own builds of other libraries too.
    for name in "libdw", "libelf":
        shutil.copy(prefix / f"lib/pkgconfig/{name}.pc", tmp_path)
    environment = {**os.environ, "PKG_CONFIG_PATH": tmp_path}
    options = ["-Dbuildtype=plain", "-Dwerror=true"]
    run("meson", "setup", tmp_path / "build", ROOT, *options, env=environment)
    run("ninja", "-C", tmp_path / "build")
    assert f"{prefix}/lib/libdw.so" in run("ldd", tmp_path / "build/stackdump")
    check_main_job(tmp_path / "build/stackdump")


def complete_in_bash(line):
    script = f"""source {ROOT}/completions/stackdump.bash
        read -ra COMP_WORDS <<<"$0."; COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _stackdump stackdump "${{COMP_WORDS[-1]%.}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}" """
    return ["bash", "-c", script, line]


def complete_in_fish(line):
    script = f"source {ROOT}/completions/stackdump.fish; complete -C $argv[1]"
    return [need("fish"), "--no-config", "-c", script, line]


def complete_in_zsh(line):
    """zsh completes only on a terminal, so a second zsh types at the first."""
    setup = f"""autoload -U compinit; compinit -uD; PS1=; unsetopt list_ambiguous
        _stackdump() {{ source {ROOT}/completions/stackdump.zsh }}; compdef _stackdump stackdump
        show() {{ zle list-choices; zle -R; print FINI${{:-}}SHED }}; zle -N show
        bindkey -e; bindkey '^T' show; print REA${{:-}}DY"""
    script = """zmodload zsh/zpty; zpty shell zsh -f -i; zpty -w shell 'eval $SETUP'
        zpty -r shell out '*READY*'; zpty -wn shell "$1"$'\\x14'
        zpty -r shell out '*FINISHED*'; print -r -- $out"""
    return ["env", f"SETUP={setup}", "TERM=vt100", need("zsh"), "-fc", script, "zsh", line]


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completions(complete):
    def offered(line):
        environment = {**os.environ, "PATH": f"{STACKDUMP.parent}:{os.environ['PATH']}"}
        return run(*complete(line), env=environment, timeout=120)

    assert all(word in offered("stackdump --max-") for word in ("--max-pause", "--max-frames"))
    assert all(word in offered("stackdump watch --he") for word in ("--heartbeat", "--help"))
    assert "--heartbeat" not in offered("stackdump --he")
    formats = offered("stackdump -f ")
    assert all(word in formats for word in ("json", "folded", "eu-stack"))
