"""A warm local Spark session and a set's tables, for the suites that time pyspark.ml."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.harness import Folder, Measured, measure
from widemargin.spark.session import session


@dataclass(frozen=True)
class Tables:
    """Cached, with two partitions, a Vector of features and class indices as labels: what MLlib likes best."""

    train: DataFrame
    test: DataFrame

    def run(self, estimator: Any) -> tuple[Measured, float]:
        """The fit, and the model's accuracy."""
        fitted = measure(lambda: estimator.fit(self.train))
        right = (F.col("prediction") == F.col("label")).cast("double")
        return fitted, round(100 * fitted.value.transform(self.test).agg(F.avg(right)).first()[0], 2)


@contextmanager
def tables(folder: Folder, name: str, divisor: float = 1.0, settings: dict[str, str] | None = None) -> Iterator[Tables]:
    spark = session("local[2]", {"spark.driver.memory": "8g"} | (settings or {}))
    frames = [spark.read.parquet(str(folder.root / name / f"{part}.parquet")) for part in ("train", "test")]
    lowest = frames[0].agg(F.min("label")).first()[0]
    features = array_to_vector(F.transform("features", lambda value: value / divisor)).alias("features")
    frames = [f.select(features, (F.col("label") - lowest).cast("double").alias("label")) for f in frames]
    frames = [frame.repartition(2).cache() for frame in frames]
    try:
        for frame in frames:
            frame.count()
        yield Tables(*frames)
    finally:
        for frame in frames:
            frame.unpersist()
