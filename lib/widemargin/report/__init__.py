"""A model's report: one HTML page without scripts or links, which notebooks show in place."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.core.errors import InputError
from widemargin.report import sections
from widemargin.report.markup import Html, tag
from widemargin.report.pictures import picture
from widemargin.report.style import STYLE

_OPENING = '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="widemargin">'
_HEAD = (
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


@dataclass(frozen=True, repr=False)
class Report:
    """As a cell's last value, it shows in Jupyter and on Databricks."""

    title: str
    body: str

    @property
    def html(self) -> str:
        """The whole page."""
        return f"{_OPENING}{_HEAD}{tag('title', self.title)}</head><body>{self.body}</body></html>\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. An earlier report is replaced, and any other file is not."""
        check_place(Path(path))
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self.body

    def __repr__(self) -> str:
        return f"<Report on {self.title}: show it in a notebook, or save it>"


def check_place(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"the report cannot be written: there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"{path} is a folder: name the page, such as {path / 'report.html'}")
    if path.is_file():
        with path.open("rb") as file:
            if not _OPENING.encode().startswith(file.read(len(_OPENING))):
                raise InputError(f"{path} exists and is not a report, so it is not replaced")


def make_report(
    model: Model,
    evaluation: Evaluation | None = None,
    measured_on: str = "the rows given",
    name: str | None = None,
    versions: Sequence[Mapping[str, Any]] = (),
    live: int | None = None,
) -> Report:
    """``measured_on`` says which rows ``evaluation`` counts. ``versions`` are a store's records, the oldest first."""
    method, caption, figures = ESTIMATORS[model.algorithm], None, []
    if evaluation is not None:
        if not evaluation.rows:
            raise InputError(f"there are no labelled rows to score in {measured_on}")
        caption = f"Measured on {measured_on} ({evaluation.rows:,} rows)."
        figures = [sections.confusion(evaluation), sections.per_class(evaluation)]
    title = method if name is None else f"{name}: {method}"
    parts = [
        tag("style", Html(STYLE)),
        tag("h1", title),
        tag("p", caption, class_="note"),
        sections.overview(model, evaluation),
        figures,
        sections.history(versions, live) if versions else None,
        picture(model),
        sections.settings(model),
    ]
    # Notebooks would typeset a label that has dollar signs.
    return Report(title, tag("div", parts, class_="widemargin tex2jax_ignore mathjax_ignore"))
