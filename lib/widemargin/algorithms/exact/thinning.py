"""Which rows a model keeps for later updates."""

from dataclasses import replace

import numpy as np

from widemargin.algorithms.exact.margins import Margins
from widemargin.core.blocks import Block
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import group_indices
from widemargin.core.threads import slices

_NEIGHBOUR = 3  # density is the inverse distance to this neighbour
_CANDIDATES = 3  # times the cover


def thinned(margins: Margins, cover: int) -> Margins:
    """Keep the rows that some problem needs, and ``cover`` more of each class.

    Margins move and new classes arrive, so today's edges are not enough. Half of the cover is random, and half comes
    from where the class is sparsest. A dropped row leaves its weight to the nearest row of the cover, which then
    resists a moving margin as strongly as all the rows that it stands for.
    """
    rows = margins.rows
    kept, weight = np.zeros(len(rows), bool), rows.w.copy()
    kept[margins.members] = True
    spare = np.flatnonzero(~kept)
    for _, group in group_indices(rows.y[spare]):
        chosen = _cover(rows, spare[group], cover)
        kept[chosen] = True
        if (dropped := spare[group][~kept[spare[group]]]).size:
            heirs = Centres(rows.X[chosen])
            for part in slices(len(dropped), 4096):
                weight[chosen] += np.bincount(heirs.nearest(rows.X[dropped[part]]), rows.w[dropped[part]], len(chosen))
    return _keeping(replace(margins, rows=replace(rows, w=weight)), kept)


def only_needed(margins: Margins, also: np.ndarray) -> Margins:
    """Keep the rows that some problem needs, and those whose identity is in ``also``."""
    kept = np.isin(margins.rows.identity, also)
    kept[margins.members] = True
    return _keeping(margins, kept)


def without_band(margins: Margins) -> Margins:
    """With only their support vectors as the problems' members."""
    kept = margins.beta != 0
    starts = np.append(0, np.cumsum(kept))[margins.starts]
    return replace(
        margins, starts=starts, members=margins.members[kept], beta=margins.beta[kept], residual=margins.residual[kept]
    )


def only_support(margins: Margins) -> Margins:
    return only_needed(without_band(margins), np.empty(0, np.uint64))


def _keeping(margins: Margins, kept: np.ndarray) -> Margins:
    if kept.all():
        return margins
    members = (np.cumsum(kept) - 1)[margins.members].astype(np.int32)
    return replace(margins, rows=margins.rows.take(kept), members=members)


def _cover(rows: Block, spare: np.ndarray, cover: int) -> np.ndarray:
    if len(spare) <= cover:
        return spare
    drawn = spare[np.argsort(rows.key[spare])[: _CANDIDATES * cover]]
    random, others = drawn[: cover // 2], drawn[cover // 2 :]
    distances = Centres(rows.X[random]).squared_distances(rows.X[others])
    reach = np.partition(distances, _NEIGHBOUR - 1, axis=1)[:, _NEIGHBOUR - 1]
    return np.concatenate([random, others[np.argsort(-reach)[: cover - len(random)]]])
