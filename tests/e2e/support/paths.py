"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("STACKDUMP_BUILD", ROOT / "build")).resolve()
STACKDUMP = BUILD / "stackdump"
TARGETS = ROOT / "tests" / "targets"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stackdump"
