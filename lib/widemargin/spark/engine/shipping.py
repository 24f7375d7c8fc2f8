"""All that differs between classic Spark and Spark Connect: how state reaches executors, and how cores are counted."""

import pickle
import tempfile
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from widemargin.spark.engine.pickling import dumps

# Smaller state travels in the plan. Classic Spark would broadcast a closure of 1 MiB itself, and never free it.
# Connect limits a message to 128 MiB, and keeps an artifact until the session ends.
_INLINE_CLASSIC = 900_000
_INLINE_CONNECT = 32 * 2**20


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once."""
    if is_connect(spark):  # a range has one partition for each core
        return 1 + spark.range(100_000).select(F.spark_partition_id().alias("at")).agg(F.max("at")).collect()[0][0]
    context = spark.sparkContext
    return max(1, context.defaultParallelism // int(context.getConf().get("spark.task.cpus", "1")))


def reading_tasks(spark: SparkSession) -> int:
    """The most tasks that first read a table. A cluster that grows on demand must see more tasks than it has cores."""
    may_grow = is_connect(spark) or spark.sparkContext.getConf().get("spark.dynamicAllocation.enabled") == "true"
    return max(task_slots(spark), 64 if may_grow else 1)


@dataclass(frozen=True)
class Shipped:
    """A small handle to a value, for a closure to hold. It is inline, a broadcast or an artifact."""

    inline: bytes | None = None
    broadcast: Any = None
    artifact: str | None = None
    # Spark's cache is keyed by plan, so fits of one table in several threads would free each other's blocks.
    identity: uuid.UUID = field(default_factory=uuid.uuid4)

    def get(self) -> Any:
        """The value, on an executor."""
        if self.artifact is not None:
            from pyspark.core.files import SparkFiles

            return pickle.loads(Path(SparkFiles.get(self.artifact)).read_bytes())
        data = self.inline or self.broadcast.value
        if getattr(self.broadcast, "_path", None):  # it can be read again, so an idle worker need not keep its copy
            vars(self.broadcast).pop("_value", None)
        return pickle.loads(data)

    def release(self) -> None:
        if self.broadcast is not None:
            self.broadcast.destroy()


def ship(spark: SparkSession, value: Any) -> Shipped:
    data = dumps(value)
    if len(data) <= (_INLINE_CONNECT if is_connect(spark) else _INLINE_CLASSIC):
        return Shipped(inline=data)
    if not is_connect(spark):
        return Shipped(broadcast=spark.sparkContext.broadcast(data))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"widemargin-{uuid.uuid4().hex}")
        path.write_bytes(data)
        spark.addArtifacts(str(path), file=True)
    return Shipped(artifact=path.name)
