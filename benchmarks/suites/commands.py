"""Commands.

Whole processes, from start to exit, with warm caches and the same Spark settings. The bare job starts Spark, writes one
Delta row and reads it. The digits are scikit-learn's 1,797, as a CSV file, which `train` learns without Spark unless a
master is named. The runs alternate, and the best of two counts.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.datasets import load_digits

from benchmarks.harness import WIDEMARGIN, Folder, Row, figure

ORDER = 90
_BARE = """
from widemargin.spark.session import session
spark = session()
spark.range(1).write.format("delta").save("row")
assert len(spark.read.format("delta").load("row").collect()) == 1
"""


def start_up(_: Folder) -> list[Row]:
    train = [
        *WIDEMARGIN,
        *["train", "--input", "digits.csv", "--label", "target", "--store", "models", "--name", "digits"],
    ]
    jobs = {
        "bare Spark job": [sys.executable, "-c", _BARE],
        "`train` on digits, with its search": train,
        "the same with `--master local[2]`": [*WIDEMARGIN, "--master", "local[2]", *train[len(WIDEMARGIN) :]],
        "`--help`": [*WIDEMARGIN, "--help"],
    }
    rounds = [{name: _seconds(job) for name, job in jobs.items()} for _ in range(2)]
    best = {name: min(times[name] for times in rounds) for name in jobs}
    bare = best["bare Spark job"]
    return [{"Job": name, "Seconds": figure(s), "Times the bare job": round(s / bare, 2)} for name, s in best.items()]


def _seconds(job: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        load_digits(as_frame=True).frame.to_csv(Path(folder, "digits.csv"), index=False)
        start = time.perf_counter()
        subprocess.run(job, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


CASES = {"start_up": start_up}
