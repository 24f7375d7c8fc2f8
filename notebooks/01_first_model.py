# Databricks notebook source
# MAGIC %md
# MAGIC # A first model
# MAGIC
# MAGIC From a raw table to a tuned classifier and its report. The table here is made up; put yours in its place.
# MAGIC
# MAGIC Build the wheel with `pip wheel --no-deps .`, upload it to a volume, and name it in the next cell. Leave out the
# MAGIC extra `spark`: the cluster has its own Spark and Delta.

# COMMAND ----------

# MAGIC %pip install "/Volumes/main/ml/wheels/widemargin-0.1.0-py3-none-any.whl"

# COMMAND ----------

import numpy as np
import pandas as pd

from widemargin.spark import KernelSVC, fit_auto

rng, count = np.random.default_rng(0), 3000
customers = pd.DataFrame(
    {
        "customer_id": np.arange(count),
        "plan": rng.choice(["basic", "plus", "family"], count),
        "monthly_spend": rng.gamma(6, 8, count).round(2),
        "support_calls": rng.poisson(2, count),
        "joined": (pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")).date,
    }
)
unhappy = (customers.monthly_spend - 50).abs() / 10 + customers.support_calls * (customers.plan == "basic")
customers["outcome"] = np.where(unhappy + rng.normal(0, 0.3, count) > 2.5, "left", "stayed")

table = spark.createDataFrame(customers)  # or spark.table("catalog.schema.customers")
train, test = table.where("customer_id % 5 > 0"), table.where("customer_id % 5 = 0")
display(train.limit(5))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Fit
# MAGIC
# MAGIC Text and date columns are prepared for you, and the id is left out. `fit_auto` chooses the method, the scaling,
# MAGIC gamma and C. Whatever you pass, here `probability`, stays as given.

# COMMAND ----------

model = fit_auto(train, labelCol="outcome", probability=True)
displayHTML(model.report(test).html)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Score
# MAGIC
# MAGIC The model is an ordinary `pyspark.ml` one. `toLocal()` gives it as a scikit-learn estimator.

# COMMAND ----------

display(model.transform(test).select("customer_id", "outcome", "predictedLabel", "probability").limit(10))
accuracy = model.toLocal().score(customers[::5], customers.outcome[::5])
print(f"Accuracy on held-out customers: {accuracy:.1%}")

# COMMAND ----------

# MAGIC %md
# MAGIC ## The same model without the search
# MAGIC
# MAGIC The estimator takes the chosen settings, and fits into a `Pipeline` or a `CrossValidator`.

# COMMAND ----------

by_hand = KernelSVC(labelCol="outcome", **model.summary["auto"]["chosen"]).fit(train)
displayHTML(by_hand.report().html)
