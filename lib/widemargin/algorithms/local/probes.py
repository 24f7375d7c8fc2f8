"""Choose how narrow the cells' kernels are, by validation in a few neighbourhoods at the data's full density.

A sample cannot show this: a boundary that looks like noise in it may be sharp among a hundred times the rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.local.cells import Grower
from widemargin.core.blocks import Block, join
from widemargin.core.hashing import uniform
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import Matrix
from widemargin.core.threads import parallel_map

#: Multiples of a cell's own "scale" gamma. Ties go to the first.
_SHARPNESS = (1.0, 0.3, 3.0, 0.08)
_PROBES = 16
_HELD_OUT = 0.3


def choose_sharpness(training: Training, grower: Grower) -> float:
    size = grower.params.cell_size
    count = min(_PROBES, training.rows // (3 * size) + 1)
    if len(training.sample) <= size:
        return 1.0
    anchors = training.sample.X[:count]
    probes = training.data.fold(partial(_around, anchors, size), partial(_merge, anchors, size)) or []

    def loss(trial: tuple[float, Block]) -> float:
        sharpness, rows = trial
        is_held = uniform(rows.key, 1) < _HELD_OUT
        if is_held.all():
            return 0.0
        held = rows.take(is_held)
        scores = replace(grower, sharpness=sharpness).cell(rows.take(~is_held)).scores(held.X, training.n_classes)
        return float(held.w @ (1 / (1 + np.exp(12 * scores[np.arange(len(held)), held.y]))))

    losses = np.reshape(parallel_map(loss, product(_SHARPNESS, probes)), (len(_SHARPNESS), -1)).sum(axis=1)
    return _SHARPNESS[int(np.argmax(losses <= 1.01 * losses.min() + 1e-3 * training.sample.w.mean()))]


def _nearest(rows: Block, distances: np.ndarray, size: int) -> Block:
    return rows if len(rows) <= size else rows.take(np.argpartition(distances, size)[:size])


def _around(anchors: Matrix, size: int, block: Block) -> list[Block]:
    block = block.merged()
    return [_nearest(block, distances, size) for distances in Centres(anchors).squared_distances(block.X).T]


def _merge(anchors: Matrix, size: int, parts: Sequence[list[Block]]) -> list[Block]:
    merged = []
    for number, pieces in enumerate(zip(*parts)):
        rows = join(pieces).merged()
        distances = Centres(anchors[number : number + 1]).squared_distances(rows.X)[:, 0]
        merged.append(_nearest(rows, distances, size).merged())
    return merged
