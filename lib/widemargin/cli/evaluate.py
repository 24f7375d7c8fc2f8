"""Measure a stored model on labelled rows."""

from typing import Any

from widemargin.cli.options import INPUT, NAME, ON_INVALID, READ, STORE, VERSION, Job
from widemargin.cli.stores import model_and_input
from widemargin.cli.terminal import print_table
from widemargin.core.errors import InputError
from widemargin.core.progress import log, phase

OPTIONS = [INPUT, READ, STORE, NAME, VERSION, ON_INVALID]


def run(job: Job) -> dict[str, Any]:
    record, model, source = model_and_input(job, labelled=True, tolerant=job.on_invalid == "skip")
    from widemargin.spark.evaluation import evaluate
    from widemargin.spark.inputs.faults import without_faults

    with phase("scoring"):
        found = evaluate(model, without_faults(source.frame), job.on_invalid)
    if not found.rows:
        raise InputError(f"{job.input} has no labelled rows to score")
    if unknown := found.labels[found.known :]:
        rows = int(found.counts[found.known :].sum())
        log.warning("%d rows count as errors, since the model lacks their labels: %s", rows, str(unknown[:10])[1:-1])
    classes = found.per_class()
    print_table([figures | {"label": str(figures["label"])} for figures in classes])
    result = {"name": record.name, "version": record.version, "rows": found.rows, "skipped": found.skipped}
    return result | {"accuracy": found.accuracy, "macro_f1": found.macro_f1, "per_class": classes}
