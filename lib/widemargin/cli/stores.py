"""The steps that commands on a store share."""

import re
from typing import TYPE_CHECKING, Any

from widemargin.cli.options import Job
from widemargin.core.errors import InputError
from widemargin.spark.locations import check_delta_place, has_delta_log, locate

if TYPE_CHECKING:
    from widemargin.algorithms.model import Model
    from widemargin.spark.inputs.readers import Source
    from widemargin.spark.nightly.lifecycle import Gate, Outcome
    from widemargin.spark.store import Store
    from widemargin.spark.versions import Version


def open_store(job: Job, must_exist: bool = True) -> "Store":
    """The store, after what can be checked without Spark."""
    if must_exist:
        _check_exists(job.store, "there is no model store at", is_delta=True)
    else:
        check_delta_place(locate(job.store), "store")
    from widemargin.spark.session import is_asked_for, session
    from widemargin.spark.store import Store

    return Store(session() if is_asked_for() else None, job.store)


def model_and_input(job: Job, labelled: bool, tolerant: bool = False) -> "tuple[Version, Model, Source]":
    """The chosen version of a model, and the input read as the model read its training rows."""
    from widemargin.files.options import read_options

    options = read_options(job.read)
    check_input(job.input)
    record, model = open_store(job).load(job.name, job.version)
    from widemargin.spark.inputs.readers import read, wanted_by

    return record, model, read(job.input, wanted_by(model.layout, labelled, tolerant), options)


def check_input(where: str) -> None:
    _check_exists(where, "there is no file or folder", is_delta=False)


def gate(job: Job) -> "Gate | None":
    if job.validation is None:
        return None
    from widemargin.files.options import read_options

    check_input(job.validation)
    from widemargin.spark.nightly.lifecycle import Gate

    return Gate(job.validation, job.tolerance, read_options(job.read))


def described(outcome: "Outcome") -> dict[str, Any]:
    """The result of ``train`` or ``update``."""
    record, stored = outcome.record, outcome.action != "none"
    result = {"name": record.name, "version": record.version, "rows": outcome.rows, "action": outcome.action}
    result |= {"total_rows": record.rows, "live": outcome.rejection is None, "rejected": outcome.rejection}
    facts = ["algorithm", "size", "converged", "source_version"]
    if stored:
        facts += ["reason", "training_accuracy", "drift_accuracy", "validation_accuracy", "seconds"]
        result |= {key: (record.summary or {}).get(key) or None for key in ("classes", "skipped", "left_out", "auto")}
    result |= {fact: getattr(record, fact) for fact in facts}
    return {key: value for key, value in result.items() if value is not None}


def _check_exists(where: str, complaint: str, is_delta: bool) -> None:
    path = locate(where).local
    if path is None or re.fullmatch(r"\w+", where) or (not is_delta and re.search(r"[*?\[]", where)):
        return  # only Spark or the reader can tell
    if not (has_delta_log(path) if is_delta else path.exists()):
        raise InputError(f"{complaint} {path}")
