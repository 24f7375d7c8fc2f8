"""A fitted model: a method's machine with everything needed to score a user's rows and to learn from more."""

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Machine
from widemargin.algorithms.params import Params, make_params
from widemargin.algorithms.registry import ESTIMATORS, algorithm
from widemargin.core.blocks import unusable_rows
from widemargin.core.calibration import Calibration
from widemargin.core.dataset import BLOCK_VALUES
from widemargin.core.encoding import Encoded, decode, encode, stored
from widemargin.core.errors import FormatError, InputError
from widemargin.core.kernels import Kernel
from widemargin.core.matrices import Matrix, canonical
from widemargin.core.scaling import Scaler
from widemargin.core.survey import describe_faults
from widemargin.core.threads import one_blas_thread, parallel_slices


@stored("classes")
@dataclass(frozen=True)
class Classes:
    """The labels, whose indices never change, and the machine's classes among them.

    The two differ once a refit has lost every row of a class.
    """

    labels: np.ndarray
    learnt: np.ndarray  # the index in ``labels`` of each of the machine's classes
    rows: np.ndarray  # these three are by the machine's class
    weight: np.ndarray  # the rows' total weight before ``factor``
    factor: np.ndarray  # the class weight


@dataclass(frozen=True)
class Prediction:
    """Class indices, scores of shape (rows, classes), and probabilities if the model is calibrated."""

    index: np.ndarray
    scores: np.ndarray
    probability: np.ndarray | None


@stored("model")
@dataclass(frozen=True)
class Model:
    algorithm: str
    settings: dict[str, Any]
    classes: Classes
    scaler: Scaler
    kernel: Kernel
    machine: Machine
    calibration: Calibration | None
    layout: Any  # a Layout, for a model that was fitted to a table
    notes: dict[str, Any]  # JSON facts about the last fit or update

    @property
    def params(self) -> Params:
        return make_params(algorithm(self.algorithm).params, self.settings)

    @property
    def labels(self) -> np.ndarray:
        return self.classes.labels

    @property
    def rows(self) -> int:
        """How many rows the model has learnt from, over all updates."""
        return int(self.classes.rows.sum())

    def summary(self) -> dict[str, Any]:
        facts = {"algorithm": self.algorithm, "rows": self.rows, "features": self.scaler.width}
        chosen = {"classes": len(self.labels), "scaling": self.scaler.kind, "gamma": self.kernel.gamma}
        if self.layout is not None:
            facts["left_out"] = getattr(self.layout, "left_out", {})
        return facts | chosen | self.machine.summary() | self.notes

    def apply(self, function: Callable[[Matrix], np.ndarray], X: Any) -> np.ndarray:
        """``function`` of the user's rows once they are checked and scaled, block by block on all cores."""
        X = canonical(X)
        if X.shape[1] != self.scaler.width:
            raise InputError(f"the rows have {X.shape[1]} features, and the model was fitted to {self.scaler.width}")
        if faults := unusable_rows(X)[1]:
            raise InputError(f"rows cannot be scored: {describe_faults(faults)}")
        width = 1 if self.scaler.sparse else self.scaler.scaled_width
        most = max(256, BLOCK_VALUES // max(width, len(self.labels) ** 2 // 2, 64))
        with one_blas_thread():
            parts = parallel_slices(lambda rows: function(self.scaler(X[rows])), X.shape[0], 30_000, most)
            return np.concatenate(parts or [function(self.scaler(X))])

    def scores(self, X: Any) -> np.ndarray:
        """Shape (rows, classes). With two classes the columns are -f and f."""
        return self._by_label(self.apply(self.machine.scores, X), None)

    def probabilities(self, X: Any) -> np.ndarray:
        if self.calibration is None:
            raise InputError("the model has no probabilities: fit it with probability=True")
        return self._by_label(self.calibration(self.apply(self.machine.evidence, X)), 0.0)

    def predict(self, X: Any) -> np.ndarray:
        """Indices into ``labels``."""
        if self.calibration is not None:
            return self.probabilities(X).argmax(axis=1)
        return self.classes.learnt[self.apply(self.machine.predict, X)]

    def predict_all(self, X: Any) -> Prediction:
        """Every output, for the price of one."""
        count = len(self.classes.learnt)
        table = self.apply(lambda rows: np.column_stack(self.machine.outputs(rows)), X)
        scores = self._by_label(table[:, 1 : 1 + count], None)
        if self.calibration is None:
            return Prediction(self.classes.learnt[table[:, 0].astype(np.intp)], scores, None)
        probability = self._by_label(self.calibration(table[:, 1 + count :]), 0.0)
        return Prediction(probability.argmax(axis=1), scores, probability)

    def _by_label(self, values: np.ndarray, absent: float | None) -> np.ndarray:
        if np.array_equal(self.classes.learnt, np.arange(len(self.labels))):
            return values
        table = np.empty((len(values), len(self.labels)))
        table[:] = values.min(axis=1, keepdims=True) - 1 if absent is None else absent
        table[:, self.classes.learnt] = values
        return table

    def to_bytes(self) -> bytes:
        return encode(self)

    @staticmethod
    def from_bytes(data: bytes | bytearray) -> "Model":
        for name in ESTIMATORS:  # importing a module registers the classes that it stores
            algorithm(name)
        import_module("widemargin.tables.layout")
        model = decode(data)
        if not isinstance(model, Model) or model.algorithm not in list(ESTIMATORS):
            raise FormatError("the data holds something other than a model")
        try:
            model.params, model.summary()
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise FormatError(f"the model's parts do not fit together ({type(error).__name__}: {error})") from error
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. A file that is already there is replaced only by a complete one."""
        draft = Path(f"{os.fspath(path)}.{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.writelines(Encoded(self))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
