"""Reports, read as a browser would parse them."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import widemargin
from tests.commands import night, refused, run
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.core.errors import InputError

AWKWARD = ["<b>bold</b> & co", '" title="x', "</style></svg><!--", "$x^2$ 猫"]


class Page(HTMLParser):
    """A page's tags, attributes and text, and the tables of each section."""

    def __init__(self, html):
        super().__init__()
        self.open, self.tags, self.attributes, self.texts, self.tables, self.title = [], [], set(), [], {}, None
        self.feed(html)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.open += [tag] * (tag != "meta")
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.tables.setdefault(self.title, []).append([])
        elif tag in ("td", "th"):
            self.tables[self.title][-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, text):
        self.texts.append(text)
        if self.open[-1:] in (["h2"], ["summary"]):
            self.title = text
        elif {"td", "th"} & {*self.open}:
            self.tables[self.title][-1][-1] += text


def rows(labels, count=240):
    y = np.arange(count) % len(labels)
    return np.random.default_rng(0).normal(size=(count, 4)) + y[:, None], np.array(labels)[y]


def test_the_figures_are_scikit_learns():
    X, y = rows(["ant", "bee", "cat"])
    model = widemargin.KernelSVC().fit(X[:120], y[:120])
    X, y = X[120:], np.append(y[120:-3], ["dog"] * 3)
    tables = Page(model.report(X, y).html).tables
    shown = [[int(cell or 0) for cell in row[1:]] for row in tables["Confusion matrix"][1:]]
    assert shown == confusion_matrix(y, model.predict(X)).tolist()
    precision, recall, f1, count = precision_recall_fscore_support(y, model.predict(X), zero_division=0)
    shown = [list(map(float, row[1:])) for row in sorted(tables["Classes"][1:])]
    np.testing.assert_allclose(shown, np.column_stack([count, precision, recall, f1]), atol=6e-4)
    assert [int(row[1]) for row in tables["Support vectors"][1:]] == model.n_support_.tolist()


@pytest.mark.parametrize("name", ESTIMATORS.values())
def test_every_method_has_a_picture_and_names_stay_text(name):
    def page(names):
        X, y = rows(names)
        table = pd.DataFrame(X, columns=names)
        return Page(getattr(widemargin, name)().fit(table, y).report(table, y).html)

    awkward, plain = page(AWKWARD), page(list("cabd"))
    assert (set(awkward.tags), awkward.attributes) == (set(plain.tags), plain.attributes)
    assert not {"script", "link", "img"} & {*plain.tags}
    assert not {"src", "href"} & plain.attributes
    assert set(AWKWARD) <= set(awkward.texts)
    assert awkward.tags.count("section") == 3


def test_the_kernel_weights_are_the_models():
    X, y = rows(["ant", "bee", "cat"])
    kernels = [{"kernel": "rbf", "columns": [0, 1]}, {"kernel": "linear", "columns": [2]}]
    model = widemargin.AdaptiveMKL(kernels=kernels, n_clusters=1, shrinkage=0.0).fit(X, y)
    shown = [list(map(float, row[1:])) for row in Page(model.report().html).tables["Kernel weights"][1:4]]
    np.testing.assert_allclose(shown, model.model_.machine.class_weights[:, 0], atol=0.006)


@pytest.mark.parametrize(
    ("settings", "tiles"), [({"shape": (2, 2)}, 3), ({"shape": (2, 1, 2)}, 9), ({"views": [3, 1]}, 6)]
)
def test_factors_of_any_form_are_drawn(settings, tiles):
    model = widemargin.TensorSVC(rank=3, supervision=0, **settings).fit(*rows([0, 1]))
    assert model.report()._repr_html_().count('class="tile"') == tiles


def test_many_classes_give_a_bounded_page_that_says_what_it_leaves_out():
    X, y = rows(list(range(250)), 750)
    html = widemargin.TreeSVC().fit(X, y).report(X, y).html
    assert "Only 30 of the 250 classes" in html
    assert len(html) < 300_000


def test_saving_replaces_only_a_report(tmp_path):
    X, y = rows(AWKWARD)
    report, other = widemargin.KernelSVC().fit(X, y).report(), tmp_path / "notes.html"
    for _ in range(2):
        report.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == report.html
    other.write_text("<p>mine</p>")
    with pytest.raises(InputError, match="not a report"):
        report.save(other)
    assert other.read_text() == "<p>mine</p>"


def test_the_command_reports_stored_figures_or_measures_new_ones(spark, tmp_path):
    night(1).to_csv(tmp_path / "train.csv", index=False)
    night(2, labels=("ant", "bee", "cat")).to_csv(tmp_path / "test.csv", index=False)
    model, page = {"store": tmp_path / "store", "name": "a<b"}, tmp_path / "page.html"
    run("train", input=tmp_path / "train.csv", algorithm="tree", features="x,y", **model)
    assert run("report", output=page, **model)["accuracy"] == 1
    assert "a<b, version 1: TreeSVC" in Page(page.read_text(encoding="utf-8")).texts
    assert run("report", output=page, input=tmp_path / "test.csv", **model)["accuracy"] == pytest.approx(2 / 3)
    assert Page(page.read_text(encoding="utf-8")).tables["Confusion matrix"][3] == ["cat", "", "10", ""]
    assert "not a report" in refused("report", output=tmp_path / "train.csv", **model)
    assert "no folder" in refused("report", output=tmp_path / "missing" / "page.html", **model)
