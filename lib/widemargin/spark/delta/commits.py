"""Commits to a Delta table of which exactly one can win, whichever program writes them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from widemargin.core.errors import ConflictError, WidemarginError
from widemargin.spark.locations import Location

_LOST = re.compile(r"ConcurrentTransactionException|DELTA_CONCURRENT_TRANSACTION")
#: Two runs made or altered the table at once, whatever they wrote.
_RETRY = re.compile(r"(Protocol|Metadata)ChangedException|DELTA_(PROTOCOL|METADATA)_CHANGED|ALREADY_EXISTS")
_ATTEMPTS = 32


def append_once(
    location: Location, append: Callable[[int], None], parent: int, run_id: str, runs_since: Callable[[int], list[str]]
) -> int:
    """Append the generation after ``parent`` unless another run has, and return its number.

    ``append`` gives Delta the generation as its transaction's version. Delta lets one commit have that, and skips later
    ones in silence. So ``runs_since`` reads back the ids of the runs whose rows have a generation above ``parent``.
    """
    step = 1
    for _ in range(_ATTEMPTS):
        generation = parent + step
        try:
            append(generation)
        except Exception as error:  # Delta's conflicts have no common class in Python
            if _RETRY.search(text := f"{type(error).__name__} {error}"):
                continue
            if not _LOST.search(text):
                raise
        if run_id in (runs := runs_since(parent)):
            return generation
        if runs:
            raise ConflictError(f"another run committed to {location} first, so this one stored nothing")
        step *= 2  # the marker of a generation outlives its rows, if someone deleted them or restored the table
    raise WidemarginError(f"{location} did not accept the commit in {_ATTEMPTS} attempts")


@contextmanager
def locked(location: Location) -> Iterator[None]:
    """Keep out other processes: on a local disk, Delta's commit is not atomic between them."""
    if (folder := location.local) is None or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        yield
        return
    handle = _lock(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if it is still empty: a run that fails leaves nothing
        os.close(handle)


def _lock(folder: Path) -> int:
    import fcntl

    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, suppress(FileNotFoundError):  # the last holder may have removed the folder
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(handle), folder.stat()):
                stack.pop_all()
                return handle
