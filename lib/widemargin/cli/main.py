"""Run one command: progress on stderr, one JSON line last on stdout, and one line on stderr if it fails."""

import atexit
import gc
import json
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from widemargin.cli import jobs, submit
from widemargin.cli.commands import command
from widemargin.cli.failures import Exit, explain
from widemargin.cli.terminal import one_line, showing_progress


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``widemargin ARGUMENTS`` in this process, on the active Spark session if there is one."""
    if arguments is None:  # the process is ours, and collecting the libraries' objects would be a third of a small job
        arguments = sys.argv[1:]
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        return _run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if "--verbose" in arguments:
            traceback.print_exc()
        message, code = explain(error)
        print(f"widemargin: {one_line(message)}", file=sys.stderr)
        return int(code)


def run_job(arguments: Sequence[str] | None = None) -> None:
    """For schedulers that ignore a return value, and take any ``SystemExit`` for a failure."""
    if code := main(arguments):
        sys.exit(code)


def _run(arguments: Sequence[str]) -> int:
    settings, others, rest = submit.split(arguments)
    if not rest or rest[0] in ("-h", "--help", "help", "--version"):
        print(f"widemargin {version('widemargin')}" if rest[:1] == ["--version"] else jobs.overview())
        return int(Exit.DONE if rest else Exit.BAD_INPUT)
    if settings.get("spark.submit.deployMode") == "cluster":
        return submit.submit_to_cluster(settings, others, rest)
    job = jobs.parse(rest[0], rest[1:])
    if settings or others:
        submit.prepare(settings, others)
    with showing_progress() as warnings:
        result = command(rest[0]).run(job)
    print(json.dumps(result | ({"warnings": warnings} if warnings else {}), default=str), flush=True)
    return int(Exit.REJECTED if result.get("rejected") else Exit.DONE)
