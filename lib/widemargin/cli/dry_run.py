"""``train --dry-run``: what a fit would do, without doing it."""

from dataclasses import asdict
from typing import Any

from widemargin.algorithms import auto
from widemargin.cli.options import Job
from widemargin.cli.terminal import print_table
from widemargin.core.progress import log
from widemargin.spark.frames import frame_dataset, frame_layout
from widemargin.spark.inputs.faults import set_aside
from widemargin.spark.inputs.readers import Source


def dry_run(job: Job, source: Source) -> dict[str, Any]:
    """``source`` was read tolerantly."""
    frame, unread = set_aside(source.frame)
    layout = frame_layout(frame, job.label, job.features, job.weight, glance=False)
    with frame_dataset(frame, layout) as rows:
        plan = auto.plan(rows, job.set, layout, job.time_budget, job.algorithm)
    bad_rows = unread | plan.bad_rows
    if bad_rows and job.set.get("on_invalid") != "skip":
        log.warning("train would refuse the bad rows: mend them, or pass --set on_invalid=skip")
    lines = [
        ("data", f"{plan.rows:,} rows, {plan.features:,} features, {plan.classes} classes"),
        *(("plan", reason) for reason in plan.reasons),
        *(("left out", f"{name}: {reason}") for name, reason in layout.left_out.items()),
        *(("bad rows", f"{count:,} with {cause}") for cause, count in bad_rows.items()),
        ("memory", ", ".join(f"{part} about {size:,} MB" for part, size in plan.expected_mb.items())),
    ]
    print_table([{"dry run": topic, "": text} for topic, text in lines])
    return {"dry_run": True} | asdict(plan) | {"bad_rows": bad_rows, "left_out": layout.left_out}
