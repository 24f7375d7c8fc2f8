"""The manual's examples run, its links lead somewhere, and its reference page is current."""

import re
import shlex
from pathlib import Path

import pytest

from scripts.parameters_page import page
from tests.commands import night, run
from widemargin.cli import submit
from widemargin.cli.jobs import parse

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


def command_lines(path):
    text = re.sub(r"\\\n", "", path.read_text())
    lines = re.findall(r"^ *(?:widemargin|\./spark-submit\.sh) ([-a-z].*)", text, re.MULTILINE)
    return [submit.split(shlex.split(line, comments=True))[2] for line in lines if " --" in line]


def test_every_command_line_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text((ROOT / "conf" / "example.toml").read_text())
    jobs = [parse(name, arguments) for path in PAGES for name, *arguments in command_lines(path)]
    assert len(jobs) > 15


def test_the_first_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    night(0).rename(columns={"label": "outcome"}).to_csv("customers.csv", index=False)
    night(1).to_csv("new.csv", index=False)
    assert [run(*words)["rows"] for words in command_lines(ROOT / "README.md")] == [30, 30]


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
