"""Options, job files and refusals that come before Spark starts."""

import json
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import night, refused
from widemargin.cli import submit
from widemargin.cli.commands import COMMANDS, command
from widemargin.cli.failures import explain
from widemargin.cli.jobs import parse
from widemargin.core.errors import InputError
from widemargin.spark.locations import locate
from widemargin.spark.settings import launch_settings

ROOT = Path(__file__).parents[1]


def in_new_process(code, cwd=None):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=cwd, check=True).stdout


def test_help_imports_nothing_heavy():
    shown = in_new_process(
        "import sys; from widemargin.cli.main import main; main(['--help']);"
        "print([name for name in ('pyspark', 'numba', 'numpy', 'pyarrow') if name in sys.modules])"
    )
    assert all(name in shown for name in COMMANDS) and shown.endswith("[]\n")


def test_a_bad_file_is_refused_before_spark_starts(tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n1,a\n2\n")
    shown = in_new_process(
        "from widemargin.cli.main import main; code = main('train --input a.csv --store s --name m'.split());"
        "import pyspark; print(code, pyspark.SparkContext._gateway)",
        tmp_path,
    )
    assert shown == "2 None\n" and os.listdir(tmp_path) == ["a.csv"]


TRAIN = "train --input rows.csv --store models --name m"
MISTAKES = {
    "trian": "did you mean train?",
    "train --input rows.csv": "train needs --store, --name",
    f"{TRAIN} --lable x": "did you mean --label?",
    f"{TRAIN} --algorithm forest": "--algorithm must be one of",
    f"{TRAIN} --algorithm svc --set c=1": "did you mean C?",
    f"{TRAIN} --algorithm svc --set C=-1": "C must be a positive number",
    f"{TRAIN} --set C": "KEY=VALUE",
    f"{TRAIN} --label kind": "has no column 'kind': its columns are 'id', 'x', 'y', 'label'",
    f"{TRAIN} --input lost.csv": "there is no file or folder",
    f"{TRAIN} --input empty.csv": "empty.csv is empty",
    f"{TRAIN} --input empty.parquet --read format=orc": "--read format must be one of",
    f"{TRAIN} --input fake.parquet": "cannot be read as Parquet",
    f"{TRAIN} --store .": "exists and is not a Delta table",
    f"{TRAIN} --config lost.toml": "lost.toml cannot be read",
    "history --store ./models --name m": "there is no model store",
    "rollback --store models --name m --to first": "--to must be a whole number",
    "predict --input rows.csv --store models --name m --output empty.csv": "exists: add --mode overwrite",
    "predict --input rows.csv --store models --name m --output rows.csv --mode overwrite": "which this job reads",
    "predict --input rows.csv --store models --name m --output . --mode overwrite": "which this job reads",
    "ingest --input rows.csv --table t --max-bad 5": "--max-bad must be from 0 to 1",
    "demo --output .": "holds other files",
    "--input rows.csv train": "--input is not an option of Spark",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_nothing(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    night(0).to_csv("rows.csv", index=False)
    for name, text in {"empty.csv": "", "empty.parquet": "", "fake.parquet": "x,y"}.items():
        Path(name).write_text(text)
    assert MISTAKES[line] in refused(*line.split())
    assert len(os.listdir()) == 4


def test_flags_win_over_a_section_and_that_over_shared_keys(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(
        'store = "s"\nname = "shared"\ninput = "a"\nkeep = 3\n'
        '[train]\nname = "own"\nfeatures = ["x", "y"]\nset = {C = 1, gamma = 2}\n[ingest]\nmax_bad = 0.5\n'
    )
    settings = ["C=1e3", "shape=8,8", "probability=True", "kernel=rbf", 'class_weight={"a": 2}']
    job = parse("train", ["--config", str(path), "--input", "b", *(f"--set={setting}" for setting in settings)])
    assert (job.store, job.name, job.input, job.features) == ("s", "own", "b", ["x", "y"])
    assert job.set == {
        "C": 1000,
        "gamma": 2,
        "shape": [8, 8],
        "probability": True,
        "kernel": "rbf",
        "class_weight": {"a": 2},
    }
    path.write_text("[ingest]\ntabel = 't'")
    with pytest.raises(InputError, match=r"\[ingest\] tabel is not an option: did you mean table\?"):
        parse("train", ["--config", str(path)])


def test_a_mangled_job_file_is_parsed_or_refused(tmp_path):
    rng, outcomes, path = random.Random(0), set(), tmp_path / "job.toml"
    pieces = [
        b"\n",
        b"[",
        b"]",
        b"=",
        b'"',
        b"\0",
        b"\xff",
        b".",
        b"{}",
        b"[" * 3000,
        b"9" * 5000,
        b"nan",
        b"\nset=1\n",
    ]
    values = [
        b"1",
        b"-1",
        b"nan",
        b"true",
        b"[]",
        b"[[1]]",
        b"{a=1}",
        b"2024-01-31",
        b'""',
        b'"\\u0000"',
        b"0x" + b"f" * 5000,
    ]
    text = (ROOT / "conf" / "nightly.toml").read_bytes()
    for _ in range(400):
        if rng.random() < 0.5:
            start = rng.randrange(len(text))
            path.write_bytes(text[:start] + rng.choice(pieces) + text[start + rng.randrange(9) :])
        else:
            path.write_bytes(
                re.sub(rb"= .*", lambda old: b"= " + rng.choice(values) if rng.random() < 0.2 else old[0], text)
            )
        try:
            parse(rng.choice(["ingest", "train", "update", "prune"]), ["--config", str(path)])
            outcomes.add("parsed")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"parsed", "refused"}


def test_the_shipped_job_definitions_are_valid():
    for name in ("train", "evaluate", "predict"):
        assert parse(name, ["--config", str(ROOT / "conf" / "example.toml")]).name == "digits-exact"
    for name in ("train", "update", "prune"):
        assert parse(name, ["--config", str(ROOT / "conf" / "nightly.toml")]).name == "digits"
    for task in json.loads((ROOT / "conf" / "databricks-job.json").read_text())["tasks"]:
        name, *arguments = task["python_wheel_task"]["parameters"]
        job = parse(name, arguments)
        assert locate(job.table if name == "ingest" else job.store).is_table


def test_every_command_has_a_job_file_and_every_option_is_in_the_manual():
    assert all(f'run_job(["{name}",' in (ROOT / "jobs" / f"{name}.py").read_text() for name in COMMANDS)
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert not [(name, o.name) for name in COMMANDS for o in command(name).OPTIONS if f"--{o.name}" not in manual]


def test_spark_options_join_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"SPARK_CONF_DIR": str(tmp_path)})
    (tmp_path / "spark-defaults.conf").write_text("spark.driver.memory  9g\nspark.master yarn\nspark.secret x\n")
    line = "--master=local[3] --packages a:b:1 --name train --conf spark.x=1=2 history --name m"
    settings, others, rest = submit.split(line.split())
    submit.prepare(settings, others)
    words = shlex.split(os.environ["PYSPARK_SUBMIT_ARGS"])
    assert rest == ["history", "--name", "m"] and words[-3:] == ["--name", "train", "pyspark-shell"]
    packages = f"spark.jars.packages=a:b:1,{launch_settings()['spark.jars.packages']}"
    assert {"spark.master=local[3]", "spark.driver.memory=9g", "spark.x=1=2", packages} <= set(words)
    assert "spark.secret=x" not in words


def test_the_launcher_names_a_missing_java(tmp_path):
    environment = os.environ | {"JAVA_HOME": str(tmp_path)}
    done = subprocess.run([ROOT / "spark-submit.sh", "demo"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "install Java 17" in done.stderr


def test_a_cause_is_dug_out_of_a_stack_trace():
    trace = "An error occurred while calling o1.save.\n: org.apache.spark.SparkException: Job aborted\n\tat a.b(c)\n"
    assert (
        "a disk is full" in explain(RuntimeError(trace + "Caused by: java.io.IOException: No space left on device"))[0]
    )
    assert "x.IOException: denied" in explain(RuntimeError(trace + "Caused by: x.IOException: denied\n\tat d"))[0]
    assert explain(RuntimeError("Traceback\nwidemargin.core.errors.InputError: no rows\n")) == ("no rows", 2)
    cancelled = RuntimeError("[SPARK_JOB_CANCELLED]")
    cancelled.__context__ = KeyboardInterrupt()
    assert explain(cancelled) == ("interrupted", 130)
