"""What the commands show: progress on stderr, and tables on stdout."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from widemargin.core.progress import log

#: pyspark logs each failed query as JSON before it raises the error.
_NOISY = ("py4j", "DataFrameQueryContextLogger", "SQLQueryContextLogger")


def one_line(text: str) -> str:
    """Users' text cannot move the cursor or add lines."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: " " if found[0].isspace() else ascii(found[0])[1:-1], text)


class _Progress(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.started = time.perf_counter()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = one_line(record.getMessage())
        if record.levelno >= logging.WARNING:
            self.warnings.append(text)
            text = f"warning: {text}"
        print(f"{time.perf_counter() - self.started:6.1f}s  {text}", file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[list[str]]:
    """Show phases and warnings as they come, and collect the warnings."""
    handler, level = _Progress(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for name in _NOISY:
        logging.getLogger(name).addFilter(lambda _: False)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)  # type: ignore[assignment]
            yield handler.warnings
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Columns without any value are left out."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    lines = [names, *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else one_line(str(value))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
