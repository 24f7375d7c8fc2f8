"""Auto mode: choose a method and its settings from one survey of the rows, and fit it.

The search runs on the driver's sample, so it adds no pass to those of the method that it chooses.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from widemargin.algorithms import fitting
from widemargin.algorithms.auto import methods
from widemargin.algorithms.auto.search import Found, best_settings
from widemargin.algorithms.classes import count_classes
from widemargin.algorithms.contract import Layout
from widemargin.algorithms.model import Model
from widemargin.algorithms.params import POSITIVE, Params, make_params
from widemargin.algorithms.registry import algorithm
from widemargin.core.dataset import Dataset
from widemargin.core.errors import InputError
from widemargin.core.kernels import KERNELS
from widemargin.core.progress import log, phase, timed_phases
from widemargin.core.survey import Survey
from widemargin.core.threads import core_count, one_blas_thread

_SAMPLE_ROWS = 20_000
#: The search may take this share of a time budget.
_SEARCH_SHARE = 0.4
#: These methods scale and validate in their own ways.
_SELF_TUNED = ("mkl", "tensor")


@dataclass(frozen=True)
class Plan:
    """What a fit would do, as JSON values."""

    algorithm: str
    chosen: dict[str, Any]  # the settings that the user left open
    reasons: list[str]
    rungs: list[dict[str, Any]]
    rows: int
    features: int
    classes: int
    bad_rows: dict[str, int]
    expected_mb: dict[str, int]


def fit(
    source: Dataset, settings: Mapping[str, Any], layout: Layout | None = None, time_budget: float | None = None
) -> Model:
    """Fit the method that suits the rows. The choice and its reasons are in the model's ``notes["auto"]``."""
    names = methods.accepting(settings)
    with one_blas_thread(), timed_phases() as seconds:
        found = fitting.read(source, checked(names[0], settings), _SAMPLE_ROWS)
        made = _plan(source, found, names, settings, layout, time_budget, tune=True)
    # A method's sample size is part of its behaviour, so one that draws fewer rows surveys again if that matters.
    reused = found if made.algorithm not in _SELF_TUNED or made.rows <= algorithm(made.algorithm).sample_rows else None
    model = fitting.fit(made.algorithm, source, {**settings, **made.chosen}, layout, found=reused)
    choice = {"chosen": made.chosen, "reasons": made.reasons, "rungs": made.rungs}
    return replace(model, notes=model.notes | {"auto": choice, "seconds": seconds | model.notes["seconds"]})


def plan(
    source: Dataset,
    settings: Mapping[str, Any],
    layout: Layout | None = None,
    time_budget: float | None = None,
    name: str = "auto",
) -> Plan:
    """What :func:`fit`, or a fit of the named method, would do. Unusable rows are counted, not refused."""
    names = methods.accepting(settings) if name == "auto" else [name]
    with one_blas_thread():
        found = fitting.read(source, replace(checked(names[0], settings), on_invalid="skip"), _SAMPLE_ROWS)
        return _plan(source, found, names, settings, layout, time_budget, tune=name == "auto")


def checked(name: str, settings: Mapping[str, Any]) -> Params:
    """The named method's parameters, or for "auto" those of the first method that takes the settings."""
    return make_params(algorithm(methods.accepting(settings)[0] if name == "auto" else name).params, settings)


def _plan(
    source: Dataset,
    found: Survey,
    names: list[str],
    settings: Mapping[str, Any],
    layout: Layout | None,
    budget: float | None,
    tune: bool,
) -> Plan:
    if budget is not None and not POSITIVE.accepts(budget):
        raise InputError(f"the time budget must be a positive number of seconds, not {budget!r}")
    started, params = time.perf_counter(), checked(names[0], settings)
    rows = fitting.Surveyed(source, found, count_classes(found, params, None), params.random_state or 0)
    counts, sample = rows.classes.rows, rows.unscaled_sample(sum(map(len, found.sample)))
    choice = methods.by_form(names, int(counts.sum()), len(counts), layout) if tune else (names[0], "it was asked for")
    trial, chosen = None, {}
    if params.kernel in KERNELS and (choice is None or choice[0] not in _SELF_TUNED):
        # A named method is tried as it is set, which tells how many support vectors to expect.
        fixed = {key for key, value in settings.items() if (key, value) != ("scaling", "auto")}
        with phase("searching"):
            trial = best_settings(
                rows.profile(),
                sample,
                params,
                fixed if tune else {"scaling", "gamma", "C"},
                _SEARCH_SHARE * (budget or math.inf),
            )
    size = _size(rows, len(sample), trial)
    seconds = methods.PATIENCE if budget is None else (budget - time.perf_counter() + started) * core_count() / 2
    if choice is None:
        assert trial is not None
        choice = methods.by_size(size, trial, settings, seconds)
    name, reasons = choice[0], [f"{choice[0]}: {choice[1]}"]
    # Cells are far denser than the sample, and so LocalSVC validates its own settings.
    if trial is not None and trial.settings and name != "local":
        chosen = dict(trial.settings)
        reasons.append(_described(chosen, trial))
    if tune and budget is not None and (smaller := methods.economies(name, size, settings, seconds)):
        chosen |= smaller
        reasons.append(f"{_listed(smaller)}: to keep near the budget of {budget:g} s")
    for reason in reasons:
        log.info("chose %s", reason)
    rungs = [] if trial is None else [asdict(rung) for rung in trial.rungs]
    memory = size.memory(name, checked(name, {**settings, **chosen}))
    return Plan(name, chosen, reasons, rungs, int(counts.sum()), found.width, len(counts), dict(found.faults), memory)


def _size(rows: fitting.Surveyed, drawn: int, trial: Found | None) -> methods.Size:
    found, counts = rows.found, rows.classes.rows
    total = sum(moments.weight for moments in found.moments.values())
    # The sample has all copies of its rows, so its share of the weight is its share of the distinct rows.
    distinct = min(counts.sum(), drawn * total / sum(block.w.sum() for block in found.sample))
    scaler = rows.profile().scaler("none")
    values = 2 * found.nonzeros / found.rows.total() if scaler.sparse else scaler.scaled_width
    return methods.Size(counts * distinct / np.sum(counts), values, 0.5 if trial is None else trial.rungs[-1].support)


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _described(chosen: Mapping[str, Any], trial: Found) -> str:
    last = trial.rungs[-1]
    among = "" if trial.pairs == 1 else f" between the {trial.pairs} most confused pairs of classes"
    tried = sum(rung.tried for rung in trial.rungs)
    error = f"{last.error:.1%} held-out error{among}"
    return f"{_listed(chosen)}: from {tried} trials on up to {last.rows:,} rows, with {error}"
