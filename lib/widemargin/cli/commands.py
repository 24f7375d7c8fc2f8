"""The table of commands.

Each is the module of its name in this package. Its docstring's first line is its summary, ``OPTIONS`` lists its flags
and job-file keys, and ``run(job)`` returns the JSON result.
"""

from importlib import import_module
from types import ModuleType

COMMANDS = (
    "demo",
    "train",
    "predict",
    "evaluate",
    "ingest",
    "update",
    "history",
    "rollback",
    "prune",
    "report",
    "extract",
)


def command(name: str) -> ModuleType:
    return import_module(f"widemargin.cli.{name}")
