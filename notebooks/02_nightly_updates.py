# Databricks notebook source
# MAGIC %md
# MAGIC # Nightly updates
# MAGIC
# MAGIC A model follows a Delta table, learns only from each night's new rows, and keeps its versions in another table.
# MAGIC
# MAGIC Build the wheel with `pip wheel --no-deps .`, upload it to a volume, and name it in the next cell. Leave out the
# MAGIC extra `spark`: the cluster has its own Spark and Delta.

# COMMAND ----------

# MAGIC %pip install "/Volumes/main/ml/wheels/widemargin-0.1.0-py3-none-any.whl"

# COMMAND ----------

import tempfile
from pathlib import Path

from sklearn.datasets import load_digits

from widemargin.cli.main import run_job

SCHEMA = "widemargin_demo"  # the notebook replaces the two tables below, and touches nothing else
TABLE, STORE = f"{SCHEMA}.digits", f"{SCHEMA}.digit_models"
spark.sql(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
for name in (TABLE, STORE):
    spark.sql(f"DROP TABLE IF EXISTS {name}")

digits = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
first, later = digits[:600], digits[600:]
nights = [first[first.target < 9], later[:600], later[600:]]  # the nines arrive on the second night


def append(rows):
    spark.createDataFrame(rows).write.format("delta").mode("append").saveAsTable(TABLE)


# COMMAND ----------

# MAGIC %md
# MAGIC ## The first night
# MAGIC
# MAGIC `run_job` runs any of widemargin's commands on the notebook's session. The same commands are the tasks of
# MAGIC `conf/databricks-job.json`.

# COMMAND ----------

model = ["--store", STORE, "--name", "digits"]
append(nights[0])
run_job(["train", "--input", TABLE, "--label", "target", *model])

# COMMAND ----------

# MAGIC %md
# MAGIC ## Later nights
# MAGIC
# MAGIC `update` scores the new rows before it learns them, which shows drift. It is safe to rerun: with nothing new, it
# MAGIC stores nothing.

# COMMAND ----------

for rows in nights[1:]:
    append(rows)
    run_job(["update", *model])

# COMMAND ----------

with tempfile.TemporaryDirectory() as folder:
    page = Path(folder, "report.html")
    run_job(["report", "--output", str(page), *model])
    displayHTML(page.read_text(encoding="utf-8"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Go back
# MAGIC
# MAGIC `predict` and `evaluate` use the live version, which a rollback changes. The store is an ordinary table.

# COMMAND ----------

run_job(["rollback", "--to", "2", *model])
events = spark.table(STORE).where("event IS NOT NULL").orderBy("generation")
display(events.select("event", "version", "live_version", "rows", "size", "drift_accuracy"))
