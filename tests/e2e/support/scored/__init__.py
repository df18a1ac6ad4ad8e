"""The watchdog's scored set: real programs, each idle, saturated and hung."""

from .held_out import HELD_OUT
from .jobs import JOBS
from .services import SERVICES
from .without_owners import WITHOUT_OWNERS

PROGRAMS = {**SERVICES, **JOBS, **HELD_OUT, **WITHOUT_OWNERS}
