"""Save and load pyspark.ml stages with the DataFrame API, so that any path which Spark can write will do.

``metadata`` holds the Params as in MLlib, and ``data`` a model's encoded bytes in numbered chunks.
"""

import os
import posixpath
from typing import Any

import pyarrow as pa
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader, MLWriter

from widemargin.algorithms.model import Model
from widemargin.core.errors import FormatError

_CHUNK = 2**20


class Writer(MLWriter):
    def __init__(self, stage: Any, model: Model | None) -> None:
        super().__init__()
        self._stage, self._model = stage, model

    def save(self, path: str) -> None:
        # The inherited method needs the JVM, and deletes the whole folder before it has anything to write.
        spark, mode = self.sparkSession, "overwrite" if self.shouldOverwrite else "error"
        metadata = pa.table({"value": [DefaultParamsWriter._get_metadata_to_save(self._stage, spark)]})
        if self._model is not None:
            data = self._model.to_bytes()
            starts = range(0, len(data), _CHUNK)
            chunks = pa.table({"start": list(starts), "bytes": [data[start : start + _CHUNK] for start in starts]})
            spark.createDataFrame(chunks).write.mode(mode).parquet(posixpath.join(path, "data"))
        spark.createDataFrame(metadata).coalesce(1).write.mode(mode).text(posixpath.join(path, "metadata"))


class ModelReader(MLReader):
    def __init__(self, cls: type) -> None:
        super().__init__()
        self._cls = cls

    def load(self, path: str) -> Any:
        spark, stage = self.sparkSession, self._cls()
        metadata = DefaultParamsReader.loadMetadata(os.fspath(path), spark)
        if (saved := metadata["class"].rsplit(".", 1)[-1]) != self._cls.__name__:
            raise FormatError(f"{path} holds a {saved}, not a {self._cls.__name__}")
        DefaultParamsReader.getAndSetParams(stage._resetUid(metadata["uid"]), metadata)
        chunks = spark.read.schema("start long, bytes binary").parquet(posixpath.join(path, "data")).toArrow()
        stage.model_ = Model.from_bytes(b"".join(chunks.sort_by("start")["bytes"].to_pylist()))
        return stage
