"""The seam between the methods and the engines, and the in-memory engine."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from widemargin.core.blocks import Block, join, source_block
from widemargin.core.matrices import Matrix, canonical, size_in_bytes
from widemargin.core.threads import core_count, parallel_map, slices

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

#: An engine's blocks hold at most this many rows, and about this many stored values.
BLOCK_ROWS = 65_536
BLOCK_VALUES = 4_000_000
#: Partial summaries are merged whenever this many have gathered.
MERGE_WIDTH = 8


def add(parts: Sequence[Any]) -> Any:
    """Merge summaries that are numbers, arrays or tuples of those, by adding them."""
    if isinstance(parts[0], tuple):
        return tuple(add(column) for column in zip(*parts))
    return sum(parts[1:], parts[0])


class Dataset(Protocol):
    """Rows in blocks. Functions given to it are pickled with what they close over, and may run anywhere.

    A function never sees a block without rows, unless rows were left out of it as unusable or by a transform.
    """

    def map(self, transform: Callable[[Any], Block]) -> "Dataset":
        """The same rows, with ``transform`` applied to each block whenever it is read. No pass."""

    def fold(self, summarise: Callable[[Any], S], merge: Callable[[Sequence[S]], S] = add) -> S | None:
        """One pass: summarise each block and merge the summaries in any grouping. None when there is no block."""

    def run(self, task: Callable[[T], R], items: Sequence[T], waves: int = 4) -> list[R]:
        """Independent tasks, side by side. Put the longest first, and what they share in ``task``'s closure.

        A remote core unpickles the closure at most ``waves`` times. Ask for 1 when each copy must rebuild a cache.
        """

    def solve_groups(
        self, route: Callable[[Block], Iterable[tuple[int, np.ndarray]]], solve: Callable[[int, Block], R]
    ) -> dict[int, R]:
        """One pass: ``route`` names groups and the block's rows for each; ``solve`` gets a group's merged rows."""


class MemoryDataset:
    """Blocks in this process, worked on by threads."""

    def __init__(self, blocks: Sequence[Block], transform: Callable[[Any], Block] = lambda block: block) -> None:
        self._blocks = blocks
        self._transform = transform

    @classmethod
    def of_arrays(
        cls, X: Matrix, y: np.ndarray, w: np.ndarray | None = None, names: Sequence[str] | None = None
    ) -> "MemoryDataset":
        """A source over the user's arrays, which it does not copy."""
        X = canonical(X)

        def block(rows: slice) -> Block:
            return source_block(X[rows], y[rows], None if w is None else w[rows], names)

        return cls(parallel_map(block, block_slices(X)))

    @classmethod
    def of_block(cls, block: Block) -> "MemoryDataset":
        return cls([block.take(rows) for rows in block_slices(block.X)])

    def map(self, transform: Callable[[Any], Block]) -> "MemoryDataset":
        return MemoryDataset(self._blocks, lambda block: transform(self._transform(block)))

    def fold(self, summarise: Callable[[Any], S], merge: Callable[[Sequence[S]], S] = add) -> S | None:
        merged: list[S] = []
        for wave in slices(len(self._blocks), max(MERGE_WIDTH, core_count())):
            parts = parallel_map(lambda block: summarise(self._transform(block)), self._blocks[wave])
            merged = [merge(merged + parts)]
        return merged[0] if merged else None

    def run(self, task: Callable[[T], R], items: Sequence[T], waves: int = 4) -> list[R]:
        return parallel_map(task, items)

    def solve_groups(
        self, route: Callable[[Block], Iterable[tuple[int, np.ndarray]]], solve: Callable[[int, Block], R]
    ) -> dict[int, R]:
        def scatter(block: Block) -> list[tuple[int, Block]]:
            block = self._transform(block)
            return [(group, block.take(rows)) for group, rows in route(block) if len(rows)]

        groups: dict[int, list[Block]] = {}
        for pieces in parallel_map(scatter, self._blocks):
            for group, piece in pieces:
                groups.setdefault(group, []).append(piece)
        largest_first = sorted(groups, key=lambda group: -sum(map(len, groups[group])))
        results = parallel_map(lambda group: solve(group, join(groups.pop(group)).merged()), largest_first)
        return dict(zip(largest_first, results))


def block_slices(X: Matrix) -> list[slice]:
    """Cut rows into blocks of bounded size, and enough of them to occupy the cores when that pays."""
    rows = X.shape[0]
    values = max(1, size_in_bytes(X) // X.dtype.itemsize)
    parts = max(-(-rows // BLOCK_ROWS), -(-values // BLOCK_VALUES), min(core_count(), rows // 2048), 1)
    if parts > core_count():
        parts += -parts % core_count()
    return slices(rows, -(-rows // parts))
