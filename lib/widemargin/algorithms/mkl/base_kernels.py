"""The fitted base kernels, and rows as they see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.algorithms.mkl.histograms import basis_for
from widemargin.algorithms.mkl.specs import HISTOGRAM_KERNELS, Spec
from widemargin.algorithms.mkl.views import View, fit_view, view_gamma
from widemargin.core.blocks import Block, distinct_rows
from widemargin.core.encoding import stored
from widemargin.core.errors import InputError
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.matrices import Matrix, size_in_bytes, stack
from widemargin.core.threads import parallel_map

#: Kernels are normalised on this many rows.
_PROBE_ROWS = 500


@stored("mkl.rows")
@dataclass(frozen=True)
class Rows:
    """A block whose values are split into views, with each row's cluster."""

    views: list[Matrix]
    cluster: np.ndarray
    y: np.ndarray
    w: np.ndarray
    key: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    @property
    def identity(self) -> np.ndarray:
        return Block(None, self.y, self.w, self.key).identity

    @property
    def row_bytes(self) -> float:
        return 32 + sum(map(size_in_bytes, self.views)) / max(1, len(self))

    def take(self, at: Any) -> "Rows":
        return Rows([view[at] for view in self.views], self.cluster[at], self.y[at], self.w[at], self.key[at])


def joined(parts: Sequence[Rows]) -> Rows:
    views = [stack(same) for same in zip(*(part.views for part in parts))]
    return Rows(views, *(np.concatenate([getattr(p, name) for p in parts]) for name in ("cluster", "y", "w", "key")))


def merged(rows: Rows) -> tuple[Rows, np.ndarray]:
    """The distinct rows in order of key, each with the weight of all its copies, and where each came from."""
    first, rank = distinct_rows(rows.key, rows.y)
    return replace(rows.take(first), w=np.bincount(rank, rows.w, len(first)).astype(np.float64)), first


@stored("mkl.kernels")
@dataclass(frozen=True)
class BaseKernels:
    """Base kernel m is ``scales[m]`` times ``kernels[m]`` on the view ``reads[m]``."""

    views: list[View]
    names: list[str]
    reads: list[int]
    kernels: list[Kernel]
    scales: np.ndarray

    def __len__(self) -> int:
        return len(self.kernels)

    def split(self, X: Matrix) -> list[Matrix]:
        return [view(X) for view in self.views]

    def bases(self, views: list[Matrix], dtype: Any = np.float32) -> list[Basis]:
        """One for each kernel, without its scale."""
        return [basis_for(kernel, views[read], dtype) for kernel, read in zip(self.kernels, self.reads)]


def fit_base_kernels(specs: list[Spec], sample: Block) -> BaseKernels:
    """Scale each view, set each gamma, and give every kernel unit variance in its feature space."""
    shapes = [_shape(spec) for spec in specs]
    distinct = list(dict.fromkeys(shapes))
    reads = [distinct.index(shape) for shape in shapes]
    fitted = parallel_map(lambda shape: fit_view(specs[shapes.index(shape)], sample), distinct)
    probe = sample.take(slice(_PROBE_ROWS))
    share, probes = probe.w / probe.w.sum(), [view(probe.X) for view, _ in fitted]
    kernels, scales = [], []
    for spec, read in zip(specs, reads):
        if spec.kernel in HISTOGRAM_KERNELS:
            kernel = _histogram_kernel(spec, probes[read], share)
        else:
            kernel = Kernel(spec.kernel, view_gamma(spec, *fitted[read]), spec.params.degree, spec.params.coef0)
        K = _among(kernel, probes[read])
        if not np.abs(K).max() < 1e30:
            raise InputError(f"the kernel {spec.name!r} overflows: scale its columns, or lower gamma or degree")
        variance = share @ np.diag(K) - share @ K @ share
        kernels.append(kernel)
        scales.append(1 / variance if variance > 1e-6 * np.abs(K).max() else 1 / max(1.0, np.abs(K).max()))
    return BaseKernels([view for view, _ in fitted], [spec.name for spec in specs], reads, kernels, np.array(scales))


def _shape(spec: Spec) -> tuple[Any, ...]:
    return None if spec.columns is None else spec.columns.tobytes(), spec.form, spec.levels, spec.params.scaling


def _among(kernel: Kernel, X: Matrix) -> np.ndarray:
    basis = basis_for(kernel, X, np.float64)
    return basis.matrix(basis)


def _histogram_kernel(spec: Spec, X: Matrix, share: np.ndarray) -> Kernel:
    """Unless gamma is a number, it is one over the mean distance between rows."""
    comparison = HISTOGRAM_KERNELS[spec.kernel][1]
    if not isinstance(spec.params.gamma, str):
        return Kernel(comparison, spec.sharpness * spec.params.gamma)
    largest = float(X.sum(axis=1).max())
    if comparison == "intersection" or largest == 0:
        return Kernel(comparison)
    distance = -largest * (share @ np.log(_among(Kernel(comparison, 1 / largest), X)) @ share)
    return Kernel(comparison, spec.sharpness / max(distance, 1e-4 * largest))
