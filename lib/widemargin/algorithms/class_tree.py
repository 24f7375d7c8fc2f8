"""Shapes of a binary tree over classes. A tree is a list of splits, each parent before its children."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.algorithms.exact.margins import Problem
from widemargin.core.blocks import Block
from widemargin.core.kmeans import Centres, group_means
from widemargin.core.matrices import squared_norms

_NEIGHBOUR_ROWS = 4000
_ASKED_ROWS = 1500
_NEIGHBOURS = 5
#: Two groups of classes that interleave have an intricate boundary, and an error at the root is final. So "auto" takes
#: a chain when more than this share of neighbours lie across the root's cut, unless the chain would be slow.
_CLEAN_CUT = 0.04
_LONGEST_CHAIN = 40


def build(shape: str, sample: Block, class_weight: np.ndarray) -> list[Problem]:
    if len(class_weight) == 2:
        return [((0,), (1,))]
    if shape in ("auto", "balanced"):
        confused = confusion(sample, len(class_weight))
        splits = _bisect(np.arange(len(class_weight)), confused)
        crossing = confused[np.ix_(*splits[0])].sum() / min(len(sample), _ASKED_ROWS) / _NEIGHBOURS
        if shape == "balanced" or crossing < _CLEAN_CUT or len(class_weight) > _LONGEST_CHAIN:
            return splits
    order = np.argsort(-class_weight, kind="stable").tolist() if shape == "size" else _farthest_first(sample)
    return [(tuple(sorted(order[node + 1 :])), (order[node],)) for node in range(len(order) - 1)]


def class_distances(sample: Block) -> np.ndarray:
    """The patent's δ: the squared distance of two classes' means less their mean squared radii. Often negative."""
    means = group_means(sample.X, sample.y, sample.w)
    radius = np.bincount(sample.y, sample.w * squared_norms(sample.X)) / np.bincount(sample.y, sample.w)
    radius -= squared_norms(means)
    return Centres(means).squared_distances(means) - radius - radius[:, None]


def _farthest_first(sample: Block) -> list[int]:
    """Repeatedly the class whose nearest remaining rival is farthest; its next nearest rivals break ties."""
    distances = class_distances(sample)
    np.fill_diagonal(distances, np.inf)
    remaining, order = list(range(len(distances))), []
    while remaining:
        nearest = np.sort(distances[np.ix_(remaining, remaining)], axis=1)[:, :3]
        order.append(remaining.pop(int(np.lexsort(nearest.T[::-1])[-1])))
    return order


def confusion(sample: Block, classes: int) -> np.ndarray:
    """How much weight of each class has near neighbours in each other class, symmetrically."""
    first = np.unique(sample.y, return_index=True)[1]
    rows = sample.take(np.union1d(first, np.arange(0, len(sample), -(-len(sample) // _NEIGHBOUR_ROWS))))
    asked = rows.head(_ASKED_ROWS)
    count = min(_NEIGHBOURS, len(rows) - 1)
    nearest = np.argpartition(Centres(rows.X).squared_distances(asked.X), count, axis=1)[:, : count + 1]
    table = np.zeros((classes, classes))
    np.add.at(table, (asked.y[:, None], rows.y[nearest]), (asked.w / asked.w.mean())[:, None])
    distances = class_distances(sample)  # orders the classes that are never confused
    table = table + table.T + 0.1 * (distances.max() - distances) / (np.ptp(distances) or 1) + 1e-6
    np.fill_diagonal(table, 0)
    return table


def _bisect(classes: np.ndarray, confused: np.ndarray) -> list[Problem]:
    """Cut along the graph's Fiedler vector where the least confusion crosses, for the sizes of the two sides."""
    if len(classes) < 2:
        return []
    graph = confused[np.ix_(classes, classes)]
    scale = graph.sum(axis=1) ** -0.5
    order = np.argsort(np.linalg.eigh(graph * scale * scale[:, None])[1][:, -2] * scale, kind="stable")
    sizes = np.arange(max(1, len(classes) // 4), len(classes) - max(1, len(classes) // 4) + 1)
    crossing = np.array([graph[np.ix_(order[:size], order[size:])].sum() for size in sizes])
    size = sizes[np.argmin(crossing / (sizes * (len(classes) - sizes)))]
    low, high = sorted((np.sort(classes[order[:size]]), np.sort(classes[order[size:]])), key=min)
    return [(tuple(low.tolist()), tuple(high.tolist())), *_bisect(low, confused), *_bisect(high, confused)]


def describe(splits: Sequence[Problem], labels: Sequence[Any], support: Sequence[int]) -> str:
    node_of = {frozenset(low + high): node for node, (low, high) in enumerate(splits)}
    lines, pending = [], [(tuple(range(len(splits) + 1)), "", "")]
    while pending:
        classes, branch, indent = pending.pop()
        if len(classes) == 1:
            lines.append(f"{branch}{labels[classes[0]]}")
            continue
        node = node_of[frozenset(classes)]
        lines.append(f"{branch}[{len(classes)} classes, {support[node]} support vectors]")
        low, high = splits[node]
        pending += [(low, indent + "└─ ", indent + "   "), (high, indent + "├─ ", indent + "│  ")]
    return "\n".join(lines)
