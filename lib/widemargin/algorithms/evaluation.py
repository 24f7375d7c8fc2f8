"""A confusion matrix, and the figures that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Evaluation:
    """``counts[i, j]`` rows of label i were predicted as label j. Labels that the model lacks come last."""

    labels: list[Any]
    known: int  # how many of the labels the model has
    counts: np.ndarray
    skipped: int  # rows without a label, or that could not be scored

    @classmethod
    def of_pairs(cls, known: list[Any], pairs: Sequence[tuple[Any, Any, int]], skipped: int = 0) -> "Evaluation":
        """From a model's labels, and the rows of each pair of a true and a predicted label."""
        labels = known + sorted({true for true, _, _ in pairs} - set(known))
        position, counts = {name: at for at, name in enumerate(labels)}, np.zeros((len(labels), len(labels)), np.int64)
        for true, said, count in pairs:
            counts[position[true], position[said]] += count
        return cls(labels, len(known), counts, skipped)

    @classmethod
    def of_confusion(cls, stored: Mapping[str, Any]) -> "Evaluation":
        """From what :meth:`confusion` gave."""
        labels = stored["labels"]
        return cls.of_pairs(labels, [(labels[i], labels[j], count) for i, j, count in stored["cells"]])

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def accuracy(self) -> float | None:
        return float(self.counts.trace() / self.rows) if self.rows else None

    def per_class(self) -> list[dict[str, Any]]:
        """The figures of each label that occurs or is predicted."""
        figures = []
        for label, right, true, said in zip(
            self.labels, self.counts.diagonal(), self.counts.sum(1), self.counts.sum(0)
        ):
            if true or said:
                shares = {
                    "precision": right / max(said, 1),
                    "recall": right / max(true, 1),
                    "f1": 2 * right / (true + said),
                }
                figures.append({"label": label, "rows": int(true)} | {key: float(x) for key, x in shares.items()})
        return figures

    @property
    def macro_f1(self) -> float | None:
        return float(np.mean([figures["f1"] for figures in self.per_class()])) if self.rows else None

    def confusion(self) -> dict[str, Any]:
        """As JSON: the labels, and [true, predicted, rows] for each pair of their positions that occurs."""
        cells = [[int(i), int(j), int(self.counts[i, j])] for i, j in np.argwhere(self.counts)]
        return {"labels": self.labels, "cells": cells}
