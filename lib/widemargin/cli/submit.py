"""The options of spark-submit, which stand before the command."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from widemargin.cli.commands import COMMANDS
from widemargin.core.errors import InputError

_WITH_VALUE = re.compile(
    r"-c|--(master|remote|deploy-mode|name|jars|packages|exclude-packages|repositories|py-files|files|archives|conf"
    r"|properties-file|driver-(memory|cores|java-options|library-path|class-path)|executor-(memory|cores)|proxy-user"
    r"|num-executors|total-executor-cores|principal|keytab|queue)"
)
_WITHOUT_VALUE = ("--supervise", "--load-spark-defaults")
_AS_SETTING = {
    "--master": "spark.master",
    "--remote": "spark.remote",
    "--deploy-mode": "spark.submit.deployMode",
    "--packages": "spark.jars.packages",
    "--exclude-packages": "spark.jars.excludes",
    "--py-files": "spark.submit.pyFiles",
}
#: A user's entries in these lists join ours, or Delta would be lost.
_LISTS = ("spark.jars.packages", "spark.jars.excludes", "spark.sql.extensions")
_FILE_KEYS = (
    r"spark\.(?:master|jars\.(?:packages|excludes)|sql\.(?:extensions|catalog\.spark_catalog|catalogImplementation)|"
    r"driver\.(?:memory|extraJavaOptions)|pyspark\.python|submit\.deployMode)"
)
_THIS_MACHINE = re.compile(r"local|spark://(localhost|127\.0\.0\.1):")


def split(arguments: Sequence[str]) -> tuple[dict[str, str], list[str], list[str]]:
    """Spark's settings, its other options, and the command with its arguments."""
    settings: dict[str, str] = {}
    others, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-h", "--help", "--version"):
        flag, joined, value = rest.pop(0).partition("=")
        if flag in _WITHOUT_VALUE:
            others.append(flag)
            continue
        if not _WITH_VALUE.fullmatch(flag):
            raise InputError(f"{flag} is not an option of Spark: a command's own options follow the command")
        if not joined and not rest:
            raise InputError(f"{flag} needs a value")
        value = value if joined else rest.pop(0)
        if flag in ("--conf", "-c"):
            key, equals, setting = value.partition("=")
            if not equals:
                raise InputError(f"--conf takes KEY=VALUE, not {value!r}")
            settings[key] = setting
        elif flag in _AS_SETTING:
            settings[_AS_SETTING[flag]] = value
        else:
            others += [flag, value]
    if (settings or others) and not rest:
        raise InputError(f"a command must follow Spark's options: {', '.join(COMMANDS)}")
    return _from_defaults_file(others) | settings, others, rest


def prepare(settings: dict[str, str], others: list[str]) -> None:
    """Arrange for the JVM to start with these options, when a command first needs it."""
    if "spark.remote" in settings:
        os.environ["SPARK_REMOTE"] = settings["spark.remote"]
        return
    if python := settings.get("spark.pyspark.python"):
        os.environ["PYSPARK_PYTHON"] = python
    elif _THIS_MACHINE.match(settings.get("spark.master", "")):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*_arguments(settings, others), "pyspark-shell"])


def submit_to_cluster(settings: dict[str, str], others: list[str], command: list[str]) -> int:
    """Run the driver on the cluster too. Paths are then those of the cluster's machines."""
    from pyspark.find_spark_home import _find_spark_home

    from widemargin.spark.session import package_archive

    with tempfile.TemporaryDirectory() as folder:
        archive = str(package_archive(folder))
        shipped = {"spark.submit.pyFiles": ",".join(filter(None, [settings.get("spark.submit.pyFiles"), archive]))}
        arguments = [*_arguments(settings | shipped, others), str(Path(__file__).with_name("__main__.py")), *command]
        return subprocess.run([f"{_find_spark_home()}/bin/spark-submit", *arguments], check=False).returncode


def _arguments(settings: dict[str, str], others: list[str]) -> list[str]:
    from widemargin.spark.settings import launch_settings

    merged = (ours := launch_settings()) | settings
    for key in _LISTS:
        # Whoever names a Delta JAR, or no package at all, brings their own.
        if key in ours and merged[key] and "io.delta:" not in merged[key]:
            merged[key] = ",".join(dict.fromkeys(f"{merged[key]},{ours[key]}".split(",")))
    return [*(part for key, value in merged.items() for part in ("--conf", f"{key}={value}")), *others]


def _from_defaults_file(others: list[str]) -> dict[str, str]:
    """The file's settings that ours would hide, or that we act on. Spark reads the rest itself."""
    folder = os.environ.get("SPARK_CONF_DIR") or ((home := os.environ.get("SPARK_HOME")) and f"{home}/conf")
    path = dict(pairwise(others)).get("--properties-file", folder and f"{folder}/spark-defaults.conf")
    if not path or not os.path.isfile(path):
        return {}
    return dict(re.findall(rf"(?m)^[ \t]*({_FILE_KEYS})[ \t=:]+(.*?)\s*$", Path(path).read_text("latin-1")))
