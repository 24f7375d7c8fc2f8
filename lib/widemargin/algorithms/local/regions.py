"""A hierarchy of centres that divides space into overlapping regions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.kmeans import Centres, kmeans
from widemargin.core.matrices import Matrix, group_indices, stack

#: A fork, or anything else as a leaf.
Node: TypeAlias = Any

_MOST_CHILDREN = 48
_ROWS_PER_CENTRE = 100  # of the subsample that k-means sees
_FILL = 0.6  # children are planned at this share of the limit, since k-means leaves them uneven


@stored("fork")
@dataclass(frozen=True)
class Fork:
    """A row goes to the nearest centre's child. A training row within ``reach`` of a border joins both sides."""

    centres: Matrix
    reach: float
    children: list[Node]

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.centres)

    @cached_property
    def _gaps(self) -> np.ndarray:
        return 2 * np.sqrt(self._centres.squared_distances(self.centres)) + 1e-30

    @cached_property
    def offsets(self) -> list[int]:
        """How many leaves come before each child's, and last how many there are."""
        return np.cumsum([0, *(c.offsets[-1] if isinstance(c, Fork) else 1 for c in self.children)]).tolist()

    def borders(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest two children, and its distance from the plane between them."""
        index, distance = self._centres.two_nearest(X)
        return index, (distance[:, 1] - distance[:, 0]) / self._gaps[index[:, 0], index[:, 1]]

    def deal(self, X: Matrix, overlap: bool) -> list[tuple[int, np.ndarray]]:
        """The rows of each child that gets any."""
        return _dealt(*self.borders(X), self.reach if overlap else 0)


def _dealt(index: np.ndarray, border: np.ndarray, reach: float) -> list[tuple[int, np.ndarray]]:
    near = np.flatnonzero(border < reach)
    rows = np.concatenate([np.arange(len(index)), near])
    child = np.concatenate([index[:, 0], index[near, 1]]).astype(np.uint8)
    return [(number, np.sort(rows[at]) if len(near) else at) for number, at in group_indices(child)]


def divide(rows: Block, limit: float, overlap: float, seed: int, leaf: Callable[[Block], Node]) -> Node:
    """Divide distinct rows, which are in a random order, until no leaf has more than ``limit``."""
    if len(rows) <= limit:
        return leaf(rows)
    wanted = (1 + overlap) * len(rows) / (_FILL * limit)
    wanted = int(np.ceil(wanted if wanted <= _MOST_CHILDREN else min(np.sqrt(wanted), _MOST_CHILDREN)))
    seen = rows.X[: max(_ROWS_PER_CENTRE * wanted, 500)]
    # Cells are sized in distinct rows, so weights play no part in placing them.
    centres = kmeans(seen, np.ones(seen.shape[0]), wanted, np.random.default_rng(seed))
    centres = centres[np.unique(Centres(centres).nearest(seen))]  # every child gets a row
    if centres.shape[0] > 1:
        fork = Fork(centres, 0.0, [])
        index, border = fork.borders(rows.X)
        for reach in (float(np.quantile(border, overlap)), 0.0):
            parts = _dealt(index, border, reach)
            if len(parts) == centres.shape[0] and max(len(part) for _, part in parts) < 0.97 * len(rows):
                return Fork(centres, reach, [divide(rows.take(p), limit, overlap, seed, leaf) for _, p in parts])
    return _halved(rows, limit, overlap, seed, leaf)


def _halved(rows: Block, limit: float, overlap: float, seed: int, leaf: Callable[[Block], Node]) -> Node:
    """Cut at the median of a direction, where k-means would only peel off outliers."""
    far = rows.X[[0, int(Centres(rows.X[:1]).squared_distances(rows.X).argmax())]]
    along = Centres(far[1:] - far[:1]).matrix(rows.X)[:, 0]
    order = np.argsort(along, kind="stable")
    for cut in (len(rows) // 2, len(rows) // 4, 3 * len(rows) // 4):
        middle, step = rows.X[order[cut : cut + 1]], far[1:] - far[:1]
        fork = Fork(stack([middle - step, middle + step]), 0.0, [])
        if len(parts := fork.deal(rows.X, overlap=False)) == 2 and max(len(p) for _, p in parts) < 0.97 * len(rows):
            return replace(fork, children=[divide(rows.take(p), limit, overlap, seed, leaf) for _, p in parts])
    # Nearly all rows are one point in float32. A sample of them, with the weight of all, stands for the rest.
    return leaf(rows.take(slice(int(limit))).weighted(len(rows) / int(limit)))


def route(node: Node, X: Matrix, overlap: bool) -> list[tuple[int, np.ndarray]]:
    """The rows of each leaf that gets any, with leaves numbered from the left."""
    if not isinstance(node, Fork) or X.shape[0] == 0:
        return [(0, np.arange(X.shape[0]))] * (X.shape[0] > 0)
    found = []
    for number, rows in node.deal(X, overlap):
        child, offset = node.children[number], node.offsets[number]
        if isinstance(child, Fork):
            found += [(offset + index, rows[part]) for index, part in route(child, X[rows], overlap)]
        else:
            found.append((offset, rows))
    return found


def leaves(node: Node) -> list[Any]:
    return [leaf for child in node.children for leaf in leaves(child)] if isinstance(node, Fork) else [node]


def replace_leaves(root: Node, new: Mapping[int, Node]) -> Node:
    """The tree with a new node for each leaf's number. Leaves that have none are cut off."""
    numbers, missing = count(), object()

    def rebuilt(node: Node) -> Node:
        if not isinstance(node, Fork):
            return new.get(next(numbers), missing)
        children = [rebuilt(child) for child in node.children]
        kept = [number for number, child in enumerate(children) if child is not missing]
        if len(kept) < 2:
            return children[kept[0]] if kept else missing
        return Fork(node.centres[kept], node.reach, [children[number] for number in kept])

    return rebuilt(root)
