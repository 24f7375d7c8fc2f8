"""The Spark settings of the sessions that we start. Needs only the standard library. Users' own settings win."""

import os
from importlib.metadata import PackageNotFoundError, version

from widemargin.core.errors import WidemarginError

# Tables at paths need no Unity Catalog, and Spark ships the other two.
_EXCLUDED_JARS = (
    "io.unitycatalog:unitycatalog-client",
    "io.unitycatalog:unitycatalog-hadoop",
    "org.apache.hadoop:hadoop-client-runtime",
    "org.apache.parquet:parquet-hadoop",
)


def is_local(master: str) -> bool:
    """Whether the executors run inside the driver's JVM."""
    return master.split("[")[0] == "local"


def delta_package() -> str:
    """The Maven coordinates of the Delta JAR that suits the installed pyspark and delta-spark."""
    try:
        spark, delta = version("pyspark"), version("delta-spark")
    except PackageNotFoundError as error:
        raise WidemarginError(f"{error.name} is not installed: pip install 'widemargin[spark]'") from None
    built_for = "" if delta.startswith("4.0.") else "_" + ".".join(spark.split(".")[:2])
    return f"io.delta:delta-spark{built_for}_2.13:{delta}"


def launch_settings() -> dict[str, str]:
    """What must be given when the JVM starts: with ``--conf``, under spark-submit."""
    return {
        "spark.jars.packages": delta_package(),
        "spark.jars.excludes": ",".join(_EXCLUDED_JARS),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # With a small young generation the heap grows with what is kept, and not with the garbage. And if a thread that
        # fetches results dies for lack of memory, Spark waits for it for ever.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:NewRatio=8 -XX:+ExitOnOutOfMemoryError",
        "spark.driver.memory": "4g",  # with a local master it also holds the executor's cache
    }


def session_settings(master: str) -> dict[str, str]:
    """What can still be set once the JVM runs."""
    settings = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR", "spark.buffer.size": "1048576"}
    settings["spark.sql.execution.arrow.maxBytesPerBatch"] = (
        "4m"  # wide rows then stay in cache, and Python starts sooner
    )
    settings["spark.sql.files.maxPartitionBytes"] = "16m"  # partitions are dealt whole, so small ones load cores evenly
    if is_local(master):
        settings |= {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.shuffle.partitions": str(os.cpu_count() or 2),
            "spark.databricks.delta.snapshotPartitions": "1",
            # Nothing crosses a network.
            "spark.broadcast.compress": "false",
            "spark.shuffle.compress": "false",
        }
    return settings
