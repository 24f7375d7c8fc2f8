"""HTML that is safe by construction: whatever :func:`tag` did not make is escaped as text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


class Html(str):
    """Markup, as opposed to text."""


def joined(children: Iterable[Any]) -> Html:
    """Markup, text, lists of those, and None for nothing."""
    return Html("".join(map(_rendered, children)))


def _rendered(child: Any) -> str:
    if isinstance(child, Html):
        return child
    return "" if child is None else joined(child) if isinstance(child, list) else escape(str(child))


def tag(name: str, /, *children: Any, **attributes: Any) -> Html:
    """``class_`` is the attribute class, and ``text_anchor`` is text-anchor."""
    listed = ""
    for key, value in attributes.items():
        text = f"{value:.5g}" if isinstance(value, float) else escape(str(value))
        listed += f' {key.rstrip("_").replace("_", "-")}="{text}"'
    return Html(f"<{name}{listed}>{joined(children)}</{name}>")


def section(title: str, note: str | None, *children: Any) -> Html:
    return tag("section", tag("h2", title), note and tag("p", note, class_="note"), *children)


def table(headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Html:
    body = [tag("tr", [tag("td", cell) for cell in row]) for row in rows]
    return tag("div", tag("table", tag("tr", [tag("th", heading) for heading in headings]), body), class_="scroll")


def shortened(text: Any, most: int) -> str:
    return str(text) if len(str(text)) <= most else str(text)[: most - 1] + "…"


def first_of(shown: int, total: int, what: str) -> str:
    """A sentence for a picture that leaves some out."""
    return f" Only {shown:,} of the {total:,} {what} are shown." if shown < total else ""
