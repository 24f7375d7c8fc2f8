"""How well a model predicts the labels of a DataFrame, from one pass."""

from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.algorithms.outputs import score_table
from widemargin.core.errors import InputError
from widemargin.core.survey import MAX_CLASSES
from widemargin.spark.frames import column, require_same_vocabulary
from widemargin.spark.memory_frame import Frame, MemoryFrame
from widemargin.spark.scoring import score

_PREDICTED = "_wm_predicted"
#: The most pairs of a true and a predicted label that are collected.
_MAX_PAIRS = 200 * MAX_CLASSES


def evaluate(model: Model, frame: Frame, on_invalid: str = "error") -> Evaluation:
    """Compare predictions with the model's label column. Every row counts once, whatever its weight."""
    label, found = model.layout.label, _pairs(model, frame, on_invalid)
    pairs = [
        (true, said, count) for true, said, count in found if said is not None and true is not None and true == true
    ]
    labels = model.labels.tolist()
    if len(found) == _MAX_PAIRS or len({*labels, *(true for true, _, _ in pairs)}) > 2 * MAX_CLASSES:
        raise InputError(f"the column {label} has too many distinct values to be a label")
    skipped = sum(row[2] for row in found) - sum(count for _, _, count in pairs)
    if skipped and on_invalid == "error":
        raise InputError(f"the label {label} is null in {skipped} of the rows (--on-invalid skip leaves them out)")
    return Evaluation.of_pairs(labels, pairs, skipped)


def _pairs(model: Model, frame: Frame, on_invalid: str) -> list[Any]:
    """Each true and predicted label, with their rows. Dates and decimals become what the model holds them as."""
    label, is_text = model.layout.label, model.labels.dtype.kind == "U"
    if isinstance(frame, MemoryFrame):
        require_same_vocabulary(frame, model.layout)
        true, said = frame.table[label], score_table(model, ["predictedLabel"], on_invalid, frame.table)[0]
        both = pa.table({"true": true.cast(pa.string()) if is_text else true, "said": said})
        counted = both.group_by(both.column_names).aggregate([([], "count_all")])[:_MAX_PAIRS]
        return list(zip(*(counted[name].to_pylist() for name in (*both.column_names, "count_all"))))
    scored = score(model, frame, {"predictedLabel": _PREDICTED}, on_invalid)
    pair = [item.cast("string") if is_text else item for item in (column(label), F.col(_PREDICTED))]
    return scored.groupBy(*pair).count().limit(_MAX_PAIRS).collect()
