"""The manual's examples run, its links lead somewhere, and its reference page is current."""

import re
from pathlib import Path

import pytest

from scripts.parameters_page import page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(path):
    return re.findall(r"^```python\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("path", list(filter(examples, PAGES)), ids=lambda path: path.name)
def test_examples_run(path, tmp_path, monkeypatch, request):
    code = "\n".join(examples(path))
    names = {"spark": request.getfixturevalue("spark")} if "spark" in code else {}
    monkeypatch.chdir(tmp_path)
    exec(compile(code, path.name, "exec"), names)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_parameter_page_is_current():
    assert (ROOT / "docs" / "parameters.md").read_text() == page()
