"""The watchdog's scored set: real programs, each idle, saturated and hung."""

from .jobs import JOBS
from .services import SERVICES

PROGRAMS = {**SERVICES, **JOBS}
