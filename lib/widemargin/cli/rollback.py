"""Make a stored version the live one. The next update learns the rows that came after it."""

from typing import Any

from widemargin.cli.options import NAME, STORE, Job, Option
from widemargin.cli.stores import open_store

OPTIONS = [STORE, NAME, Option("to", "N", "the version", int, required=True, least=1)]


def run(job: Job) -> dict[str, Any]:
    record = open_store(job).rollback(job.name, job.to)
    return {"name": job.name, "version": record.version, "source_version": record.source_version}
