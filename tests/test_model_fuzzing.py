"""Damaged model files are refused with a cause."""

import hashlib
import json
import random
import struct

import pytest

import widemargin
from tests.test_stored_formats import MODELS
from widemargin.core.errors import FormatError

ODD_VALUES = [None, -1, 2**62, 1e308, "", "|O", "<U999999999", [], [[]], [-1], [2**40, 2**40], {}, {"array": 10**6}]
ODD_VALUES += [{"object": ["os.system", {}]}, {"csr": []}, {"array": 0}, {"dict": [[[], 1]]}, True]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_no_change_of_bytes_passes(path, tmp_path):
    rng, whole = random.Random(0), path.read_bytes()
    for _ in range(300):
        data, start = bytearray(whole), rng.randrange(rng.choice([60, len(whole)]))
        data[start : start + rng.choice([0, 1, 8, len(whole)])] = rng.randbytes(rng.choice([0, 1, 8]))
        if data != whole:
            (tmp_path / "model").write_bytes(data)
            with pytest.raises(FormatError):
                widemargin.load(tmp_path / "model")


def places(node):
    """Each container in a JSON value, with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else list(node) if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_rewritten_header_with_a_right_checksum_loads_or_is_refused(path, tmp_path):
    rng, whole, outcomes = random.Random(0), path.read_bytes(), set()
    end = 48 + struct.unpack_from("<Q", whole, 8)[0]
    for _ in range(500):
        header = json.loads(whole[48:end])
        node, key = rng.choice(list(places(header)))
        node[key] = rng.choice(ODD_VALUES)
        text = json.dumps(header).encode()
        prefix = whole[:8] + struct.pack("<Q", len(text)) + hashlib.sha256(text).digest()
        (tmp_path / "model").write_bytes(prefix + text + whole[end:])
        try:
            widemargin.load(tmp_path / "model")
            outcomes.add("loaded")
        except FormatError:
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}
