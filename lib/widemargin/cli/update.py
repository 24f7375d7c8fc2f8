"""Learn from the rows added to a model's source table since its live version."""

from dataclasses import replace
from typing import Any

from widemargin.cli.options import GATE, NAME, READ, SET, STORE, Job, Option
from widemargin.cli.stores import described, gate, open_store

OPTIONS = [
    STORE,
    NAME,
    Option("rescan", "", "fit to all rows with the present scaling: the model that updates approximate", bool),
    Option("refit", "", "fit to all rows, and choose the scaling anew", bool),
    Option("follow", "TABLE", "follow this Delta table from now on; another table causes a refit"),
    replace(SET, help="change a parameter, which causes a refit"),
    *GATE,
    replace(READ, help="how to read the validation rows, if they are text"),
]


def run(job: Job) -> dict[str, Any]:
    chosen_gate, store = gate(job), open_store(job)
    from widemargin.spark.nightly.lifecycle import update

    choices = {"rescan": job.rescan, "refit": job.refit, "table": job.follow, "settings": job.set, "gate": chosen_gate}
    return described(update(store, job.name, **choices))
