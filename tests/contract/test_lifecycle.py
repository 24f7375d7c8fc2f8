"""Updates keep what was learnt, and a saved model is the same model in another process."""

import hashlib
import json
import struct
import subprocess
import sys

import numpy as np
import pytest

import widemargin
from tests.contract.engines import CENTRES, NAMES, InMemory, assert_same_scores, blobs
from widemargin.core.errors import FormatError

LABELS = np.array(["m", "x", "z", "a"])


def test_updates_of_one_class_a_new_class_or_nothing_keep_the_old_classes(engine):
    X, y = blobs(120)
    new, new_y = blobs(240, 4, seed=1)
    model = engine.fit(X, LABELS[y], probability=True)
    for rows in (new_y == 0, new_y == 3, new_y < 0):
        model = engine.update(model, new[rows], LABELS[new_y[rows]])
    local, (probe, truth) = engine.local(model), blobs(200, 4, seed=2)
    assert local.classes_.tolist() == LABELS.tolist()
    assert local.summary_["rows"] == 240
    predicted = local.predict(probe)
    assert min(np.mean(predicted[truth == index] == label) for index, label in enumerate(LABELS)) >= 0.95


_OTHER_PROCESS = """
import sys, numpy as np, widemargin
from tests.contract.engines import NAMES, InMemory, blobs
(X, y), (new, new_y), results = blobs(spread=2), blobs(40, 4, seed=1), {}
for name in NAMES:
    loaded = widemargin.load(f"{sys.argv[1]}/{name}")
    results[name + "fitted"] = InMemory(name).fit(X, y.astype(str), probability=True).predict_proba(X)
    results[name + "loaded"] = loaded.predict_proba(X)
    results[name + "updated"] = loaded.partial_fit(new, new_y.astype(str)).predict_proba(X)
np.savez(f"{sys.argv[1]}/results.npz", **results)
"""


@pytest.fixture(scope="module")
def other_process(tmp_path_factory, request):
    """A folder of saved models, and what a new process computes with them."""
    folder, (X, y) = tmp_path_factory.mktemp("models"), blobs(spread=2)
    for name in NAMES:
        InMemory(name).fit(X, y.astype(str), probability=True).save(folder / name)
    subprocess.run([sys.executable, "-c", _OTHER_PROCESS, folder], check=True, cwd=request.config.rootpath)
    return folder, dict(np.load(folder / "results.npz"))


def test_a_new_process_fits_loads_and_updates_to_the_same_model(name, other_process):
    (X, y), (new, new_y), (_, results) = blobs(spread=2), blobs(40, 4, seed=1), other_process
    model = InMemory(name).fit(X, y.astype(str), probability=True)
    np.testing.assert_allclose(results[name + "fitted"], model.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(results[name + "loaded"], model.predict_proba(X), atol=1e-9)
    model.partial_fit(new, new_y.astype(str))
    np.testing.assert_allclose(results[name + "updated"], model.predict_proba(X), atol=1e-9)


def test_a_saved_spark_model_scores_and_updates_as_before(on_spark, tmp_path):
    (X, y), (new, new_y) = blobs(spread=2), blobs(40, 4, seed=1)
    model = on_spark.fit(X, y)
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))
    assert loaded.model_.to_bytes() == model.model_.to_bytes()
    expected = model.toLocal().partial_fit(new, new_y).decision_function(CENTRES)
    assert_same_scores(on_spark.update(loaded, new, new_y).toLocal().decision_function(CENTRES), expected)


def _newer(data):
    length = struct.unpack_from("<Q", data, 8)[0]
    header = json.dumps(json.loads(data[48 : 48 + length]) | {"format": 999}).encode()
    return data[:8] + struct.pack("<Q", len(header)) + hashlib.sha256(header).digest() + header + data[48 + length :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[:-40], "truncated"), (lambda data: data[:-1] + b"\xa5", "altered"), (_newer, "newer format")],
)
def test_a_damaged_model_is_refused(name, other_process, tmp_path, damage, cause):
    (tmp_path / "model").write_bytes(damage((other_process[0] / name).read_bytes()))
    with pytest.raises(FormatError, match=cause):
        widemargin.load(tmp_path / "model")
