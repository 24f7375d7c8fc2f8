"""A standalone Spark cluster on loopback whose workers do not have the package, and commands submitted to it."""

import json
import os
import shlex
import socket
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from pyspark.find_spark_home import _find_spark_home

_SUBMIT = Path(__file__).parents[1] / "spark-submit.sh"


@dataclass(frozen=True)
class Submitted:
    result: dict[str, Any]
    seconds: float
    driver_mb: float  # peak resident memory of Python and the JVM together
    worker_mb: float  # the same of the larger worker, with its executor and Python processes


@dataclass(frozen=True)
class Cluster:
    url: str
    workers: list[subprocess.Popen[bytes]]
    python: Path

    def submit(self, cores: int, *command: str) -> Submitted:
        options = {
            "spark.cores.max": cores,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.driver.memory": "512m",
            "spark.executor.memory": "2g",
            "spark.pyspark.python": self.python,
            "spark.ui.enabled": "false",
        }
        settings = [part for key, value in options.items() for part in ("--conf", f"{key}={value}")]
        environment = os.environ | {"WIDEMARGIN_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        start, peaks = time.perf_counter(), Counter[str]()
        arguments = [_SUBMIT, "--master", self.url, *settings, *command]
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as driver:
            while driver.poll() is None:
                peaks |= Counter(driver=_resident_mb(driver), worker=max(map(_resident_mb, self.workers)))
                time.sleep(0.25)
            if driver.returncode:
                raise subprocess.CalledProcessError(driver.returncode, arguments)
            result = json.loads(driver.communicate()[0].splitlines()[-1])
        return Submitted(result, time.perf_counter() - start, peaks["driver"], peaks["worker"])


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    """A master and two workers of one core each."""
    python = folder / "python"  # without its site module, Python sees the dependencies and no editable install
    packages, interpreter = shlex.quote(sysconfig.get_path("purelib")), shlex.quote(sys.executable)
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH":{packages} exec {interpreter} -S "$@"\n')
    python.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"spark://127.0.0.1:{port}"
    environment = os.environ | {
        "SPARK_HOME": _find_spark_home(),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    daemons: list[subprocess.Popen[bytes]] = []

    def start(kind: str, ready: str, *arguments: str, core: int | None = None) -> None:
        log = folder / f"daemon-{len(daemons)}.log"
        command = [f"{_find_spark_home()}/bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1"]
        command = command if core is None else ["taskset", "--cpu-list", str(core), *command]
        with log.open("w") as output:
            command += ["--webui-port", "0", *arguments]
            daemons.append(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        while ready not in log.read_text():
            if daemons[-1].poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.2)

    try:
        start("master.Master", "ALIVE", "--port", str(port))
        for core, name in zip(psutil.Process().cpu_affinity(), ("first", "second")):
            size = ["--cores", "1", "--memory", "2g", "--work-dir", str(folder / name)]
            start("worker.Worker", "Successfully registered", *size, url, core=core)
        yield Cluster(url, daemons[1:], python)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def _resident_mb(process: subprocess.Popen[bytes]) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in (root, *root.children(recursive=True)):
            total += member.memory_info().rss
    return total // 2**20
