"""Store a trained model, and keep it up to date with its source table."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.core.errors import ConflictError, InputError
from widemargin.core.progress import log, phase
from widemargin.core.survey import SAMPLE_VALUES
from widemargin.files.options import ReadOptions
from widemargin.spark import training
from widemargin.spark.evaluation import evaluate
from widemargin.spark.frames import collected
from widemargin.spark.inputs.readers import Source, matched, read, wanted_by
from widemargin.spark.memory_frame import Frame, MemoryFrame
from widemargin.spark.nightly.changes import Changes, changes_since, small_appends
from widemargin.spark.store import Store, find_version
from widemargin.spark.versions import History, Version

#: The training accuracy is measured on about this many rows, or on fewer if they are very wide.
_TRAINING_SAMPLE = 5_000
#: An update learns on the driver from up to this many rows, since sending the model to executors would take longer.
_SMALL_NIGHT = 20_000


@dataclass(frozen=True)
class Gate:
    """A new version goes live unless its accuracy on ``validation`` is more than ``tolerance`` below the live one's."""

    validation: str
    tolerance: float = 0.0
    options: ReadOptions | None = None

    def measure(self, model: Model) -> Evaluation:
        with phase("validating"):
            found = evaluate(model, read(self.validation, wanted_by(model.layout, True), self.options).frame)
        if not found.rows:
            raise InputError(f"the validation table {self.validation} has no rows")
        return found


@dataclass(frozen=True)
class Outcome:
    """The version that a run stored, or the live one if there was nothing to learn."""

    record: Version
    rows: int  # learnt by this run
    action: str  # "train", "update", "refit", "rescan" or "none"
    rejection: str | None = None  # why the gate kept the version from going live


def train(store: Store, name: str, source: Source, fit: Callable[[], Model], gate: Gate | None = None) -> Outcome:
    """Store the model that ``fit`` makes of the source as the name's next version."""
    history, started = store.history(name), time.perf_counter()
    model = fit()
    record = _describe(Version(name, "train"), model, source, source.frame.count(), started)
    record = _with_fit(record, model, source.frame)
    while True:  # a fresh model owes nothing to the versions that other runs stored meanwhile
        try:
            return _publish(store, history, record, model, gate, None)
        except ConflictError:
            history = store.history(name)


def update(
    store: Store,
    name: str,
    *,
    rescan: bool = False,
    refit: bool = False,
    table: str | None = None,
    settings: Mapping[str, Any] | None = None,
    gate: Gate | None = None,
) -> Outcome:
    """Learn from the rows added to the live version's source, or refit if anything else happened to it.

    Parameters
    ----------
    rescan : bool
        Fit to all rows with the present scaling and gamma, which gives the model that updates approximate.
    refit : bool
        Fit to all rows, and choose the scaling anew.
    table : str, optional
        The Delta table to follow, in place of the stored one.
    settings : mapping, optional
        Parameters to change. A change causes a refit.
    """
    history = store.known_history(name)
    live = find_version(history, None)
    if table is None and live.source_format != "delta":
        raise InputError(
            f"{name} was trained on {live.source} ({live.source_format}), and only a Delta table tells which rows are "
            "new: ingest the files into one, and name it with --follow"
        )
    with phase("looking for changes"):
        if not (table or rescan or refit or settings) and (usual := small_appends(live)):
            source, changes = usual
        else:
            source = read(table or str(live.source), options=ReadOptions(format="delta"))
            changes = changes_since(live, source)
    if not (changes.count or changes.refit or rescan or refit or settings):
        return Outcome(live, 0, "none")

    old, started = store.model(live), time.perf_counter()
    changed = {key: value for key, value in (settings or {}).items() if old.settings.get(key, ...) != value}
    reason = changes.refit or (f"{', '.join(changed)} changed" if changed else "it was asked for" if refit else None)
    if not (reason or rescan or changes.count):
        return Outcome(live, 0, "none")
    wanted = wanted_by(old.layout, labelled=True)
    wanted = replace(wanted, required=[*wanted.required, *filter(None, [old.layout.weight])])
    added = None if changes.added is None else matched(changes.added, wanted, source.location)
    if isinstance(added, DataFrame) and changes.count <= _fitting_driver(old, _SMALL_NIGHT):
        added = collected(added, old.layout.training_names)
    record = _with_drift(Version(name, "update", parent_version=live.version, reason=reason), old, added)
    if reason or rescan:
        log.info("refitting, because %s", reason or "a rescan was asked for")
        frame = matched(source.frame, wanted, source.location)
        model = training.refit(replace(old, settings=old.settings | changed), frame, keep_scaling=not reason)
        record = _with_fit(replace(record, event="refit" if reason else "rescan"), model, frame)
    else:
        assert added is not None
        model = training.update(old, added)
    record = _describe(record, model, source, _source_rows(live, source, changes), started)
    if record.event == "update":
        record = replace(record, new_rows=model.rows - old.rows)
    return _publish(store, history, record, model, gate, old)


