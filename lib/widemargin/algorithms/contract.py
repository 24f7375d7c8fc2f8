"""What a method is given and what it must provide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block, distinct_rows, join
from widemargin.core.dataset import Dataset, MemoryDataset
from widemargin.core.kernels import Kernel
from widemargin.core.matrices import Matrix, is_sparse
from widemargin.core.scaling import Profile, Scaler
from widemargin.core.threads import parallel_map


class Layout(Protocol):
    """How a table's columns became the source's numeric columns. It is stored with the model."""

    @property
    def views(self) -> Mapping[str, range]:
        """The source columns that each of the table's columns became."""

    @property
    def arrays(self) -> Mapping[str, tuple[int, ...]]:
        """The table's array and vector columns, each with its shape: flat unless the table says otherwise."""


class Machine:
    """A method's fitted state: a frozen, stored dataclass that scores prepared rows.

    It overrides ``scores``, or ``outputs`` if its prediction or evidence are not simply those of its scores.
    """

    def scores(self, X: Matrix) -> np.ndarray:
        """Shape (rows, classes); the largest wins. With two classes the columns are -f and f."""
        return self.outputs(X)[1]

    def outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Class indices, scores, and the evidence from which probabilities are calibrated, shaped like the scores."""
        scores = self.scores(X)
        return scores.argmax(axis=1), scores, scores

    def predict(self, X: Matrix) -> np.ndarray:
        return self.outputs(X)[0]

    def evidence(self, X: Matrix) -> np.ndarray:
        return self.outputs(X)[2]

    def for_scoring(self) -> "Machine":
        """The same outputs, without what is kept only for updates. This is what executors are sent."""
        return self

    def summary(self) -> dict[str, Any]:
        """JSON facts about the fit. ``size`` counts the model's terms, and ``converged`` is always there."""
        raise NotImplementedError


@dataclass(frozen=True)
class Training:
    """The rows of one fit or update, prepared: scaled, with class indices and with class weights applied."""

    source: Dataset
    prepare: Callable[[Block], Block]
    drawn: Callable[[], Block]
    complete: bool  # whether the sample holds every row
    class_rows: np.ndarray  # in an update, of the new rows only, and zero for a class that has none
    class_weight: np.ndarray  # the total weight of those rows
    row_bytes: float  # of a prepared row
    scaler: Scaler
    kernel: Kernel
    layout: Layout | None = None
    carry: np.ndarray | None = None  # in an update, the factor on the weight of each class's earlier rows

    @property
    def n_classes(self) -> int:
        return len(self.class_rows)

    @property
    def rows(self) -> int:
        return int(self.class_rows.sum())

    @cached_property
    def data(self) -> Dataset:
        """All rows. When the sample holds them, a pass over them needs no Spark job."""
        return MemoryDataset.of_block(self.sample) if self.complete else self.source.map(self.prepare)

    @cached_property
    def sample(self) -> Block:
        """Distinct rows in a random order, some of every class, weighted so that each class has its full weight."""
        block = self.drawn()
        drawn_weight = np.bincount(block.y, block.w, self.n_classes)
        return block if self.complete else block.weighted(self.class_weight[block.y] / drawn_weight[block.y])

    def gather(self, by_class: bool = False) -> Block:
        """All distinct rows in a random order, in one pass at most. The caller has made sure that they fit."""
        if self.complete:
            return self.sample.take(np.argsort(self.sample.y, kind="stable")) if by_class else self.sample
        blocks = self.source.fold(lambda block: [block], lambda parts: [block for part in parts for block in part])
        return prepared_rows(blocks or [], self.prepare, by_class)

    def where(self, keep: Callable[[Block], np.ndarray]) -> "Training":
        """The rows that ``keep`` marks by their key and class, with counts estimated from the sample."""
        sample, prepare = self.sample, self.prepare
        kept = keep(sample)

        def share(w: np.ndarray) -> np.ndarray:
            total = np.bincount(sample.y, w, self.n_classes)
            return np.bincount(sample.y, w * kept, self.n_classes) / np.where(total > 0, total, 1)

        def prepare_kept(block: Block) -> Block:
            block = prepare(block)
            return block.take(keep(block))

        return replace(
            self,
            prepare=prepare_kept,
            drawn=lambda: self.drawn().take(kept),
            class_rows=np.ceil(self.class_rows * share(np.ones(len(sample)))).astype(np.int64),
            class_weight=self.class_weight * share(sample.w),
        )


def prepared_rows(blocks: Sequence[Block], prepare: Callable[[Block], Block], by_class: bool = False) -> Block:
    """The distinct prepared rows of a source's blocks, in order of key or of class and key.

    Dense rows are prepared twice so that they are held only once.
    """
    blocks = [block for block in blocks if len(block)]
    probe = prepare(blocks[0].take(slice(1))).X
    is_wide = not is_sparse(probe) and probe.shape[1] > 64
    heads = parallel_map(lambda block: replace(prepare(block), X=probe[:0]) if is_wide else prepare(block), blocks)
    rows = join(heads)
    first, rank = distinct_rows(rows.key, rows.y)
    if by_class:
        order = np.argsort(rows.y[first].astype(np.int16), kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        first, rank = first[order], place[rank]
    X = np.empty((len(first), probe.shape[1]), np.float32) if is_wide else rows.X[first]
    if is_wide:
        places = np.split(rank, np.cumsum([len(head) for head in heads]))
        parallel_map(lambda at: X.__setitem__(places[at], prepare(blocks[at]).X), range(len(blocks)))
    return Block(X, rows.y[first], np.bincount(rank, rows.w), rows.key[first])


@dataclass(frozen=True)
class Algorithm:
    """A method. Its module names this ``ALGORITHM``."""

    params: type[Params]
    fit: Callable[[Training, Any], Machine]
    #: Learns from new rows, of which there is at least one. New classes come after the old ones.
    update: Callable[[Any, Training, Any], Machine]
    #: The most rows that ``Training.sample`` should hold.
    sample_rows: int = 20_000
    #: Whether ``gamma="scale"`` on unscaled rows ignores weights, as it does in scikit-learn.
    unweighted_gamma: bool = False
    #: Replaces the usual choice of scaling. It is given the profile, the parameters, the layout and that choice.
    scaler: Callable[[Profile, Any, Layout | None, Callable[[], Scaler]], Scaler] | None = None
