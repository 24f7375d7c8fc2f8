"""Which rows a model keeps for later updates."""

from dataclasses import replace

import numpy as np

from widemargin.algorithms.exact.margins import Margins
from widemargin.core.blocks import Block
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import group_indices

_NEIGHBOUR = 3  # density is the inverse distance to this neighbour
_CANDIDATES = 3  # times the cover


def thinned(margins: Margins, cover: int) -> Margins:
    """Keep the rows that some problem needs, and ``cover`` more of each class.

    A class that arrives later may lie on any side of the old ones, so the edges that face today's rivals are not
    enough. Half of the cover is random, and half comes from where the class is sparsest.
    """
    rows = margins.rows
    kept = np.zeros(len(rows), bool)
    kept[margins.members] = True
    spare = np.flatnonzero(~kept)
    for _, group in group_indices(rows.y[spare]):
        kept[_cover(rows, spare[group], cover)] = True
    if kept.all():
        return margins
    members = (np.cumsum(kept) - 1)[margins.members].astype(np.int32)
    return replace(margins, rows=rows.take(kept), members=members)


def _cover(rows: Block, spare: np.ndarray, cover: int) -> np.ndarray:
    if len(spare) <= cover:
        return spare
    drawn = spare[np.argsort(rows.key[spare])[: _CANDIDATES * cover]]
    random, others = drawn[: cover // 2], drawn[cover // 2 :]
    distances = Centres(rows.X[random]).squared_distances(rows.X[others])
    reach = np.partition(distances, _NEIGHBOUR - 1, axis=1)[:, _NEIGHBOUR - 1]
    return np.concatenate([random, others[np.argsort(-reach)[: cover - len(random)]]])
