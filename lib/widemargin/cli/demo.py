"""Train on handwritten digits, learn from a few more nights of them, and score."""

import shutil
from pathlib import Path
from typing import Any

from widemargin.cli.commands import command
from widemargin.cli.jobs import parse
from widemargin.cli.options import Job, Option
from widemargin.core.errors import InputError
from widemargin.core.progress import log

OPTIONS = [
    Option("output", "FOLDER", "where the files, tables and models go", default="widemargin-demo"),
    Option("nights", "N", "how many nightly updates follow the first fit", int, default=2, most=20),
]
_MARKER = ".widemargin-demo"
_TEST_ROWS, _FIRST_ROWS = 360, 900


def run(job: Job) -> dict[str, Any]:
    folder = _empty_folder(Path(job.output).absolute())
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    digits = pa.table({f"pixel_{at}": pixels for at, pixels in enumerate(X.T)} | {"digit": y})
    test, first, later = np.split(np.random.default_rng(0).permutation(len(y)), [_TEST_ROWS, _TEST_ROWS + _FIRST_ROWS])
    csv.write_csv(digits.take(test), folder / "test.csv")
    (folder / "incoming").mkdir()
    model = {"store": folder / "models", "name": "digits"}

    for night, rows in enumerate([first, *(np.array_split(later, job.nights) if job.nights else [])]):
        csv.write_csv(digits.take(rows), folder / "incoming" / f"night-{night}.csv")
        _step("ingest", input=folder / "incoming", table=folder / "digits", label="digit")
        if night == 0:
            learnt = _step("train", input=folder / "digits", label="digit", algorithm="scm", **model)
        else:
            learnt = _step("update", **model)
    _step("predict", input=folder / "test.csv", output=folder / "predictions.csv", **model)
    measured = _step("evaluate", input=folder / "test.csv", **model)
    _step("report", input=folder / "test.csv", output=folder / "report.html", **model)
    print()
    _step("history", **model)
    print(f"\nAccuracy on {_TEST_ROWS} held-out digits: {measured['accuracy']:.1%}. Everything is in {folder}:")
    print("the files in incoming/, the Delta tables digits/ and models/, predictions.csv, and report.html.")
    result = {"version": learnt["version"], "rows": learnt["total_rows"], "accuracy": measured["accuracy"]}
    return result | {"output": str(folder), "store": str(model["store"]), "name": model["name"]}


def _step(step: str, /, **options: object) -> dict[str, Any]:
    arguments = [str(part) for key, value in options.items() for part in (f"--{key}", value)]
    log.info("$ widemargin %s %s", step, " ".join(arguments))
    return command(step).run(parse(step, arguments))


def _empty_folder(folder: Path) -> Path:
    """Only what an earlier demo made is replaced."""
    if folder.exists() and not (folder / _MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files: name a new folder with --output")
    for name in ("incoming", "digits", "digits_ingest_log", "models"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "predictions.csv").unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    return folder
