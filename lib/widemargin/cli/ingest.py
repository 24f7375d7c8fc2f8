"""Append files to a Delta table, each file once."""

from dataclasses import asdict, replace
from typing import Any

from widemargin.cli.options import INPUT, READ, Job, Option
from widemargin.cli.stores import check_input

OPTIONS = [
    replace(INPUT, metavar="FILES", help="a file, a folder or a pattern"),
    READ,
    Option("table", "TABLE", "the Delta table's path or name; it is made if need be", required=True),
    Option("label", "COL", "set aside rows in which this column is empty (default: label, if there is one)"),
    Option("features", "A,B", "check only these columns for NaN, infinity and array sizes", list),
    Option("max-bad", "SHARE", "write nothing if more of the rows cannot be used", float, default=0.1, most=1),
    Option("reused-names", "", "take a known file name with other content as a new file", bool),
]


def run(job: Job) -> dict[str, Any]:
    from widemargin.files.options import read_options

    options = read_options(job.read)
    check_input(job.input)
    from widemargin.spark.nightly.ingest import ingest

    choices = {name: getattr(job, name) for name in ("label", "features", "max_bad", "reused_names")}
    return asdict(ingest(job.input, job.table, options, **choices))
