"""Fit, update and refit a model on a DataFrame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from widemargin.algorithms import auto, fitting
from widemargin.algorithms.model import Model
from widemargin.core.errors import InputError
from widemargin.spark.frames import frame_dataset, frame_layout
from widemargin.spark.memory_frame import Frame


def fit(
    name: str,
    frame: Frame,
    settings: Mapping[str, Any],
    label: str = "label",
    features: Sequence[str] | None = None,
    weight: str | None = None,
    origin: Mapping[str, Any] | None = None,
    time_budget: float | None = None,
) -> Model:
    """Fit the named method, or "auto". Without ``features``, every other column that can be a feature is one.

    ``origin`` holds what a reader needs to read later files in the same way. It is kept in ``model.layout.origin``.
    """
    params = auto.checked(name, settings)
    if params.kernel == "precomputed":
        raise InputError('kernel="precomputed" needs rows in a fixed order, which a DataFrame does not have')
    # Which rows are skipped as ragged must not depend on which come first.
    layout = frame_layout(frame, label, features, weight, glance=params.on_invalid == "error")
    layout = replace(layout, origin=dict(origin or {}))
    with frame_dataset(frame, layout) as source:
        if name == "auto":
            return auto.fit(source, settings, layout, time_budget)
        return fitting.fit(name, source, settings, layout)


def update(model: Model, frame: Frame) -> Model:
    """The model after learning from new rows. With no rows it is the same object."""
    with frame_dataset(frame, model.layout) as source:
        return fitting.update(model, source)


def refit(model: Model, frame: Frame, keep_scaling: bool = False) -> Model:
    """Fit anew with the model's settings, feature columns and class indices.

    With ``keep_scaling``, the categories, scaling and gamma stay too, which gives the model that updates approximate.
    """
    layout = model.layout
    if not keep_scaling:
        fresh = frame_layout(frame, layout.label, layout.names, layout.weight, model.params.on_invalid == "error")
        layout = replace(fresh, left_out=layout.left_out, origin=layout.origin)
    with frame_dataset(frame, layout) as source:
        return fitting.fit(model.algorithm, source, model.settings, layout, model, keep_scaling)
