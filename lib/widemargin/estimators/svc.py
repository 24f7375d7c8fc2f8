"""KernelSVC, with the fitted attributes of scikit-learn's SVC."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from widemargin.algorithms.exact.margins import Margins
from widemargin.algorithms.svc import PairwiseMachine, SVCParams
from widemargin.core.errors import InputError
from widemargin.core.hashing import row_keys, salted
from widemargin.core.matrices import Matrix, dense
from widemargin.estimators.base import Classifier
from widemargin.estimators.inputs import as_matrix
from widemargin.tables.pandas_frames import arrow_table


class KernelSVC(Classifier, SVCParams):
    """The exact one-vs-one SVM. With ``scaling="none"`` it stands in for scikit-learn's SVC.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        Positions in the array given to ``fit``. Identical rows are one support vector, with their summed coefficient.
    support_vectors_, n_support_, dual_coef_, intercept_, coef_, class_weight_, fit_status_
        As in scikit-learn.
    """

    _algorithm = "svc"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._support: tuple[np.ndarray, Matrix, np.ndarray] | None = None
        if self.kernel == "precomputed" and (shape := as_matrix(X).shape)[0] != shape[1]:
            raise InputError(f"a precomputed kernel matrix must be square, and this one is {shape[0]}x{shape[1]}")
        super().fit(X, y, sample_weight)
        if self.model_.layout is None:
            self._support = self._find_support(self._matrix(X), np.asarray(y).ravel(), sample_weight)
        elif not self.model_.layout.arrays:
            rows = self.model_.layout.encode(arrow_table(X, self.model_.layout.names))[0]
            self._support = self._find_support(rows, np.asarray(y).ravel(), sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        if hasattr(self, "model_") and self.kernel == "precomputed":
            raise InputError("a model with a precomputed kernel cannot be updated: fit it to the larger matrix")
        self._support = None
        return super().partial_fit(X, y, classes, sample_weight)

    def decision_function(self, X: Any) -> np.ndarray:
        """As scikit-learn's SVC: one column for each class or, with ``decision_function_shape="ovo"``, each pair."""
        if self.decision_function_shape == "ovr":
            return super().decision_function(X)
        rows = self._rows(X)
        values = self.model_.apply(self._margins.values, rows)
        return values[:, 0] if values.shape[1] == 1 else -values

    @property
    def n_features_in_(self) -> int:
        return super().n_features_in_ - (self.model_.kernel.name == "precomputed")

    @property
    def support_(self) -> np.ndarray:
        if (found := getattr(self, "_support", None)) is None:
            raise AttributeError("support_ is known only after fit on an array, not after an update or load")
        return found[0]

    @property
    def support_vectors_(self) -> Matrix:
        if self.model_.kernel.name == "precomputed":
            return np.empty((0, 0))
        if (found := getattr(self, "_support", None)) is not None:
            return found[1].astype(np.float64)
        return self.model_.scaler.restore(self._margins.rows.X[self._support_rows])

    @property
    def n_support_(self) -> np.ndarray:
        return np.bincount(self._margins.rows.y[self._support_rows], minlength=len(self.classes_)).astype(np.int32)

    @property
    def dual_coef_(self) -> np.ndarray:
        margins, pairs = self._margins, self._machine.pairs
        entries = np.flatnonzero(margins.beta)
        low, high = pairs[np.searchsorted(margins.starts, entries, side="right") - 1].T
        column = np.empty(len(margins.rows), np.intp)
        column[self._support_rows] = np.arange(len(margins.support))
        table = np.zeros((self._machine.n_classes - 1, len(margins.support)))
        beta = margins.beta[entries]
        table[np.where(beta > 0, low, high - 1), column[margins.members[entries]]] = self._sign * beta
        return table

    @property
    def intercept_(self) -> np.ndarray:
        if self.model_.kernel.name != "linear":
            return self._sign * self._margins.bias
        origin = self.model_.scaler(np.zeros((1, self.model_.scaler.width)))  # the rows were shifted
        return self._sign * self._margins.values(origin)[0]

    @property
    def coef_(self) -> np.ndarray:
        if self.model_.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        margins, scaler = self._margins, self.model_.scaler
        parts = [margins.entries(p) for p in range(len(margins.problems))]
        scaled = np.array([margins.beta[part] @ margins.rows.X[margins.members[part]] for part in parts])
        table = np.zeros((len(parts), scaler.width))
        table[:, slice(None) if scaler.columns is None else scaler.columns] = scaled * (
            1 if scaler.factor is None else scaler.factor
        )
        return self._sign * table

    @property
    def class_weight_(self) -> np.ndarray:
        return self.model_.classes.factor

    @property
    def fit_status_(self) -> int:
        return int(not self._margins.converged.all())

    @property
    def n_iter_(self) -> Any:
        return np.maximum(self._margins.steps, 1)

    @property
    def _machine(self) -> PairwiseMachine:
        assert isinstance(self.model_.machine, PairwiseMachine)
        return self.model_.machine

    @property
    def _margins(self) -> Margins:
        return self._machine.margins

    @property
    def _sign(self) -> int:
        """scikit-learn puts the later class on the positive side only when there are two."""
        return 1 if self._machine.n_classes == 2 else -1

    @property
    def _support_rows(self) -> np.ndarray:
        """The support vectors among the kept rows, class by class, and in the user's order where that is known."""
        support = self._margins.support
        if (found := getattr(self, "_support", None)) is not None:
            return found[2]
        return support[np.argsort(self._margins.rows.y[support], kind="stable")]

    def _find_support(self, X: Matrix, y: np.ndarray, weight: Any) -> Any:
        """The support vectors' positions in ``X``, their values, and their positions among the kept rows."""
        margins, model = self._margins, self.model_
        support = margins.support
        keys, wanted = salted(row_keys(X)[0], model.settings["random_state"] or 0), margins.rows.key[support]
        candidates = np.flatnonzero(np.isin(keys, wanted) & (True if weight is None else np.asarray(weight) > 0))
        labels = model.labels[model.classes.learnt[margins.rows.y[support]]]
        first = dict(zip(zip(keys[candidates[::-1]].tolist(), y[candidates[::-1]].tolist()), candidates[::-1].tolist()))
        position = np.array([first[pair] for pair in zip(wanted.tolist(), labels.tolist())], np.int32)
        order = np.lexsort((position, margins.rows.y[support]))
        return position[order], X[position[order]], support[order]

    def _matrix(self, X: Any) -> Matrix:
        matrix = as_matrix(X)
        if self.kernel != "precomputed":
            return matrix
        return np.column_stack([dense(matrix).astype(np.float32), np.arange(matrix.shape[0], dtype=np.float32)])
