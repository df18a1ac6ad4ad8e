"""Building and running a C# program, without the network or a project file."""

import json
import os
import subprocess

from ..paths import TARGETS
from ..programs import build_directory, conda_runtime, made_once


def dotnet_root(version=10):
    """Only the newest has a compiler."""
    wanted = f"dotnet-{version}", f"dotnet-runtime={version}"
    if version == 10:
        wanted = "dotnet", "dotnet-sdk=10"
    return conda_runtime(*wanted) / "lib" / "dotnet"


def dotnet_environment(**settings):
    """No setting of the caller's, and none that helps stackdump."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("DOTNET_", "COMPlus_"))}
    # Without diagnostics the runtime leaves no sockets in /tmp when it is killed.
    quiet = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_EnableDiagnostics_IPC": "0"}
    return {**kept, **quiet, "DOTNET_EnableDiagnostics_Debugger": "0", **settings}


def build_assembly(source, *flags, version=10):
    root, source = dotnet_root(), TARGETS / source
    framework = max(dotnet_root(version).glob("shared/Microsoft.NETCore.App/*"))
    directory = build_directory([source], framework, flags)
    assembly = directory / f"{source.stem}.dll"
    with made_once(directory) as needed:
        if needed:
            directory.mkdir()
            options = {
                "framework": {"name": "Microsoft.NETCore.App", "version": framework.name},
                "configProperties": {"System.Globalization.Invariant": True},
            }
            configuration = json.dumps({"runtimeOptions": options})
            assembly.with_suffix(".runtimeconfig.json").write_text(configuration)
            compiler = max(root.glob("sdk/*/Roslyn/bincore/csc.dll"))
            references = root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System*.dll")
            if version != 10:
                references = (p for p in framework.glob("System*.dll") if "Native" not in p.name)
            command = [root / "dotnet", compiler, "-nologo", "-optimize", f"-out:{assembly}"]
            environment = dotnet_environment(DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1")
            command += ["-define:HAS_LOCK"] * (int(framework.name.split(".")[0]) >= 9)
            command += [*(f"-r:{reference}" for reference in references), *flags, source]
            subprocess.run(command, check=True, env=environment)
    return assembly
