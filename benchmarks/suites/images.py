"""Images.

The fashion_mnist images are written as PNG files in one folder for each class. The commands then run as a user would
run them, each in its own process with a local Spark: `extract`, `train --algorithm mkl`, `extract --vocabulary` on the
test images, and `evaluate`, all with their defaults. Memory is the peak of the proportional set sizes of the driver,
the JVM and the Python workers together. The exact RBF SVM on raw pixels is in the SVM tables.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks.harness import WIDEMARGIN, Folder, Row

ORDER = 55


def _write_images(X: np.ndarray, y: np.ndarray, root: Path) -> Path:
    for label in np.unique(y):
        (root / str(label)).mkdir(parents=True)
    for number, (pixels, label) in enumerate(zip(X.astype(np.uint8).reshape(-1, 28, 28), y)):
        Image.fromarray(pixels).save(root / str(label) / f"{number}.png", compress_level=1)
    return root


def _command(step: str, *arguments: Any) -> tuple[Row, dict[str, Any]]:
    peak, start = 0, time.perf_counter()
    with psutil.Popen([*WIDEMARGIN, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker has just ended
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)]))
            time.sleep(0.5)
        if process.returncode:
            raise RuntimeError(f"{step} failed")
        result = json.loads(process.stdout.readlines()[-1])
    row = {"step": step, "images": result["rows"], "seconds": round(time.perf_counter() - start)}
    print(row, f"{peak / 2**30:.1f} GiB", file=sys.stderr)  # the run is long, and a later step may fail
    return row | {"peak GiB": round(peak / 2**30, 1), "accuracy %": None}, result


def fashion_mnist(folder: Folder) -> list[Row]:
    split = folder.split("fashion_mnist")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        old, new = (
            _write_images(split.X, split.y, root / "old"),
            _write_images(split.X_test, split.y_test, root / "new"),
        )
        train, test, model = root / "train", root / "test", ["--store", root / "store", "--name", "fashion"]
        first, made = _command("extract", "extract", "--input", old, "--output", train)
        second, _ = _command("train", "train", "--input", train, "--algorithm", "mkl", *model)
        known = ["--vocabulary", made["vocabulary"]]
        third, _ = _command("extract the test images", "extract", "--input", new, "--output", test, *known)
        last, scored = _command("evaluate", "evaluate", "--input", test, *model)
    return [first, second, third, last | {"accuracy %": round(100 * scored["accuracy"], 2)}]


CASES = {"fashion_mnist": fashion_mnist}
