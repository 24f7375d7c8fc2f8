"""Phases of a job: logged to the ``widemargin`` logger as they start, and timed for the model's summary."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("widemargin")
_timings: ContextVar[dict[str, float] | None] = ContextVar("timings", default=None)
_inside_phase: ContextVar[bool] = ContextVar("inside_phase", default=False)


@contextmanager
def timed_phases() -> Iterator[dict[str, float]]:
    """Collect the seconds of each phase run inside."""
    timings: dict[str, float] = {}
    token = _timings.set(timings)
    try:
        yield timings
    finally:
        _timings.reset(token)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Mark a phase. Phases inside it, such as those of a validation fit, stay quiet."""
    if _inside_phase.get():
        yield
        return
    log.info("%s", name)
    token, start = _inside_phase.set(True), time.perf_counter()
    try:
        yield
    finally:
        _inside_phase.reset(token)
        if (timings := _timings.get()) is not None:
            timings[name] = round(timings.get(name, 0.0) + time.perf_counter() - start, 4)
