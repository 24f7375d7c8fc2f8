"""A process has one kind of session, so the cases for the other kinds run in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path


def run_cases(name, **environment):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent / name,
    ]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, "\n".join(line for line in done.stdout.splitlines() if "\tat " not in line)


def test_spark_connect(spark):
    server = getattr(getattr(spark._jvm.org.apache.spark.sql.connect.service, "SparkConnectService$"), "MODULE$")
    server.start(spark._jsc.sc())  # a real server, in the JVM that is warm already; it ends with the session
    run_cases("connect_cases.py", SPARK_REMOTE=f"sc://127.0.0.1:{server.localPort()}")


def test_a_cluster_of_two_executors():
    run_cases("cluster_cases.py")
