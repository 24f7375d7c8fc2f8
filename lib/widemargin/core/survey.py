"""The first pass over a source: its classes, column statistics, faults and a bounded sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from widemargin.core.blocks import Block, SourceBlock, distinct_rows
from widemargin.core.dataset import Dataset
from widemargin.core.errors import InputError
from widemargin.core.hashing import salted
from widemargin.core.matrices import group_indices
from widemargin.core.moments import Moments, column_moments, merge_moments

MAX_CLASSES = 2_000
#: The sample stops at this many non-zero values, so that wide rows cannot fill the driver.
SAMPLE_VALUES = 12_000_000
#: Each class has at least this many of its distinct rows in the sample.
_CLASS_FLOOR = 16


@dataclass(frozen=True)
class Survey:
    """What one pass learns.

    The sample holds the rows with the lowest seeded keys. Copies of a row share a key, so all or none are drawn.
    """

    rows: Counter[Any] = field(default_factory=Counter)
    moments: dict[Any, Moments] = field(default_factory=dict)
    unweighted: Sequence[Moments] = ()  # of all classes together, in parts to be merged
    sample: Sequence[SourceBlock] = ()
    complete: bool = True  # whether the sample holds every row
    widths: Counter[int] = field(default_factory=Counter)
    nonzeros: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    refusal: str | None = None  # a cause that leaving rows out would not mend

    @property
    def width(self) -> int:
        return next(iter(self.widths))


def survey(source: Dataset, sample_rows: int, seed: int) -> Survey:
    """Survey a source, and refuse it if it cannot be learnt from as a whole."""
    found = source.fold(_summarise, partial(_merge, sample_rows, seed)) or Survey()
    if found.refusal:
        raise InputError(found.refusal)
    if len(found.widths) > 1:
        counts = ", ".join(f"{count} rows have {width}" for width, count in found.widths.most_common(4))
        raise InputError(f"the rows differ in their number of features: {counts}")
    return found


def describe_faults(faults: Counter[str]) -> str:
    listed = [f"{cause} in {count} row{'s' * (count != 1)}" for cause, count in faults.most_common(4)]
    return "; ".join(listed) + (f"; and {len(faults) - 4} more causes" if len(faults) > 4 else "")


TOO_MANY_CLASSES = (
    f"the label has more than {MAX_CLASSES} distinct values: it looks continuous or like an id, not a class"
)


def _summarise(block: SourceBlock) -> Survey:
    if len(block) == 0:
        return Survey(faults=block.faults)
    if block.y.dtype.kind == "f" and (odd := block.y[(block.y != np.round(block.y)) | np.isinf(block.y)]).size:
        return Survey(refusal=f"the label is continuous (it holds {odd[0]}), and a classifier needs classes")
    classes = group_indices(block.y)
    if len(classes) > MAX_CLASSES:
        return Survey(refusal=TOO_MANY_CLASSES)
    moments = {label: column_moments(block.X, block.w, rows) for label, rows in classes}
    return Survey(
        rows=Counter({label: len(rows) for label, rows in classes}),
        moments=moments,
        unweighted=[*moments.values()] if (block.w == 1).all() else [column_moments(block.X, np.ones(len(block)))],
        sample=[block],
        widths=Counter({block.X.shape[1]: len(block)}),
        nonzeros=int(block.nonzeros.sum()),
        faults=block.faults,
    )


def _merge(sample_rows: int, seed: int, parts: Sequence[Survey]) -> Survey:
    rows = sum((part.rows for part in parts), Counter[Any]())
    refusal = next(
        (part.refusal for part in parts if part.refusal), TOO_MANY_CLASSES if len(rows) > MAX_CLASSES else None
    )
    if refusal:
        return Survey(refusal=refusal)
    blocks = [block for part in parts for block in part.sample]
    sample = _lowest_keys(blocks, sample_rows, seed) if blocks else []
    return Survey(
        rows=rows,
        moments={label: merge_moments([p.moments[label] for p in parts if label in p.moments]) for label in rows},
        unweighted=[merge_moments([m for part in parts for m in part.unweighted])] if rows else [],
        sample=sample or blocks,
        complete=sample is None and all(part.complete for part in parts) if blocks else True,
        widths=sum((part.widths for part in parts), Counter[int]()),
        nonzeros=sum(part.nonzeros for part in parts),
        faults=sum((part.faults for part in parts), Counter[str]()),
    )


def _lowest_keys(blocks: Sequence[SourceBlock], limit: int, seed: int) -> list[SourceBlock] | None:
    """The sample of these blocks, or None when it is all of their rows and small enough as it stands."""
    nonzeros = np.concatenate([block.nonzeros for block in blocks])
    if len(nonzeros) <= limit and nonzeros.sum() <= SAMPLE_VALUES:
        return None
    y, key = np.concatenate([block.y for block in blocks]), np.concatenate([block.key for block in blocks])
    first, rank = distinct_rows(salted(key, seed), y)
    kept = (np.arange(len(first)) < limit) & (np.cumsum(nonzeros[first]) <= SAMPLE_VALUES)
    for _, rows in group_indices(y[first]):
        kept[rows[:_CLASS_FLOOR]] = True
    weight = np.zeros(len(y))  # one copy of each kept row takes the weight of all
    weight[first[kept]] = np.bincount(rank, np.concatenate([block.w for block in blocks]))[kept]
    sample = []
    for block, w in zip(blocks, np.split(weight, np.cumsum([len(block) for block in blocks]))):
        if (rows := np.flatnonzero(w)).size:
            taken: Block = replace(block.take(rows), w=w[rows])
            sample.append(SourceBlock(taken.X, taken.y, taken.w, taken.key, block.nonzeros[rows]))
    return sample
