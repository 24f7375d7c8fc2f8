"""``train --dry-run``: what a fit would do, without doing it."""

from dataclasses import asdict
from typing import Any

from widemargin.algorithms import auto
from widemargin.cli.options import Job
from widemargin.cli.terminal import print_table
from widemargin.core.progress import log
from widemargin.spark.frames import frame_dataset, frame_layout
from widemargin.spark.readers import FAULT, Source

#: Faults in reading quote the bad value, so there may be one cause for each row.
_MOST_CAUSES = 10


def dry_run(job: Job, source: Source) -> dict[str, Any]:
    """``source`` was read tolerantly."""
    frame, unread = source.frame, dict[str, int]()
    if FAULT in frame.columns:
        faulty = frame.where(frame[FAULT].isNotNull())
        unread = dict(faulty.groupBy(FAULT).count().orderBy("count", FAULT, ascending=[0, 1]).head(_MOST_CAUSES))
        if len(unread) == _MOST_CAUSES and (others := faulty.count() - sum(unread.values())):
            unread["other faults in reading"] = others
        frame = frame.where(frame[FAULT].isNull()).drop(FAULT)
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
