"""Write the input's rows with a stored model's predictions and its version."""

from typing import Any

from widemargin.cli.options import INPUT, MODE, NAME, ON_INVALID, READ, STORE, VERSION, Job, Option
from widemargin.cli.stores import model_and_input

OPTIONS = [
    INPUT,
    READ,
    STORE,
    NAME,
    VERSION,
    Option("output", "DEST", "a Delta table's path or name, or a .parquet, .csv or .jsonl file", required=True),
    MODE,
    ON_INVALID,
]


def run(job: Job) -> dict[str, Any]:
    import pyarrow as pa

    from widemargin.algorithms.outputs import OUTPUTS
    from widemargin.core.errors import InputError
    from widemargin.core.progress import phase
    from widemargin.files.batches import FAULT
    from widemargin.spark.memory_frame import with_constant
    from widemargin.spark.outputs.writers import check_destination, write
    from widemargin.spark.scoring import score

    check_destination(job.output, job.mode, [job.input, job.store])
    skips = job.on_invalid == "skip"
    record, model, source = model_and_input(job, labelled=False, tolerant=skips)
    outputs = [*OUTPUTS, *["unusable"] * skips]
    if taken := {name.lower() for name in source.frame.columns} & {
        name.lower() for name in [*outputs, "model_version"]
    }:
        raise InputError(f"{job.input} already has a column named {min(taken)}, which predict writes")
    with phase("scoring"):
        rows, unread = source.frame.count(), FAULT if skips else None
        scored = score(model, source.frame, dict(zip(outputs, outputs)), job.on_invalid, False, unread).drop(FAULT)
        output = write(with_constant(scored, "model_version", pa.scalar(record.version)), job.output, job.mode)
    return {"name": record.name, "version": record.version, "rows": rows, "output": output.text}
