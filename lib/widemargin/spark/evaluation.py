"""How well a model predicts the labels of a DataFrame, from one pass."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from widemargin.algorithms.evaluation import Evaluation
from widemargin.algorithms.model import Model
from widemargin.core.errors import InputError
from widemargin.core.survey import MAX_CLASSES
from widemargin.spark.frames import column
from widemargin.spark.scoring import score

_PREDICTED = "_wm_predicted"
#: The most pairs of a true and a predicted label that are collected.
_MAX_PAIRS = 200 * MAX_CLASSES


def evaluate(model: Model, frame: DataFrame, on_invalid: str = "error") -> Evaluation:
    """Compare predictions with the model's label column. Every row counts once, whatever its weight."""
    label = model.layout.label
    scored = score(model, frame, {"predictedLabel": _PREDICTED}, on_invalid)
    # Dates and decimals become what the model holds them as.
    pair = [column(label), F.col(_PREDICTED)]
    if model.labels.dtype.kind == "U":
        pair = [item.cast("string") for item in pair]
    found = scored.groupBy(*pair).count().limit(_MAX_PAIRS).collect()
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
