"""What the parsers of text formats yield."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widemargin.files.listing import File

#: Parsers yield about this many bytes of text at a time.
BATCH_BYTES = 8 << 20


class Broken(NamedTuple):
    """A line that is not a record."""

    line: int
    cause: str
    text: str


@dataclass(frozen=True)
class Records:
    """Some records of a file: each column's cells as text, and the line of each record."""

    cells: dict[str, pa.Array]
    lines: np.ndarray
    broken: list[Broken] = field(default_factory=list)
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # LIBSVM's row offsets, indices and values


def shown(value: str) -> str:
    """A user's value, cut to fit in a message."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def line_batches(file: File, encoding: str) -> Iterator[list[tuple[int, str]]]:
    """The lines that are not blank, with their numbers."""
    batch, size = [], 0
    for line, text in enumerate(file.lines(encoding), 1):
        if not text.isspace():
            batch.append((line, text))
            size += len(text)
        if size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