def _source_rows(live: Version, source: Source, changes: Changes) -> int:
    return source.frame.count() if changes.refit else (live.source_rows or 0) + changes.count


def _with_drift(record: Version, model: Model, added: Frame | None) -> Version:
    if added is None:
        return record
    with phase("scoring the new rows"):
        found = evaluate(model, added, "skip")
    return replace(record, drift_accuracy=found.accuracy, confusion=found.confusion() | {"rows": "new"})


def _fitting_driver(model: Model, rows: int) -> int:
    """That many of the model's rows, or as many as are safe to collect if they are very wide."""
    return min(rows, max(500, SAMPLE_VALUES // model.layout.width))


def _with_fit(record: Version, model: Model, frame: Frame) -> Version:
    rows = _fitting_driver(model, _TRAINING_SAMPLE)
    share = min(1.0, rows / model.rows)
    with phase("scoring a sample"):
        if isinstance(frame, MemoryFrame):
            sample = replace(frame, table=frame.table.filter(np.random.default_rng(0).random(frame.count()) < share))
        else:  # the frame may have many more rows than the model learnt, such as those of zero weight
            sample = collected(frame.sample(share, seed=0).limit(2 * rows), model.layout.training_names)
        found = evaluate(model, sample, "skip")
    confusion = record.confusion or found.confusion() | {"rows": "training"}
    return replace(record, training_accuracy=found.accuracy, confusion=confusion)


def _describe(record: Version, model: Model, source: Source, source_rows: int, started: float) -> Version:
    summary = model.summary()
    return replace(
        record,
        algorithm=model.algorithm,
        params={key: value if isinstance(value, str) else json.dumps(value) for key, value in model.settings.items()},
        label=model.layout.label,
        features=model.layout.names,
        classes=[str(label) for label in model.labels.tolist()],
        rows=model.rows,
        new_rows=model.rows,
        size=summary["size"],
        converged=bool(summary["converged"]),
        source=source.location.text,
        source_format=source.format,
        source_id=source.table_id,
        source_version=source.version,
        source_rows=source_rows,
        seconds=round(time.perf_counter() - started, 3),
        phase_seconds=summary.get("seconds"),
        summary=summary | {"left_out": model.layout.left_out},
    )


def _publish(
    store: Store, history: History, record: Version, model: Model, gate: Gate | None, live_model: Model | None
) -> Outcome:
    record = replace(record, version=history.next_version, live_version=history.next_version)
    rejection, live = None, history.live
    if gate is not None:
        found = gate.measure(model)
        confusion = found.confusion() | {"rows": "validation"}
        record = replace(record, validation_accuracy=found.accuracy, confusion=confusion)
        before = None if live is None else gate.measure(live_model or store.model(live)).accuracy
        if live and before and (now := found.accuracy or 0.0) < before - gate.tolerance - 1e-12:
            rejection = f"its validation accuracy is {now:.4f}, and that of version {live.version} is {before:.4f}"
            record = replace(
                record, live_version=live.version, reason="; ".join(filter(None, [record.reason, rejection]))
            )
            if record.parent_version and _attempt(last := history.events[-1]) == _attempt(record):
                return Outcome(last, 0, "none", rejection)  # a rerun of a night that was rejected
    return Outcome(store.commit(history, record, model), record.new_rows or 0, record.event, rejection)


def _attempt(record: Version) -> tuple[Any, ...]:
    return record.event, record.parent_version, record.source_id, record.source_version, record.params, record.reason
