"""Each method's own picture."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.algorithms.model import Model
from widemargin.report import charts
from widemargin.report.markup import Html, first_of, section, shortened, table, tag

_MOST_CLASSES, _MOST_COMPONENTS = 60, 64


def picture(model: Model) -> Html:
    return _PICTURES[model.algorithm](model, model.machine, model.labels[model.classes.learnt].tolist())


def _by_class(title: str, note: str, labels: list[Any], classes: np.ndarray) -> Html:
    counts = np.bincount(classes, minlength=len(labels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    rows = [(labels[c], charts.bar(counts[c] / max(1, counts.max()), f"{counts[c]:,}")) for c in shown]
    return section(title, note + first_of(len(shown), len(labels), "classes"), table(["Class", title], rows))


def _support_vectors(_: Model, machine: Any, labels: list[Any]) -> Html:
    note = "The rows that define the boundaries. A class with many is hard to tell from its neighbours."
    return _by_class("Support vectors", note, labels, machine.margins.rows.y[machine.margins.support])


def _cells(_: Model, machine: Any, labels: list[Any]) -> Html:
    note = f"Space is divided into {len(machine.cells):,} cells, each with its own SVM. A class occurs in this many."
    return _by_class("Cells", note, labels, np.concatenate([cell.classes for cell in machine.cells]))


def _clusters(_: Model, machine: Any, labels: list[Any]) -> Html:
    return _by_class(
        "Clusters", "The Gaussians that stand for each class's rows.", labels, machine.basis.clusters.label
    )


def _class_tree(_: Model, machine: Any, labels: list[Any]) -> Html:
    note = "Each node is an SVM between two groups of classes, and shows its number of support vectors."
    if len(labels) > _MOST_CLASSES:
        return section("Class tree", note, tag("pre", machine.describe(labels), class_="scroll"))
    margins, marks, leaves = machine.margins, [], list[int]()
    nodes = {frozenset(low + high): (node, low, high) for node, (low, high) in enumerate(machine.splits)}

    def draw(classes: tuple[int, ...], x: int) -> tuple[float, int]:
        """Returns the subtree's place down the page, and its right edge."""
        if len(classes) == 1:
            leaves.append(classes[0])
            label, y = labels[classes[0]], 24.0 * len(leaves)
            marks.append(tag("text", shortened(label, 30), tag("title", label), x=x + 5, y=y + 4, class_="leaf"))
            return y, x + 14 * len(shortened(label, 30)) + 10
        node, low, high = nodes[frozenset(classes)]
        (top, first), (bottom, second) = draw(high, x + 52), draw(low, x + 52)
        middle, support = (top + bottom) / 2, np.count_nonzero(margins.beta[margins.entries(node)])
        marks.append(tag("path", d=f"M{x + 52} {top}H{x}V{bottom}H{x + 52}", fill="none", stroke=charts.INK))
        marks.append(tag("text", f"{support:,}", x=x - 4, y=middle - 4, text_anchor="end"))
        return middle, max(first, second)

    width = draw(tuple(range(len(labels))), 52)[1]
    return section(
        "Class tree", note, tag("div", charts.svg(width, 24 * len(leaves) + 16, "Class tree", marks), class_="scroll")
    )


def _kernel_weights(_: Model, machine: Any, labels: list[Any]) -> Html:
    weights, shares = machine.class_weights, machine.cluster_shares

    def drawn(names: list[Any], values: np.ndarray, corner: str) -> Html:
        return charts.heatmap(
            names, machine.kernels.names, values / values.max(), lambda i, j: f"{values[i, j]:.2f}", corner
        )

    by_class = drawn(labels[:_MOST_CLASSES], (shares @ weights)[:_MOST_CLASSES], "Class")
    clusters = [f"{number} ({share:.0%} of rows)" for number, share in enumerate(shares)]
    note = "The weight of each base kernel, averaged over clusters for each class, and over classes for each cluster."
    note += first_of(_MOST_CLASSES, len(labels), "classes")
    return section(
        "Kernel weights", note, tag("div", by_class, drawn(clusters, weights.mean(axis=0), "Cluster"), class_="row")
    )


def _factors(model: Model, machine: Any, _: list[Any]) -> Html:
    factors = machine.factors
    columns, shown = factors.columns(), range(min(factors.rank, _MOST_COMPONENTS))
    note = "Each sample is rebuilt from these components. Darker is larger." + first_of(
        len(shown), factors.rank, "components"
    )
    if len(columns) == 2 and not factors.views:
        width, height = (max(32, 84 * size // max(factors.shape)) for size in factors.shape[::-1])
        tiles = [charts.outer_product(columns[0][:, p], columns[1][:, p], width, height) for p in shown]
        figures = [tag("figure", tile, tag("figcaption", p)) for p, tile in enumerate(tiles)]
        return section("Factors", note, tag("div", figures, class_="row tiles"))
    headings = ["Component", *(f"Mode {k + 1} ({size:,} values)" for k, size in enumerate(factors.shape))]
    rows = [[p, *(charts.outer_product(np.ones(1), mode[:, p], 192, 14) for mode in columns)] for p in shown]
    if len(columns) == 1:
        headings.append("Largest columns")
        for row, weights in zip(rows, columns[0].T):
            row.append(", ".join(_column_name(model, j) for j in np.argsort(-weights)[:4] if weights[j] > 0.05))
    return section("Factors", note, table(headings, rows))


def _column_name(model: Model, scaled: int) -> str:
    position = int(scaled if model.scaler.columns is None else model.scaler.columns[scaled])
    for name, span in ({} if model.layout is None else model.layout.views).items():
        if position in span:
            return name if len(span) == 1 else f"{name}[{position - span.start}]"
    return str(position)


_PICTURES: dict[str, Callable[[Model, Any, list[Any]], Html]] = {
    "svc": _support_vectors,
    "tree": _class_tree,
    "local": _cells,
    "scm": _clusters,
    "mkl": _kernel_weights,
    "tensor": _factors,
}
