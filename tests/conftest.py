"""Fixtures that the whole suite shares."""

import os
import sys

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # the tests talk to nobody
os.environ["PYSPARK_PYTHON"] = sys.executable  # a Connect server reads it from the environment that its JVM starts in


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One local session with Delta. Tests leave its settings as they found them."""
    from widemargin.spark.session import session

    settings = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "UTC",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": "0",
        # Jobs this short are over before the optimising compiler repays its work.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1",
    }
    started = session("local[2]", settings)
    yield started
    started.stop()
