"""Starting Spark, and saying why it did not start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from widemargin.spark.session import package_archive, session

_START = """
import sys
from widemargin.core.errors import WidemarginError
from widemargin.spark.session import session
try:
    session("local[1]", dict(setting.split("=", 1) for setting in sys.argv[1:]))
except WidemarginError as error:
    print(error)
"""


def failure(*settings, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}
    command = [sys.executable, "-c", _START, *settings]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def test_the_active_session_is_reused_untouched(spark):
    assert session(settings={"spark.sql.shuffle.partitions": "77"}).conf.get("spark.sql.shuffle.partitions") != "77"
    assert session().sparkContext is spark.sparkContext


def test_missing_java_gets_a_remedy(tmp_path):
    assert "install Java 17" in failure(JAVA_HOME=str(tmp_path))


def test_a_jar_that_cannot_be_fetched_is_named(tmp_path):
    (tmp_path / "ivy.xml").write_text(
        '<ivysettings><settings defaultResolver="empty"/><resolvers><filesystem name="empty">'
        f'<artifact pattern="{tmp_path}/[artifact].[ext]"/></filesystem></resolvers></ivysettings>'
    )
    assert "could not fetch io.delta" in failure(
        f"spark.jars.ivySettings={tmp_path}/ivy.xml", f"spark.jars.ivy={tmp_path}"
    )


def test_the_settings_need_neither_spark_nor_numpy():
    code = "import sys, widemargin.spark.settings; sys.exit(bool({'pyspark', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("has_cache", [True, False])
def test_the_shipped_package_runs_from_a_folder_that_outlives_the_application(tmp_path, has_cache):
    cache, homes = tmp_path / "cache", set()
    if not has_cache:
        cache.write_text("not a folder")
    for application in ("first", "second"):
        (tmp_path / application).mkdir()
        archive = package_archive(tmp_path / application)
        code = "import widemargin.core.errors as module; print(module.__file__)"
        environment = os.environ | {"PYTHONPATH": archive, "XDG_CACHE_HOME": str(cache)}
        homes.add(Path(subprocess.check_output([sys.executable, "-S", "-c", code], env=environment, text=True).strip()))
    assert all(home.is_file() for home in homes)
    assert {home.relative_to(tmp_path).parts[0] for home in homes} == ({"cache"} if has_cache else {"first", "second"})
