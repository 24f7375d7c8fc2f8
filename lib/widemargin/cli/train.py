"""Fit a model to labelled rows, and store it as the next version of its name."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

from widemargin.algorithms.registry import ESTIMATORS
from widemargin.cli.options import GATE, INPUT, NAME, READ, SET, STORE, Job, Option
from widemargin.cli.stores import check_input, described, gate, open_store
from widemargin.core.errors import InputError
from widemargin.core.progress import log
from widemargin.spark.locations import check_delta_place, locate

OPTIONS = [
    INPUT,
    Option("label", "COL", "the column to predict", default="label"),
    Option("features", "A,B", "the columns to learn from (default: all others, but for row ids)", list),
    Option("weight", "COL", "a column of row weights"),
    Option("algorithm", "METHOD", "the method", default="auto", choices=("auto", *ESTIMATORS)),
    Option("time-budget", "SECONDS", "how long the automatic method and its search should aim to take", float, least=1),
    Option("dry-run", "", "print the plan, the bad rows and the expected memory, and store nothing", bool),
    SET,
    READ,
    STORE,
    NAME,
    *GATE,
]


def run(job: Job) -> dict[str, Any]:
    check_input(job.input)
    check_delta_place(locate(job.store), "store")
    from widemargin.algorithms import auto
    from widemargin.algorithms.model import Model
    from widemargin.cli.dry_run import dry_run
    from widemargin.files.columns import Wanted
    from widemargin.files.options import read_options
    from widemargin.spark import training
    from widemargin.spark.inputs.faults import without_faults
    from widemargin.spark.inputs.readers import read
    from widemargin.spark.nightly import lifecycle

    auto.checked(job.algorithm, job.set)
    if job.time_budget is not None and job.algorithm != "auto":
        raise InputError(f"--time-budget steers the choice of method, and --algorithm {job.algorithm} leaves none")
    chosen_gate, tolerant = gate(job), job.dry_run or job.set.get("on_invalid") == "skip"
    required = [job.label, *filter(None, [job.weight]), *(job.features or [])]
    wanted = Wanted(required, all_columns=job.features is None, tolerant=tolerant)
    source = read(job.input, wanted, read_options(job.read))
    if job.dry_run:
        return dry_run(job, source)
    source = replace(source, frame=without_faults(source.frame))

    def fit() -> Model:
        model = training.fit(
            job.algorithm, source.frame, job.set, job.label, job.features, job.weight, source.origin, job.time_budget
        )
        _warn_of_twins(model.labels.tolist())
        return model

    return described(lifecycle.train(open_store(job, must_exist=False), job.name, source, fit, chosen_gate))


def _warn_of_twins(labels: list[Any]) -> None:
    """Labels that differ only in case, width or a closing mark are more often slips than classes."""
    seen: dict[str, str] = {}
    for label in (label for label in labels if isinstance(label, str) and len(label) > 1):
        plain = re.sub(r"[\s.,;!]+$", "", unicodedata.normalize("NFKC", label).casefold().strip())
        if (twin := seen.setdefault(plain, label)) != label:
            log.warning(
                "the labels %r and %r are learnt as two classes: if they are one, spell them alike", twin, label
            )
