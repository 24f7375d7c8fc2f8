"""Write one self-contained HTML page about a stored model."""

from typing import Any

from widemargin.cli.options import NAME, ON_INVALID, READ, STORE, VERSION, Job, Option
from widemargin.cli.stores import model_and_input, open_store
from widemargin.core.errors import InputError
from widemargin.core.progress import phase
from widemargin.spark.locations import locate

OPTIONS = [
    STORE,
    NAME,
    VERSION,
    Option("output", "PAGE", "the HTML file; an earlier report there is replaced", required=True),
    Option("input", "SRC", "labelled rows to measure on (default: the figures stored with the version)"),
    READ,
    ON_INVALID,
]
_STORED = {
    "training": "training rows, which flatter a model",
    "new": "the night's new rows, as the previous version scored them",
    "validation": "the validation table",
}


def run(job: Job) -> dict[str, Any]:
    from widemargin.algorithms.evaluation import Evaluation
    from widemargin.report import check_place, make_report

    if (page := locate(job.output).local) is None:
        raise InputError(f"the report is written to a local file such as report.html, which {job.output} is not")
    check_place(page)
    if job.input is None:
        record, model = open_store(job).load(job.name, job.version)
        stored = record.confusion
        found = Evaluation.of_confusion(stored) if stored and stored["cells"] else None
        measured_on = _STORED[stored["rows"]] if stored else ""
    else:
        record, model, source = model_and_input(job, labelled=True, tolerant=job.on_invalid == "skip")
        from widemargin.spark.evaluation import evaluate
        from widemargin.spark.inputs.faults import without_faults

        with phase("scoring"):
            found, measured_on = evaluate(model, without_faults(source.frame), job.on_invalid), job.input
    history = open_store(job).known_history(job.name)
    versions = [vars(version) for version in history.versions.values()]
    live = history.live.version if history.live else None
    make_report(model, found, measured_on, f"{record.name}, version {record.version}", versions, live).save(page)
    return {"name": record.name, "version": record.version, "output": str(page), "accuracy": found and found.accuracy}
