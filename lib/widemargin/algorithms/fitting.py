"""Fit and update any method on any engine: survey, scale, learn, calibrate."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.algorithms.choose_scaling import SCALING_ROWS, choose_scaler, kernel_gamma, steady_order
from widemargin.algorithms.classes import count_classes, indices_of
from widemargin.algorithms.contract import Layout, Training, prepared_rows
from widemargin.algorithms.held_out import held_out_calibration
from widemargin.algorithms.model import Classes, Model
from widemargin.algorithms.params import Params, make_params, param_values
from widemargin.algorithms.registry import algorithm
from widemargin.core.blocks import Block, join
from widemargin.core.dataset import Dataset
from widemargin.core.errors import InputError
from widemargin.core.hashing import salted
from widemargin.core.kernels import Kernel
from widemargin.core.matrices import Matrix
from widemargin.core.moments import merge_moments
from widemargin.core.progress import phase, timed_phases
from widemargin.core.scaling import Profile, Scaler
from widemargin.core.survey import Survey, describe_faults, survey
from widemargin.core.threads import one_blas_thread


def fit(
    name: str,
    source: Dataset,
    settings: Mapping[str, Any],
    layout: Layout | None = None,
    previous: Model | None = None,
    keep_scaling: bool = False,
    found: Survey | None = None,
) -> Model:
    """Fit the named method to a source of :func:`~widemargin.core.blocks.source_block` blocks.

    A refit names the ``previous`` model, whose class indices it keeps. With ``keep_scaling`` it keeps its scaling and
    gamma too, and so gives the model that updates approximate. ``found`` is the source's survey, if it has been made.
    """
    method = algorithm(name)
    params = make_params(method.params, settings)
    with one_blas_thread(), timed_phases() as seconds:
        found = found or read(source, params, method.sample_rows)
        classes = count_classes(found, params, None if previous is None else previous.labels)
        rows = Surveyed(source, found, classes, params.random_state or 0)
        if previous is not None and keep_scaling:
            scaler, kernel = previous.scaler, previous.kernel
        else:
            with phase("scaling"):
                profile = rows.profile()

                def usual() -> Scaler:
                    return choose_scaler(profile, params, rows.unscaled_sample)

                scaler = method.scaler(profile, params, layout, usual) if method.scaler else usual()
            if method.unweighted_gamma and params.scaling == "none":
                profile = replace(profile, moments=found.unweighted[0])
            kernel = Kernel(params.kernel, kernel_gamma(profile, scaler, params), params.degree, params.coef0)
        training = rows.training(scaler, kernel, layout)
        calibration = held_out_calibration(method, training, params) if params.probability else None
        machine = method.fit(training, params)
    notes = _notes(found, training, seconds)
    return _checked(Model(name, param_values(params), classes, scaler, kernel, machine, calibration, layout, notes))


def update(model: Model, source: Dataset) -> Model:
    """The model after learning from new rows. With no rows it is the same model."""
    method, params, old = algorithm(model.algorithm), model.params, model.classes
    with one_blas_thread(), timed_phases() as seconds:
        found = read(source, params, method.sample_rows)
        classes = count_classes(found, params, old.labels, old)
        if classes.rows.sum() == old.rows.sum():
            return model
        carry = np.ones(len(classes.learnt))
        carry[: len(old.learnt)] = params.decay * classes.factor[: len(old.learnt)] / old.factor
        rows = Surveyed(source, found, classes, params.random_state or 0)
        training = replace(rows.training(model.scaler, model.kernel, model.layout), carry=carry)
        machine = method.update(model.machine, training, params)
    notes = model.notes | _notes(found, training, seconds)
    return _checked(replace(model, classes=classes, machine=machine, notes=notes))


def read(source: Dataset, params: Params, sample_rows: int) -> Survey:
    """Survey a source, and refuse its unusable rows unless the parameters say to leave them out."""
    with phase("reading"):
        found = survey(source, sample_rows, params.random_state or 0)
    if found.faults and params.on_invalid == "error":
        raise InputError(f'rows cannot be used: {describe_faults(found.faults)} (on_invalid="skip" leaves them out)')
    return found


@dataclass(frozen=True)
class Surveyed:
    """A surveyed source whose classes are known."""

    source: Dataset
    found: Survey
    classes: Classes
    seed: int

    def profile(self) -> Profile:
        found, classes = self.found, self.classes
        labels = classes.labels[classes.learnt].tolist()
        parts = [found.moments[label].weighted(f) for label, f in zip(labels, classes.factor) if label in found.moments]
        return Profile(found.rows.total(), found.width, found.nonzeros, merge_moments(parts))

    def unscaled_sample(self, limit: int) -> Block:
        """At most ``limit`` distinct rows in a random order, with class indices and class weights."""
        prepare, blocks = self._preparation(lambda X: X), self.found.sample
        if self._is_small:
            return steady_order(join([prepare(block) for block in blocks]).merged(), self.profile(), self.seed)
        keys = [salted(block.key, self.seed) for block in blocks]
        last = np.unique(np.concatenate(keys))[:limit][-1]
        return join([prepare(block.take(key <= last)) for block, key in zip(blocks, keys)]).merged()

    def training(self, scaler: Scaler, kernel: Kernel, layout: Layout | None) -> Training:
        found, classes, prepare = self.found, self.classes, self._preparation(scaler)
        if found.width != scaler.width:
            raise InputError(f"the rows have {found.width} features, and the model was fitted to {scaler.width}")

        def drawn() -> Block:
            if not self._is_small:
                return prepared_rows(found.sample, prepare)
            rows = self.unscaled_sample(SCALING_ROWS)
            return replace(rows, X=scaler(rows.X))

        labels = classes.labels[classes.learnt].tolist()
        weight = np.array([found.moments[label].weight if label in found.moments else 0.0 for label in labels])
        values = 2 * found.nonzeros / found.rows.total() if scaler.sparse else scaler.scaled_width
        return Training(
            source=self.source,
            prepare=prepare,
            drawn=drawn,
            complete=found.complete,
            class_rows=np.array([found.rows[label] for label in labels]),
            class_weight=weight * classes.factor,
            row_bytes=4.0 * values + 24,
            scaler=scaler,
            kernel=kernel,
            layout=layout,
        )

    @property
    def _is_small(self) -> bool:
        return self.found.complete and self.found.rows.total() <= SCALING_ROWS

    def _preparation(self, scale: Callable[[Matrix], Matrix]) -> Callable[[Block], Block]:
        labels, factor, seed = self.classes.labels[self.classes.learnt], self.classes.factor, self.seed

        def prepare(block: Block) -> Block:
            y, known = indices_of(labels, block.y)
            if not known.all():  # a class whose weight is zero
                block, y = block.take(known), y[known]
            return Block(scale(block.X), y, block.w * factor[y], salted(block.key, seed))

        return prepare


def _notes(found: Survey, training: Training, seconds: dict[str, float]) -> dict[str, Any]:
    return {"new_rows": training.rows, "skipped": dict(found.faults), "seconds": seconds}


def _checked(model: Model) -> Model:
    if not model.machine.summary()["converged"]:
        from sklearn.exceptions import ConvergenceWarning  # slow to import

        message = "the solver stopped before it reached tol: raise max_iter, lower C, or scale the data"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return model
