"""Feature views of images, computed on the executors. It needs the ``images`` extra."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import FormatError, InputError
from widemargin.core.progress import phase
from widemargin.core.survey import describe_faults
from widemargin.images.folder import SUFFIXES, list_folder
from widemargin.images.limits import Limits
from widemargin.images.reading import Reader
from widemargin.images.table import REASON, VIEWS, with_views
from widemargin.images.vocabulary import SPARSE_VIEWS, Vocabulary, check_options
from widemargin.spark.engine.parcels import Job
from widemargin.spark.engine.shipping import task_slots
from widemargin.spark.frames import column
from widemargin.spark.locations import Location, has_delta_log, locate
from widemargin.tables.layout import require_columns

#: The vocabulary is learnt from this many images.
VOCABULARY_IMAGES = 1000
#: The first of these that a table has holds its images, unless another is named.
_USUAL_COLUMNS = ("content", "path", "url", "image")


def image_folder(spark: SparkSession, where: str) -> DataFrame | None:
    """The ``path`` and ``label`` of each file in a folder, or None if that is not a folder with images in it.

    The label is the name of the top subfolder. A folder at a URI is read by Spark, and adds each file's ``content``.
    """
    location = locate(where, spark)
    if location.is_table or (location.local and (not location.local.is_dir() or has_delta_log(location.local))):
        return None
    if not location.is_plain_path:
        return _remote_folder(spark, location)
    assert location.local is not None
    files = list_folder(location.local)
    if not any(path.lower().endswith(SUFFIXES) for path, _ in files):
        return None
    paths, labels = zip(*files)
    return spark.createDataFrame(pa.table({"path": paths} | ({"label": labels} if any(labels) else {})))


def learn_vocabulary(
    images: DataFrame,
    image_col: str | None = None,
    n_words: int | None = None,
    side: int | None = None,
    limits: Limits | None = None,
    seed: int = 0,
) -> Vocabulary:
    """Learn visual words from a sample of the images, which does not depend on the order of the rows.

    Parameters
    ----------
    images : DataFrame
    image_col : str, optional
        The column of paths, http(s) addresses or bytes. By default ``content``, ``path``, ``url`` or ``image``.
    n_words : int, optional
        200 by default.
    side : {32, 64, 128}, optional
        Pictures are resized to this square. By default it is the smallest that holds the median picture.
    limits : Limits, optional
    seed : int
    """
    check_options(n_words, side)
    source, slots = column(_image_column(images, image_col)), task_slots(images.sparkSession)
    # The folders above a class's are left out of the hash, so that moving a data set does not change its vocabulary.
    is_text = images.select(source).dtypes[0][1] == "string"
    key = F.xxhash64(F.substring_index(source, "/", -2) if is_text else source, F.lit(seed))
    keyed = images.select(source.alias("image"), key.alias("key"))
    if is_text:
        drawn = keyed.orderBy("key", "image").limit(VOCABULARY_IMAGES).repartition(slots)
    else:  # sorting would carry the sample's bytes through one task
        last = keyed.select("key").orderBy("key").limit(VOCABULARY_IMAGES).agg(F.max("key")).collect()[0][0]
        drawn = keyed.where(F.col("key") <= F.lit(last))
    with phase("learning the vocabulary"):
        with Job() as job:
            parts = job.collect(drawn, partial(_read_sample, _for_one_task(limits, slots)), packed=False)
        found = [item for _, item in sorted((pair for part in parts for pair in part), key=lambda pair: pair[0])]
        if not (pictures := [item for item in found if not isinstance(item, str)]):
            raise InputError(f"no image could be read: {describe_faults(Counter(found)) or 'there are no rows'}")
        return Vocabulary.learn(pictures, n_words, side, seed)


def extract(
    images: DataFrame, vocabulary: Vocabulary, image_col: str | None = None, limits: Limits | None = None
) -> DataFrame:
    """The rows with a column for each view, and a ``reason`` that is null unless the image could not be used.

    The views of such a row are null. A column of bytes is dropped. The result is lazy: each action reads, or
    downloads, the images again, so write it or cache it.
    """
    source, slots = _image_column(images, image_col), task_slots(images.sparkSession)
    for name in images.columns:
        if name.lower() in (*VIEWS.names, REASON):
            raise InputError(f"the output column {name} already exists")
    is_text = isinstance(images.schema[source].dataType, T.StringType)
    kept = [field for field in images.schema if is_text or field.name != source]
    tag = {"fingerprint": vocabulary.fingerprint}
    types = {name: VectorUDT() if name in SPARSE_VIEWS else T.ArrayType(T.FloatType()) for name in VIEWS.names}
    added = [T.StructField(name, kind, metadata=tag) for name, kind in types.items()]
    schema = T.StructType([*kept, *added, T.StructField(REASON, T.StringType())])
    task = partial(with_views, vocabulary, _for_one_task(limits, slots), source, [field.name for field in kept])
    # One task for each core is what bounds the rate of the whole job.
    return (images.repartition(slots) if is_text else images).mapInArrow(task, schema)


def vocabulary_frame(spark: SparkSession, vocabulary: Vocabulary) -> DataFrame:
    """One row that holds the vocabulary, to be written wherever Spark can write."""
    return spark.createDataFrame(pa.table({"vocabulary": [vocabulary.to_bytes()]}))


def read_vocabulary(frame: DataFrame) -> Vocabulary:
    """The inverse of :func:`vocabulary_frame`."""
    if frame.dtypes != [("vocabulary", "binary")] or len(rows := frame.limit(2).collect()) != 1:
        raise FormatError("the table does not hold a vocabulary")
    return Vocabulary.from_bytes(bytes(rows[0][0]))


def _image_column(images: DataFrame, given: str | None) -> str:
    name = given or next((name for name in _USUAL_COLUMNS if name in images.columns), "path")
    require_columns(images.columns, [name])
    if not isinstance(kind := images.schema[name].dataType, T.StringType | T.BinaryType):
        raise InputError(f"the column {name} holds {kind.simpleString()}, not paths, addresses or bytes")
    return name


def _for_one_task(limits: Limits | None, slots: int) -> Limits:
    limits = limits or Limits()
    return replace(limits, rate=limits.rate / slots)


def _read_sample(limits: Limits, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    reader = Reader(limits)
    for batch in batches:
        yield 0, list(zip(batch["key"].to_pylist(), reader.read_all(batch["image"].to_pylist())))


def _remote_folder(spark: SparkSession, location: Location) -> DataFrame | None:
    files = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(location.uri)
    if files.where(F.lower("path").rlike("|".join(re.escape(end) + "$" for end in SUFFIXES))).select("path").isEmpty():
        return None
    root = re.escape(re.sub(r"^[^/]+/+", "", location.uri).rstrip("/"))
    label = F.nullif(F.regexp_extract("path", f"^[^/]+/+{root}/([^/]+)/", 1), F.lit(""))
    return files.select("path", label.alias("label"), "content")
