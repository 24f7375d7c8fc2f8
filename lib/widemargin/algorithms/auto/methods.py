"""Which method suits the data's form and size, and roughly what it will cost."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from widemargin.algorithms import mkl, svc
from widemargin.algorithms.auto.search import Found
from widemargin.algorithms.contract import Layout
from widemargin.algorithms.params import Params, make_params
from widemargin.algorithms.registry import algorithm
from widemargin.algorithms.scm.clustering import component_count
from widemargin.core.errors import InputError

_PREFERENCE = ("svc", "local", "scm", "tree", "mkl", "tensor")
#: Without a time budget, the exact SVM is chosen if it should end within this many seconds on two cores.
PATIENCE = 60.0
#: Kernel values cost this many multiply-adds beside a row's own, of which two cores do this many a second.
_OVERHEAD, _RATE = 300, 1e11
#: The parameter that a tight budget halves, and how far.
_THRIFT = {"local": ("cell_size", 250), "scm": ("n_components", 100)}


def accepting(settings: Mapping[str, Any]) -> list[str]:
    """The methods that take all these settings, the preferred first."""
    if settings.get("kernel") == "precomputed":
        raise InputError('kernel="precomputed" leaves nothing to search: use KernelSVC')
    names, refusals = [], []
    for name in _PREFERENCE:
        params = algorithm(name).params
        try:
            make_params(params, settings)
            names.append(name)
        except InputError as error:
            refusals.append((len({*settings} - {item.name for item in fields(params)}), str(error)))
    if not names:  # the method that knows the most of them explains best
        raise InputError(f"no method takes these settings: {min(refusals, key=lambda refusal: refusal[0])[1]}")
    return names


def by_form(names: list[str], rows: int, classes: int, layout: Layout | None) -> tuple[str, str] | None:
    """The method and the reason, when no trial is needed to tell."""
    if "svc" not in names:
        return names[0], f"the settings given are those of {names[0]}"
    views = 0 if layout is None else sum(np.prod(shape) > 1 for shape in layout.arrays.values())
    if "mkl" in names and views > 1 and rows <= mkl.SAMPLE_ROWS and classes <= svc.MAX_CLASSES:
        return "mkl", f"the table has {views} array columns, and few enough rows to learn a kernel for each"
    if classes > svc.MAX_CLASSES:
        return "tree", f"{classes} classes are too many for an SVM for each pair"
    return None


@dataclass(frozen=True)
class Size:
    class_rows: np.ndarray  # distinct ones, estimated
    values: float  # that a scaled row stores
    support: float  # the share of rows that a binary problem keeps

    @property
    def rows(self) -> float:
        return float(self.class_rows.sum())

    @property
    def row_mb(self) -> float:
        return (4 * self.values + 24) / 2**20

    def terms(self, name: str, params: Params) -> float:
        """The support vectors or clusters."""
        if name == "scm":
            return min(self.rows, component_count(params, int(self.rows)))  # type: ignore[arg-type]
        return self.rows * min(1.0, self.support * min(2, len(self.class_rows) - 1))

    def seconds(self, name: str, params: Params) -> float:
        """On two cores. Good to a factor of about three."""
        if name == "scm":
            terms = self.terms(name, params)
            return (6 * self.rows * terms * (self.values + 30) + 30 * terms**3 / 3) / _RATE
        if name == "local":
            entries = 4 * self.rows * min(self.rows, getattr(params, "cell_size"))  # noqa: B009
        else:  # the sum of each pair's squared size
            entries = (len(self.class_rows) - 2) * np.square(self.class_rows).sum() + self.rows**2
        return float(entries * self.support * (self.values + _OVERHEAD) / _RATE)

    def memory(self, name: str, params: Params) -> dict[str, int]:
        """Megabytes: of the rows wherever they are held, of the driver's work, and of the model."""
        terms, sample = self.terms(name, params), min(self.rows, algorithm(name).sample_rows)
        if name == "scm":
            work, kept = 40 * terms**2 / 2**20, min(self.rows, max(20_000, 12 * terms))
        else:
            kept = min(self.rows, 1.5 * terms)
            cache = 4 * self.rows * (1 if name == "local" else terms) / 2**20
            work = cache + 2.5 * self.row_mb * (kept if name == "local" else self.rows)
        model = kept * self.row_mb
        driver = 2 * sample * self.row_mb + min(work, params.memory_mb) + model
        sizes = {"rows": self.rows * self.row_mb, "driver": driver, "model": model}
        return {part: int(np.ceil(size)) for part, size in sizes.items()}


def by_size(size: Size, found: Found, settings: Mapping[str, Any], seconds: float) -> tuple[str, str]:
    """The exact SVM if it fits the time and the memory, and otherwise the approximation that suits the boundary."""
    params = make_params(svc.SVCParams, settings)
    needed = size.seconds("svc", params)
    fits = 5 * size.terms("svc", params) * (size.row_mb + 200 / 2**20) < params.memory_mb
    names = accepting(settings)
    if "local" not in names:
        return "svc", "the settings given are those of svc"
    if fits and needed <= seconds:
        return "svc", f"the exact SVM on about {size.rows:,.0f} distinct rows fits the time and the memory"
    obstacle = "take too long" if fits else "need more than memory_mb"
    if "scm" not in names or (found.intricate and not found.sparse):
        return "local", f"the exact SVM would {obstacle}, and the error still falls with more rows, which cells can use"
    return "scm", f"the exact SVM would {obstacle}, and clusters can describe the boundary that the sample shows"


def economies(name: str, size: Size, settings: Mapping[str, Any], seconds: float) -> dict[str, int]:
    """A smaller model, if the usual one would overrun the budget and the user has not set its size."""
    if name not in _THRIFT or _THRIFT[name][0] in settings:
        return {}
    (key, least), params = _THRIFT[name], make_params(algorithm(name).params, settings)
    usual = value = int(getattr(params, key) or size.terms(name, params))
    while value >= 2 * least and size.seconds(name, params) > seconds:
        setattr(params, key, value := value // 2)
    return {} if value == usual else {key: value}
