"""Labels of every kind are returned as given, and those that are not classes are refused."""

import numpy as np
import pytest

from tests.contract.engines import CENTRES, blobs
from widemargin.core.errors import InputError


@pytest.mark.parametrize(
    "labels", [["né", "", "b b"], [False, True], [-1.0, 1.0], [1000, -7, 3]], ids=["text", "boolean", "sign", "gaps"]
)
def test_labels_are_returned_as_given(engine, labels):
    X, y = blobs(classes=len(labels))
    model = engine.local(engine.fit(X, np.array(labels)[y]))
    predicted = model.predict(CENTRES[: len(labels)]).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])
    assert model.classes_.tolist() == sorted(labels)


@pytest.mark.parametrize(
    ("y", "cause"), [(np.linspace(0, 1, 90), "continuous"), (np.ones(90, int), "one class"), (np.zeros(0), "no rows")]
)
def test_labels_that_are_not_classes_are_refused(engine, y, cause):
    with pytest.raises(InputError, match=cause):
        engine.fit(blobs()[0][: len(y)], y)


@pytest.mark.parametrize("probability", [False, True])
def test_a_class_of_one_row_and_one_of_identical_rows_can_be_predicted(engine, probability):
    X, y = blobs(60, 2)
    X, y = np.vstack([X, CENTRES[2], np.tile(CENTRES[3], (10, 1))]), np.concatenate([y, [2], [3] * 10])
    model = engine.local(engine.fit(X, y, probability=probability, C=10))
    assert model.predict(CENTRES[:4]).tolist() == [0, 1, 2, 3]
