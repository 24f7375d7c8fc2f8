"""List a model's versions and events."""

from typing import Any

from widemargin.cli.options import NAME, STORE, Job
from widemargin.cli.stores import open_store
from widemargin.cli.terminal import print_table

OPTIONS = [STORE, NAME]
_SHOWN = [
    "version",
    "event",
    "created",
    "algorithm",
    "rows",
    "new_rows",
    "size",
    "source_version",
    "training_accuracy",
    "drift_accuracy",
    "validation_accuracy",
    "seconds",
    "reason",
]


def run(job: Job) -> dict[str, Any]:
    history = open_store(job).known_history(job.name)
    live, rows, versions = history.live and history.live.version, [], []
    for event in history.events:
        row = {name: getattr(event, name) for name in _SHOWN} | {"created": f"{event.created:%Y-%m-%dT%H:%M:%SZ}"}
        if event.version in history.versions:
            versions.append(row | {"live": event.version == live, "source": event.source})
            rows.append(row | {"version": f"{event.version}{' live' * (event.version == live)}"})
        elif event.version is None:
            what = f"deleted {', '.join(map(str, event.pruned))}" if event.pruned else f"to {event.live_version}"
            rows.append(row | {"reason": what})
    print_table(rows)
    return {"name": job.name, "live": live, "versions": versions}
