"""The parts of a report that every method shares."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.report import charts
from widemargin.report.markup import Html, first_of, joined, section, shortened, table, tag

_MOST_CONFUSED, _MOST_LISTED, _MOST_VERSIONS = 30, 200, 30
_TERMS = {"scm": "clusters"}
_ACCURACIES = {
    "validation_accuracy": "validation",
    "drift_accuracy": "new rows, before learning them",
    "training_accuracy": "training",
}


def overview(model: Model, evaluation: Evaluation | None) -> Html:
    summary = model.summary()
    terms = "weights" if (model.algorithm, model.kernel.name) == ("tensor", "linear") else "support vectors"
    figures = {
        "rows learnt": f"{summary['rows']:,}",
        "features": f"{summary['features']:,}",
        "classes": f"{summary['classes']:,}",
        _TERMS.get(model.algorithm, terms): f"{summary['size']:,}",
    }
    if evaluation is not None:
        figures = {"accuracy": f"{evaluation.accuracy:.1%}", "macro F1": f"{evaluation.macro_f1:.3f}"} | figures
    cards = [tag("div", tag("b", value), name, class_="card") for name, value in figures.items()]
    notes = [f"Chose {reason}." for reason in summary.get("auto", {}).get("reasons", [])]
    notes += [f"The column {name} is left out: {why}." for name, why in summary.get("left_out", {}).items()]
    notes += [f"Skipped {count:,} of the rows for {cause}." for cause, count in summary.get("skipped", {}).items()]
    if not summary["converged"]:
        notes.append("The solver stopped before it reached tol: raise max_iter, lower C, or scale the data.")
    return joined([tag("div", cards, class_="row"), tag("ul", [tag("li", note) for note in notes])])


def confusion(evaluation: Evaluation) -> Html:
    counts = evaluation.counts
    involved = counts.sum(axis=0) + counts.sum(axis=1)
    worst_first = np.lexsort((-involved, 2 * counts.diagonal() - involved))
    shown = np.sort(worst_first[: min(_MOST_CONFUSED, np.count_nonzero(involved))])
    names, cells = [evaluation.labels[at] for at in shown], counts[np.ix_(shown, shown)]
    # The root keeps a few per cent of errors visible beside the diagonal.
    shares = np.sqrt(cells / np.maximum(counts.sum(axis=1)[shown, None], 1))
    note = "Rows are true classes, and columns predicted ones. Darker is a larger share of the true class."
    if left_out := first_of(len(shown), int(np.count_nonzero(involved)), "classes"):
        note += left_out + " They have the most errors."
    drawn = charts.heatmap(names, names, shares, lambda i, j: f"{cells[i, j]:,}" if cells[i, j] else "", "")
    return section("Confusion matrix", note, drawn)


def per_class(evaluation: Evaluation) -> Html:
    classes = sorted(evaluation.per_class(), key=lambda figures: figures["f1"])
    rows = [
        [c["label"], f"{c['rows']:,}", *(charts.bar(c[key], f"{c[key]:.3f}") for key in ("precision", "recall", "f1"))]
        for c in classes[:_MOST_LISTED]
    ]
    note = "The weakest first." + first_of(len(rows), len(classes), "classes")
    return section("Classes", note, table(["Class", "Rows", "Precision", "Recall", "F1"], rows))


def history(versions: Sequence[Mapping[str, Any]], live: int | None) -> Html:
    """``versions`` are the store's records, the oldest first."""

    def column(key: str) -> list[Any]:
        return [version[key] for version in versions]

    plots = [
        charts.lines("Accuracy", column("version"), {name: column(key) for key, name in _ACCURACIES.items()}, ".1%"),
        charts.lines("Model size", column("version"), {"size": column("size")}, ",.0f"),
    ]
    rows = [
        [
            f"{v['version']}{' (live)' * (v['version'] == live)}",
            f"{v['created']:%Y-%m-%d %H:%M}",
            v["event"],
            *(f"{v[key]:,}" for key in ("rows", "size")),
            *("" if v[key] is None else f"{v[key]:.1%}" for key in _ACCURACIES),
            v["reason"],
        ]
        for v in versions[::-1][:_MOST_VERSIONS]
    ]
    headings = ["Version", "UTC", "Event", "Rows", "Size", "Validation", "New rows", "Training", "Note"]
    note = "Size counts support vectors or clusters." + first_of(len(rows), len(versions), "versions in the table")
    return section(
        "Versions", note, tag("div", plots, class_="row") if len(versions) > 1 else None, table(headings, rows)
    )


def settings(model: Model) -> Html:
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in model.settings.items()}
    if model.layout is not None:
        values = {"label": model.layout.label, "features": ", ".join(model.layout.names)} | values
    rows = [(name, shortened(value, 2000)) for name, value in values.items() if value is not None]
    return tag("details", tag("summary", "Columns and parameters"), table(["Name", "Value"], rows))
