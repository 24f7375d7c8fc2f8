"""Log a model to MLflow as a pyfunc model, which is served without Spark and holds no pickle."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import mlflow.pyfunc
import pandas as pd
import pyarrow as pa
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from widemargin.algorithms.model import Model
from widemargin.algorithms.outputs import OUTPUTS, output_schema, score_table
from widemargin.tables.arrays import is_list, number_kind
from widemargin.tables.columns import ArrayColumn, CategoryColumn, Column, TimeColumn
from widemargin.tables.layout import array_layout
from widemargin.tables.pandas_frames import arrow_table

_REQUIRED = ("widemargin", "numba", "numpy", "pandas", "pyarrow", "scipy")
_NUMBERS = {"boolean": DataType.boolean, "integer": DataType.long, "float": DataType.double}


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted model to the active run, with its signature and requirements.

    Parameters
    ----------
    model : a fitted scikit-learn estimator or pyspark.ml model of this package
        One that was fitted to an array is served from a column "features" of arrays.
    name : str
        The model's name in the run.
    **options
        Passed to ``mlflow.pyfunc.log_model``, such as ``registered_model_name``.

    Returns
    -------
    mlflow.models.model.ModelInfo
    """
    return _store(model, lambda **described: mlflow.pyfunc.log_model(name=name, **described | options))


def save_model(model: Any, path: str | os.PathLike[str], **options: Any) -> None:
    """As :func:`log_model`, to a local folder."""
    _store(model, lambda **described: mlflow.pyfunc.save_model(os.fspath(path), **described | options))


class ServedModel:
    """What ``mlflow.pyfunc.load_model`` wraps: from a DataFrame of features to the outputs of ``transform``."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        outputs = [field.name for field in _outputs(self.model)]
        table = score_table(self.model, outputs, "error", arrow_table(rows, self.model.layout.names))
        return pd.DataFrame(table.to_pydict(), index=rows.index)


def _load_pyfunc(path: str) -> ServedModel:
    """MLflow's entry point."""
    with open(path, "rb") as file:
        return ServedModel(Model.from_bytes(file.read()))


def _store(fitted: Any, write: Callable[..., Any]) -> Any:
    model: Model = getattr(fitted, "model_", fitted)
    model = replace(model, layout=model.layout or array_layout(model.scaler.width))
    inputs = Schema([_input(column) for column in model.layout.columns])
    outputs = Schema([ColSpec(_output_type(field.type), field.name) for field in _outputs(model)])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := os.path.join(folder, "model.widemargin"))
        return write(
            loader_module=__name__,
            data_path=path,
            signature=ModelSignature(inputs, outputs),
            pip_requirements=[f"{package}=={version(package)}" for package in _REQUIRED],
        )


def _outputs(model: Model) -> list[pa.Field]:
    return [field for field in output_schema(model) if field.name in OUTPUTS]


def _input(column: Column) -> ColSpec:
    if isinstance(column, ArrayColumn):
        return ColSpec(Array(AnyType()), column.name)  # MLflow refuses whole numbers in an array of doubles
    # MLflow takes nulls only in an optional column. A missing one is still refused, by name, when it is scored.
    if isinstance(column, CategoryColumn):
        return ColSpec(DataType.string, column.name, required=False)
    if isinstance(column, TimeColumn):
        return ColSpec(DataType.datetime, column.name, required=False)
    changes_type = column.flags_nulls and column.holds != "float"  # in pandas, with and without a null
    return ColSpec(AnyType() if changes_type else _NUMBERS[column.holds], column.name, required=False)


def _output_type(kind: pa.DataType) -> Any:
    if is_list(kind):
        return Array(DataType.double)
    return DataType.string if pa.types.is_string(kind) else _NUMBERS[number_kind(kind)]
