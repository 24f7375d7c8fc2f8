"""What every scikit-learn estimator does, given the name of its method."""

import os
from collections import Counter
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from widemargin.algorithms import fitting
from widemargin.algorithms.contract import Layout
from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.algorithms.params import Params
from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix
from widemargin.core.survey import MAX_CLASSES
from widemargin.estimators.inputs import as_labels, as_matrix, as_weights
from widemargin.report import Report, make_report
from widemargin.tables.pandas_frames import arrow_table, frame_source, is_frame, is_table


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass also inherits its method's parameter dataclass, which supplies the constructor."""

    _algorithm: ClassVar[str]
    model_: Model

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if issubclass(cls, Params) and cls.__doc__:
            rows = [
                f"{f.name} : {f.metadata['rule'].text}, default={f.default!r}\n    {f.metadata['doc']}"
                for f in fields(cls)
            ]
            cls.__doc__ = cls.__doc__.replace("{parameters}", "\n".join(rows).replace("\n", "\n    "))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Strings, booleans or whole numbers.
        sample_weight : array of shape (n_samples,), optional
            A row of weight 2 counts as two rows, and one of weight 0 as none.
        """
        source, layout = self._source(X, y, sample_weight, None)
        self.model_ = fitting.fit(self._algorithm, source, self._settings(X), layout)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, which may hold new classes, one class or nothing. The first call is a ``fit``.

        The parameters, scaling and gamma of the first fit stay. ``classes`` is accepted and not needed.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight)
        if y is None or len(np.asarray(y)):
            self.model_ = fitting.update(self.model_, self._source(X, y, sample_weight, self.model_)[0])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Labels, of shape (n_samples,)."""
        rows = self._rows(X)
        return self.classes_[self.model_.predict(rows)]

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n_samples, n_classes). With two classes, (n_samples,): positive for ``classes_[1]``."""
        rows = self._rows(X)
        scores = self.model_.scores(rows)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def _is_calibrated(self) -> bool:
        if not getattr(self, "probability", False):
            raise AttributeError("probabilities need probability=True")
        return True

    @available_if(_is_calibrated)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n_samples, n_classes)."""
        rows = self._rows(X)
        return self.model_.probabilities(rows)

    @available_if(_is_calibrated)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def report(self, X: Any = None, y: Any = None) -> Report:
        """A page about the model, with its accuracy on these rows if they are given. A notebook shows it in place."""
        check_is_fitted(self)
        if X is None:
            return make_report(self.model_)
        predicted = self.predict(X).tolist()
        pairs = Counter(zip(as_labels(y, len(predicted), type(self).__name__).tolist(), predicted))
        if any(true is None or true != true for true, _ in pairs) or len({true for true, _ in pairs}) > 2 * MAX_CLASSES:
            raise InputError("y holds null labels, or too many distinct values to be labels")
        counted = [(true, said, count) for (true, said), count in pairs.items()]
        return make_report(self.model_, Evaluation.of_pairs(self.classes_.tolist(), counted))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for :func:`widemargin.load`."""
        check_is_fitted(self)
        self.model_.save(path)

    @property
    def classes_(self) -> np.ndarray:
        """The labels: sorted, followed by any that updates brought."""
        return self.model_.labels

    @property
    def n_features_in_(self) -> int:
        layout = self.model_.layout
        return self.model_.scaler.width if layout is None or layout.arrays else len(layout.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that a model fitted to a table reads. ``summary_["left_out"]`` lists the others."""
        if self.model_.layout is None:
            raise AttributeError("feature_names_in_ is known only after fit on a table")
        return np.array(self.model_.layout.names, object)

    @property
    def n_iter_(self) -> int:
        """The solver's steps in the last fit or update."""
        return max(1, self.summary_.get("steps", 1))

    @property
    def summary_(self) -> dict[str, Any]:
        """The model's size, what was chosen for it, whether it converged, and each phase's seconds."""
        return self.model_.summary()

    def _settings(self, X: Any) -> dict[str, Any]:
        """The parameters for a fit to ``X``."""
        return self.get_params(deep=False)

    def _is_table(self, X: Any, model: Model | None) -> bool:
        """Whether the columns of ``X`` are read by name, and not by position."""
        if model is None:
            return is_table(X) and getattr(self, "kernel", None) != "precomputed"
        layout = model.layout
        return layout is not None and (is_table(X) or (is_frame(X) and set(layout.names) <= set(map(str, X.columns))))

    def _matrix(self, X: Any) -> Matrix:
        """An array that the user gave, as a matrix."""
        return as_matrix(X)

    def _source(self, X: Any, y: Any, weight: Any, model: Model | None) -> tuple[MemoryDataset, Layout | None]:
        if self._is_table(X, model):
            labels = as_labels(y, len(X), type(self).__name__)
            return frame_source(X, labels, as_weights(weight, len(X)), model.layout if model else None)
        matrix = self._matrix(X) if model is None else self._rows(X)
        labels = as_labels(y, matrix.shape[0], type(self).__name__)
        return MemoryDataset.of_arrays(matrix, labels, as_weights(weight, matrix.shape[0])), None

    def _rows(self, X: Any) -> Matrix:
        """Rows for the fitted model."""
        check_is_fitted(self)
        if self._is_table(X, self.model_):
            return self.model_.layout.matrix(arrow_table(X, self.model_.layout.names))
        matrix, width = self._matrix(X), self.model_.scaler.width
        if matrix.shape[1] != width:
            name = type(self).__name__
            raise InputError(f"X has {matrix.shape[1]} features, but {name} is expecting {width} features as input")
        return matrix
