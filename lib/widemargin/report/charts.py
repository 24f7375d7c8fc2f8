"""Charts as inline SVG and HTML. They need no script, and their text stays text that a browser can search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from widemargin.report.markup import Html, joined, shortened, tag

INK = "#1f5fa8"
_COLOURS = (INK, "#c2571a", "#2c7d4f")
#: Longer vectors are drawn by the largest value of each stretch.
_MOST_CELLS = 64


def svg(width: float, height: float, title: str, *children: Any) -> Html:
    return tag(
        "svg", *children, width=width, height=height, viewBox=f"0 0 {width} {height}", role="img", aria_label=title
    )


def bar(share: float, text: str) -> Html:
    return joined([tag("span", tag("i", style=f"width:{100 * share:.1f}%"), class_="bar"), text])


def heatmap(
    rows: Sequence[Any], columns: Sequence[Any], shares: np.ndarray, text: Callable[[int, int], str], corner: str
) -> Html:
    """A table whose cells are as dark as ``shares``, from 0 to 1."""

    def cell(i: int, j: int) -> Html:
        ink = "#fff" if shares[i, j] > 0.65 else "inherit"
        return tag("td", text(i, j), style=f"background:rgba(31,95,168,{shares[i, j]:.2f});color:{ink}")

    upright = max(len(str(name)) for name in columns) > 5
    names = [tag("span", shortened(name, 28), title=name, class_="upright" * upright) for name in columns]
    lines = [
        tag("tr", tag("th", shortened(name, 40), title=name), [cell(i, j) for j in range(len(columns))])
        for i, name in enumerate(rows)
    ]
    heading = tag("tr", tag("th", corner), [tag("th", name) for name in names])
    return tag("div", tag("table", heading, lines, class_="heat"), class_="scroll")


def lines(title: str, x: Sequence[int], series: Mapping[str, Sequence[float | None]], form: str) -> Html:
    """Each series against the versions ``x``, with its values written in the format ``form``."""
    points = {name: [(a, b) for a, b in zip(x, ys) if b is not None] for name, ys in series.items()}
    points = {name: found for name, found in points.items() if found}
    values = [b for found in points.values() for _, b in found] or [0]
    low, high = min(values), max(values)

    def across(a: float) -> float:
        return 80 + 330 * (a - x[0]) / max(1, x[-1] - x[0])

    def up(b: float) -> float:
        return 170 - 150 * ((b - low) / (high - low) if high > low else 0.5)

    marks = []
    for level in np.unique(np.linspace(low, high, 4)):
        marks.append(tag("path", d=f"M72 {up(level):.1f}H420", stroke="#ddd"))
        marks.append(tag("text", format(level, form), x=66, y=up(level) + 4, text_anchor="end"))
    marks += [tag("text", a, x=across(a), y=192, text_anchor="middle") for a in x[:: -(-len(x) // 10)]]
    marks.append(tag("text", "version", x=245, y=210, text_anchor="middle"))
    legend = []
    for (name, found), colour in zip(points.items(), _COLOURS):
        path = " ".join(f"{across(a):.1f},{up(b):.1f}" for a, b in found)
        marks.append(tag("polyline", points=path, fill="none", stroke=colour, stroke_width=2))
        marks += [
            tag("circle", tag("title", f"version {a}: {b:{form}}"), cx=across(a), cy=up(b), r=3, fill=colour)
            for a, b in found
        ]
        legend.append(tag("span", f" ● {name}", style=f"color:{colour}"))
    return tag(
        "figure", tag("figcaption", tag("b", title), legend if len(series) > 1 else None), svg(430, 216, title, marks)
    )


def _strips(values: np.ndarray) -> np.ndarray:
    pooled = np.maximum.reduceat(values, np.unique(np.arange(_MOST_CELLS) * len(values) // _MOST_CELLS))
    return pooled / pooled.max()


def outer_product(down: np.ndarray, across: np.ndarray, width: int, height: int) -> Html:
    """The image of two non-negative vectors' outer product: columns of ink, veiled by rows of white."""
    down, across = _strips(down), _strips(across)
    ink = [tag("path", d=f"M{j} 0h1v{len(down)}h-1z", opacity=f"{v:.2f}") for j, v in enumerate(across) if v > 0.005]
    veil = [tag("path", d=f"M0 {i}h{len(across)}v1H0z", opacity=f"{1 - v:.2f}") for i, v in enumerate(down)]
    box = {"viewBox": f"0 0 {len(across)} {len(down)}", "preserveAspectRatio": "none", "shape_rendering": "crispEdges"}
    return tag(
        "svg", tag("g", ink, fill=INK), tag("g", veil, fill="#fff"), width=width, height=height, class_="tile", **box
    )
