"""Starting Spark, and saying why it did not start."""

import os
import subprocess
import sys

from widemargin.spark.session import session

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
