"""Find the caller's Spark session, or start a quiet one with Delta."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from widemargin.core.errors import WidemarginError
from widemargin.spark.engine.shipping import is_connect
from widemargin.spark.settings import is_local, launch_settings, session_settings

_JAVA_REMEDY = "install Java 17 or later (for example, apt install openjdk-17-jre-headless) or set JAVA_HOME"
_PACKAGE = Path(__file__).parents[1]
_UNPACK = b"from widemargin_unpacking import unpacked\n__path__ = [unpacked(__spec__.loader.archive)]\n"
_LONGEST_SOCKET_FOLDER = 60  # the system limits a socket's whole path to about 100 characters


def session(master: str | None = None, settings: Mapping[str, str] | None = None) -> SparkSession:
    """The active session, untouched, or else a new one with Delta.

    Parameters
    ----------
    master : str, optional
        The master of a new session. By default that of spark-submit, or else ``local[*]``.
    settings : mapping, optional
        Spark settings for a new session, which win over ours.
    """
    if (active := SparkSession.getActiveSession()) is not None:
        return active
    if "SPARK_REMOTE" in os.environ or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return SparkSession.builder.getOrCreate()
    from pyspark import SparkConf, SparkContext  # a Connect-only install has neither

    given = dict(settings or {}) | ({"spark.master": master} if master else {})
    if SparkContext._gateway is None:
        SparkContext._ensure_initialized(gateway=_launch(given))
    conf = SparkConf().setAll(list(given.items())).setIfMissing("spark.master", "local[*]")
    master = str(conf.get("spark.master"))
    for key, value in session_settings(master).items():
        conf.setIfMissing(key, value)
    if is_local(master) and len(sockets := scratch_folder()) < _LONGEST_SOCKET_FOLDER:
        # Over TCP every task waits some 50 ms for acknowledgements. Spark 4.0 ignores these settings.
        conf.setIfMissing("spark.python.unix.domain.socket.enabled", str(os.name == "posix").lower())
        conf.setIfMissing("spark.python.unix.domain.socket.dir", sockets)
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    spark = SparkSession.builder.config(conf=conf).appName("widemargin").getOrCreate()
    if not is_local(master):
        ship_package(spark)
    return spark


def is_asked_for() -> bool:
    """Whether the user runs Spark, or has said where it should run. If not, work that is small does without it."""
    is_hosted = any(
        name in os.environ for name in ("SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION", "PYSPARK_GATEWAY_PORT")
    )
    is_named = re.search(r"[-.]master[= ]|catalogImplementation=hive", os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
    return is_hosted or bool(is_named) or SparkSession.getActiveSession() is not None


def ship_package(spark: SparkSession) -> None:
    """Send this package to executors that do not have it. They still need its dependencies."""
    if not _PACKAGE.is_dir():  # it came as an archive in --py-files, which Spark has sent already
        return
    archive = package_archive(scratch_folder())  # Spark serves the file for as long as it runs
    if is_connect(spark):
        spark.addArtifacts(archive, pyfile=True)
    else:
        spark.sparkContext.addPyFile(archive)


def package_archive(folder: str | os.PathLike[str]) -> str:
    """Write this package as a zip that unpacks itself when it is imported."""
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in _PACKAGE.rglob("*.py")}
    files["widemargin_unpacking.py"] = files["widemargin/spark/unpacking.py"]
    files["widemargin/__init__.py"] = _UNPACK + files["widemargin/__init__.py"]
    with zipfile.ZipFile(archive := os.path.join(folder, "widemargin.zip"), "w") as file:
        for name in sorted(files):
            file.writestr(zipfile.ZipInfo(name), files[name])  # without dates, so that equal sources give equal bytes
    return archive


def scratch_folder() -> str:
    """A private folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="widemargin-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _launch(given: dict[str, str]) -> Any:
    """Start the JVM with its chatter kept off the terminal, or join the one that spark-submit started."""
    from pyspark import SparkConf
    from pyspark.java_gateway import launch_gateway

    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return launch_gateway()
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise WidemarginError(
            f"Spark needs Java, and none is {'in JAVA_HOME' if home else 'on the PATH'}: {_JAVA_REMEDY}"
        )
    settings = launch_settings() | given
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    path = os.environ.get("WIDEMARGIN_SPARK_LOG")
    with open(path, "w+b") if path else tempfile.TemporaryFile() as output:
        try:
            return launch_gateway(conf, {"stdout": output, "stderr": output})
        except PySparkRuntimeError:
            output.seek(0)
            raise WidemarginError(launch_failure(output.read().decode(errors="replace"))) from None


def launch_failure(output: str) -> str:
    """Why the JVM did not start, from what it printed."""
    if "UnsupportedClassVersionError" in output:
        return f"this Java is too old for Spark: {_JAVA_REMEDY}"
    if missing := re.search(r"(?:unresolved dependency|download failed): ([^\s:\]]+)", output):
        return (
            f"Spark could not fetch {missing[1]} from Maven Central, which it must reach on its first start: "
            "check the network, or name a mirror in spark.jars.repositories"
        )
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith("\t")]
    return f"Spark did not start: {' '.join(lines[-2:]) or 'Java printed nothing'}"
