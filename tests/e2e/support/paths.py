"""Where things are."""

import os
import platform
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("STACKDUMP_BUILD", ROOT / "build")).resolve()
STACKDUMP = BUILD / "stackdump"
TARGETS = ROOT / "tests" / "targets"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stackdump"

# The architecture that the tests run on. A host builds across for its guest.
MACHINE = os.environ.get("STACKDUMP_MACHINE", platform.machine())
IS_ARM = MACHINE == "aarch64"
IS_CROSS = MACHINE != platform.machine()
