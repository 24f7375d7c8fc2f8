"""TensorSVC, which also takes samples of any order and gives their codes."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from widemargin.algorithms.tensor.machine import TensorMachine
from widemargin.algorithms.tensor.params import TensorParams
from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix, dense
from widemargin.estimators.base import Classifier


class TensorSVC(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Classifier, TensorParams):
    """An SVM on the codes of a non-negative factorisation whose factors the margin shapes.

    ``X`` has the shape (n_samples, ...) of any order, or holds flat rows that ``shape`` or ``views`` describe.

    Parameters
    ----------
    {parameters}
    """

    _algorithm = "tensor"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def transform(self, X: Any) -> np.ndarray:
        """Non-negative codes of shape (n_samples, rank), found without labels."""
        rows = self._rows(X)
        return self.model_.apply(self._machine.codes, rows)

    def reconstruct(self, X: Any) -> np.ndarray:
        """The samples as their codes rebuild them, in the units of ``X`` and of shape (n_samples, *shape)."""
        codes, factors = self.transform(X), self._machine.factors
        if factors.views:
            raise InputError("an outer product of views is never formed: its parts are transform(X) and factors_")
        scaled = codes @ factors.basis().T - (0 if factors.offset is None else factors.offset)
        scaler = self.model_.scaler
        rows = dense(scaler.restore(sparse.csr_array(scaled) if scaler.sparse else scaled))
        return rows.reshape(len(rows), *self._sample_shape)

    @property
    def factors_(self) -> list[np.ndarray]:
        """For each feature mode, an array of shape (size, rank) with non-negative unit columns."""
        modes, scaler = self._machine.factors.modes, self.model_.scaler
        if self._machine.factors.views or scaler.columns is None:
            return [mode.copy() for mode in modes]
        whole = np.zeros((scaler.width, modes[0].shape[1]))
        whole[scaler.columns] = modes[0]
        return [whole]

    @property
    def core_(self) -> np.ndarray:
        """The core's ones, of shape (n_modes, rank): component p joins column ``core_[k, p]`` of each factor k."""
        return self._machine.factors.core.copy()

    @property
    def objective_(self) -> np.ndarray:
        """The objective on the driver's sample after each step. Without labels, the relative squared error."""
        return np.array(self._machine.trace)

    @property
    def pass_objective_(self) -> np.ndarray:
        """The objective on all rows after each pass. Empty when the sample held them all."""
        return np.array(self._machine.pass_trace)

    @property
    def _n_features_out(self) -> int:
        return self._machine.factors.rank

    @property
    def _machine(self) -> TensorMachine:
        assert isinstance(self.model_.machine, TensorMachine)
        return self.model_.machine

    @property
    def _sample_shape(self) -> tuple[int, ...]:
        factors = self._machine.factors
        return (self.model_.scaler.width,) if factors.views or len(factors.shape) == 1 else factors.shape

    def _settings(self, X: Any) -> dict[str, Any]:
        settings, shape = super()._settings(X), _shape_of(X)
        if len(shape) < 2:
            return settings
        if isinstance(self.shape, list | tuple) and tuple(self.shape) not in (shape, (math.prod(shape),)):
            raise InputError(f"the samples have the shape {shape}, which does not fit shape={tuple(self.shape)}")
        return settings | {"shape": shape if self.shape is None else self.shape}

    def _matrix(self, X: Any) -> Matrix:
        shape = _shape_of(X)
        return super()._matrix(np.reshape(X, (len(X), math.prod(shape))) if len(shape) > 1 else X)

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        given, own = _shape_of(X), self._sample_shape
        is_flat_form = min(len(given), len(own)) == 1 and math.prod(given) == math.prod(own)
        if max(len(given), len(own)) > 1 and given != own and not is_flat_form and not hasattr(X, "columns"):
            raise InputError(f"the samples have the shape {given}, and the model was fitted to the shape {own}")
        return super()._rows(X)


def _shape_of(X: Any) -> tuple[int, ...]:
    """One sample's shape."""
    if isinstance(X, list | tuple):
        shapes = sorted({np.shape(sample) for sample in X})
        if len(shapes) > 1 and max(map(len, shapes)) > 1:
            raise InputError(f"the samples differ in shape: {shapes[0]} and {shapes[-1]}")
        return shapes[0] if shapes else ()
    return tuple(getattr(X, "shape", ())[1:])
