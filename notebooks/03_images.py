# Databricks notebook source
# MAGIC %md
# MAGIC # Images: multiple kernels and tensors
# MAGIC
# MAGIC AdaptiveMKL weighs several kinds of image features. TensorSVC learns readable parts from the pixels.
# MAGIC
# MAGIC Build the wheel with `pip wheel --no-deps .`, upload it to a volume, and name it in the next cell. Leave out the
# MAGIC extra `spark`: the cluster has its own Spark and Delta.

# COMMAND ----------

# MAGIC %pip install "/Volumes/main/ml/wheels/widemargin-0.1.0-py3-none-any.whl[images]"

# COMMAND ----------

import io

import numpy as np
from PIL import Image
from pyspark.sql import functions as F
from sklearn.datasets import load_digits

from widemargin.spark import AdaptiveMKL, TensorSVC
from widemargin.spark.extract import extract, learn_vocabulary


def png(pixels):
    file = io.BytesIO()
    Image.fromarray((15 * pixels).astype(np.uint8)).resize((32, 32), Image.Resampling.BICUBIC).save(file, "PNG")
    return file.getvalue()


# For your own pictures: spark.read.format("binaryFile").load("/Volumes/…"), with a label column.
digits = load_digits()
rows = [(at, png(digits.images[at]), digits.images[at].tolist(), int(digits.target[at])) for at in range(600)]
images = spark.createDataFrame(rows, "id int, content binary, pixels array<array<double>>, label int")
is_test = F.col("id") % 4 == 0

# COMMAND ----------

# MAGIC %md
# MAGIC ## Several views, one kernel each
# MAGIC
# MAGIC `extract` adds a column for each kind of feature. It is lazy, so the result is written once and read back.

# COMMAND ----------

SCHEMA = "widemargin_demo"  # the notebook replaces the table below, and touches nothing else
spark.sql(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
spark.sql(f"DROP TABLE IF EXISTS {SCHEMA}.digit_views")

vocabulary = learn_vocabulary(images.where(~is_test), n_words=40)
usable = extract(images.drop("pixels"), vocabulary).where("reason IS NULL").drop("reason")
usable.write.format("delta").saveAsTable(f"{SCHEMA}.digit_views")
views = spark.table(f"{SCHEMA}.digit_views")

kernels = AdaptiveMKL().fit(views.where(~is_test).drop("id"))
displayHTML(kernels.report(views.where(is_test)).html)
display(kernels.kernelWeights.groupBy("kernel").agg(F.avg("weight")))

# COMMAND ----------

# MAGIC %md
# MAGIC ## The pixels as a tensor
# MAGIC
# MAGIC The nested array gives each sample its 8 × 8 shape. The report draws the twelve components, and `codesCol` holds
# MAGIC each image's weights on them, for any later stage of a pipeline.

# COMMAND ----------

tensors = TensorSVC(featuresCol="pixels", rank=12, codesCol="codes").fit(images.where(~is_test))
displayHTML(tensors.report(images.where(is_test)).html)
display(tensors.transform(images).select("label", "predictedLabel", "codes").limit(5))
