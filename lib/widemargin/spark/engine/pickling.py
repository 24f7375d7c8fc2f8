"""Pickle what travels within a job, with matrices of floats dictionary-coded where that makes them much smaller.

Spark copies every byte several times. Columns of floats often hold few distinct values (flags, counts, pixels, and any
scaling of those), and then one byte a value restores them exactly.
"""

import io
from typing import Any

import numpy as np
from pyspark import cloudpickle

from widemargin.core.jit import jit

_LEAST_ROWS = 1024
_LEAST_BYTES = 2**20
_SLOT_BITS = 10
#: So many columns' hash tables fit in a core's cache.
_TILE = 64


def dumps(value: Any) -> bytes:
    """For ``pickle.loads``. Closures are pickled by value."""
    with io.BytesIO() as file:
        _Pickler(file, protocol=5).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_matrix = type(value) is np.ndarray and value.ndim == 2 and value.dtype in (np.float32, np.float64)
        if is_matrix and len(value) >= _LEAST_ROWS and value.nbytes >= _LEAST_BYTES and value.flags.c_contiguous:
            bits = value.view(f"u{value.itemsize}")
            codes, palettes = np.empty(bits.shape, np.uint8), np.zeros((bits.shape[1], 256), bits.dtype)
            coded = _encode(bits, codes, palettes)
            if coded.mean() > 0.5:
                codes = codes if coded.all() else codes.compress(coded, axis=1)
                return _restored, (codes, palettes[coded], coded, bits.compress(~coded, axis=1))
        return super().reducer_override(value)


def _restored(codes: np.ndarray, palettes: np.ndarray, coded: np.ndarray, others: np.ndarray) -> np.ndarray:
    bits = np.empty((len(codes), len(coded)), palettes.dtype)
    _decode(codes, palettes, np.flatnonzero(coded).astype(np.uint32), bits)
    bits[:, ~coded] = others
    return bits.view(f"f{bits.itemsize}")


@jit
def _encode(bits: np.ndarray, codes: np.ndarray, palettes: np.ndarray) -> np.ndarray:
    """Fill each column's codes and palette, and return which columns had no more values than a palette holds."""
    sizes = np.zeros(bits.shape[1], np.int64)
    for start in range(0, bits.shape[1], _TILE):
        width = live = min(_TILE, bits.shape[1] - start)
        slots = np.full((width, 1 << _SLOT_BITS), -1, np.int16)
        for i in range(bits.shape[0]):
            for j in range(start, start + width):
                if sizes[j] > 256:
                    continue
                value = bits[i, j]
                slot = np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _SLOT_BITS))
                code = np.int64(slots[j - start, slot])
                while code >= 0 and palettes[j, code] != value:
                    slot = (slot + 1) & ((1 << _SLOT_BITS) - 1)
                    code = np.int64(slots[j - start, slot])
                if code < 0:
                    code = sizes[j]
                    sizes[j] += 1
                    if code == 256:
                        live -= 1
                        continue
                    slots[j - start, slot], palettes[j, code] = code, value
                codes[i, j] = code
            if live == 0:
                break
    return sizes <= 256


@jit
def _decode(codes: np.ndarray, palettes: np.ndarray, columns: np.ndarray, bits: np.ndarray) -> None:
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            bits[i, columns[j]] = palettes[j, codes[i, j]]
