"""The notebooks, run on local Spark. Their magic lines are comments, so each is also a script."""

import re
import runpy
from pathlib import Path

import pytest

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def run(spark):
    """Runs a notebook, and gives its variables, the tables that it showed, and its pages."""

    def run(name):
        tables, pages = [], []
        given = {"spark": spark, "display": lambda frame: tables.append(frame.collect()), "displayHTML": pages.append}
        assert (NOTEBOOKS / name).read_text(encoding="utf-8").startswith("# Databricks notebook source\n")
        return runpy.run_path(str(NOTEBOOKS / name), given), tables, pages

    yield run
    spark.sql("DROP SCHEMA IF EXISTS widemargin_demo CASCADE")


def accuracy(page):
    return float(re.search(r"<b>([\d.]+)%</b>accuracy", page)[1])


def test_first_model(run):
    found, _, pages = run("01_first_model.py")
    assert accuracy(pages[0]) == pytest.approx(100 * found["accuracy"], abs=0.06)
    assert found["accuracy"] > 0.9
    assert "customer_id is left out" in pages[0]
    assert found["by_hand"].summary["size"] == found["model"].summary["size"]


def test_nightly_updates(run):
    _, (events,), (page,) = run("02_nightly_updates.py")
    assert [(row.event, row.live_version) for row in events] == [
        ("train", 1),
        ("update", 2),
        ("update", 3),
        ("rollback", 2),
    ]
    assert events[1].drift_accuracy < 0.93 < events[2].drift_accuracy
    assert "3 (live)" in page


def test_images(run):
    _, (weights, coded), (kernels, tensors) = run("03_images.py")
    assert min(accuracy(kernels), accuracy(tensors)) > 90
    assert len(weights) > 3
    assert len(coded[0].codes) == tensors.count('class="tile"') == 12
