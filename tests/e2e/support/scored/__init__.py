"""The watchdog's scored set: real programs, each idle, saturated and hung."""

from .held_out import HELD_OUT
from .jobs import JOBS
from .services import SERVICES

PROGRAMS = {**SERVICES, **JOBS, **HELD_OUT}
