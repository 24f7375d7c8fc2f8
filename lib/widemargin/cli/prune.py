"""Delete old versions of a model, but never the live one."""

from typing import Any

from widemargin.cli.options import NAME, STORE, Job, Option
from widemargin.cli.stores import open_store

OPTIONS = [
    STORE,
    NAME,
    Option("keep", "N", "how many of the newest versions to keep", int, required=True),
    Option("erase", "", "remove their files now, not after Delta's retention; run no other job on the store", bool),
]


def run(job: Job) -> dict[str, Any]:
    return {"name": job.name, "pruned": open_store(job).prune(job.name, job.keep, job.erase), "erased": job.erase}
