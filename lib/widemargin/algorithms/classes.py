"""From a survey's labels to class indices and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from widemargin.algorithms.model import Classes
from widemargin.algorithms.params import Params
from widemargin.core.errors import InputError
from widemargin.core.matrices import look_up
from widemargin.core.survey import MAX_CLASSES, Survey


def indices_of(labels: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's index in ``labels``, and whether it is there."""
    if len(y) == 0:
        return np.zeros(0, np.int64), np.zeros(0, bool)
    order = np.argsort(labels)
    position, known = look_up(labels[order], y)
    return order[position], known


def count_classes(found: Survey, params: Params, known: np.ndarray | None, old: Classes | None = None) -> Classes:
    """The classes once ``found`` is learnt. ``known`` labels keep their indices, and an update adds to ``old``."""
    labels: list[Any] = [] if known is None else known.tolist()
    if labels and found.rows and isinstance(labels[0], str) != isinstance(new := next(iter(found.rows)), str):
        raise InputError(f"the model's labels are like {labels[0]!r}, and the new label {new!r} is of another type")
    given = _given_weights(params.class_weight, [*labels, *found.rows], is_first_fit=known is None)
    present = sorted(label for label in found.rows if given.get(label, 1) > 0)
    labels += [label for label in present if label not in labels]
    learnt = [] if old is None else old.learnt.tolist()
    learnt += sorted({labels.index(label) for label in present} - set(learnt))
    if not learnt:
        raise InputError("there are no rows to learn from (rows of zero weight do not count)")
    if len(learnt) == 1:
        raise InputError(f"the rows hold only one class, {labels[learnt[0]]!r}, and a classifier needs two or more")
    if len(labels) > MAX_CLASSES:
        raise InputError(f"the model would have {len(labels)} classes, and the limit is {MAX_CLASSES}")
    names = [labels[index] for index in learnt]
    rows = np.array([found.rows[name] for name in names])
    weight = np.array([found.moments[name].weight if name in found.moments else 0.0 for name in names])
    if old is not None:
        rows[: len(old.rows)] += old.rows
        weight[: len(old.rows)] += params.decay * old.weight
    if params.class_weight == "balanced":
        factor = weight.sum() / (len(weight) * weight)
    else:
        factor = np.array([given.get(name, 1.0) for name in names], np.float64)
    dtype = known.dtype if known is not None else found.sample[0].y.dtype
    as_given = np.array(labels)
    if dtype.kind != "U" and (as_given.astype(dtype) == as_given).all():
        as_given = as_given.astype(dtype)
    return Classes(as_given, np.array(learnt), rows, weight, factor)


def _given_weights(class_weight: Any, labels: list[Any], is_first_fit: bool) -> dict[Any, float]:
    """Weights by label. A key may be a label's text, as it must be in JSON and TOML."""
    if not isinstance(class_weight, Mapping):
        return {}
    weights, used = {}, set()
    for label in labels:
        spellings = [label, str(label)]
        if not isinstance(label, str):
            spellings += [str(label).lower(), str(int(label)), str(float(label))]
        if (key := next((text for text in spellings if text in class_weight), None)) is not None:
            weights[label] = class_weight[key]
            used.add(key)
    # Weights for classes that have yet to arrive are fine, unless they look like a misspelling of one that has.
    if is_first_fit and (unknown := [key for key in class_weight if key not in used]) and len(weights) < len(labels):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not among the labels {labels[:10]}")
    return weights
