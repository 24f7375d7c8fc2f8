"""The one encoding of models, for files, Spark's ML writer and the Delta store.

    magic (8 bytes) | header length (uint64, little-endian) | SHA-256 of the header | JSON header | arrays

The header holds the format version, the tree of values, and each array's type, shape and CRC-32. Decoding builds only
dataclasses marked with :func:`stored`; nothing is unpickled or imported by a name found in the data.
"""

import dataclasses
import hashlib
import json
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from widemargin.core.errors import FormatError

FORMAT_VERSION = 1
_MAGIC = b"WIDEMRGN"
_PREFIX = struct.Struct("<8sQ32s")
_ALIGNMENT = 16

T = TypeVar("T")
_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def stored(name: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be encoded. ``name`` and the names of its fields become part of the format."""

    def register(cls: type[T]) -> type[T]:
        _classes[name], _names[cls] = cls, name
        cls.__getstate__ = _fields  # type: ignore[method-assign,assignment]  # cached properties do not travel
        return cls

    return register


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


class Encoded:
    """The bytes of JSON scalars, lists, tuples, dicts, arrays, CSR arrays and stored dataclasses, nested in any way.

    It yields them in parts that are views of the value's arrays, so that a large model is written without a copy.
    """

    def __init__(self, value: Any) -> None:
        arrays: list[np.ndarray] = []

        def opened(item: Any) -> Any:
            """One dataclass at a time, since the tree of a model with many cells is larger than its arrays."""
            return {"object": [_names[type(item)], {name: _flatten(v, arrays) for name, v in _fields(item).items()}]}

        dumps = partial(json.dumps, separators=(",", ":"))
        tree = dumps(_flatten(value, arrays), default=opened)
        table = dumps(arrays, default=lambda array: [array.dtype.str, array.shape, zlib.crc32(_raw(array))])
        header = f'{{"format":{FORMAT_VERSION},"value":{tree},"arrays":{table}}}'.encode()
        header += b" " * (-len(header) % _ALIGNMENT)
        self._head, self._arrays = _PREFIX.pack(_MAGIC, len(header), hashlib.sha256(header).digest()) + header, arrays
        self.size = len(self._head) + sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)

    def __iter__(self) -> Iterator[memoryview]:
        yield memoryview(self._head)
        for array in self._arrays:
            yield from (_raw(array), memoryview(bytes(-array.nbytes % _ALIGNMENT)))


def _raw(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def encode(value: Any) -> bytes:
    return b"".join(Encoded(value))


def decode(data: bytes | bytearray) -> Any:
    """The value that was encoded. Its dataclasses' modules must have been imported. Its arrays share a bytearray."""
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise FormatError("this is not a widemargin model")
    if len(data) < _PREFIX.size or len(data) < _PREFIX.size + _PREFIX.unpack_from(data)[1]:
        raise FormatError("the model is truncated: its header is incomplete")
    _, length, digest = _PREFIX.unpack_from(data)
    text = data[_PREFIX.size : _PREFIX.size + length]
    if hashlib.sha256(text).digest() != digest:
        raise FormatError("the model was altered: its header's checksum does not match")
    try:
        header = json.loads(text)
        if header["format"] > FORMAT_VERSION:
            raise FormatError(
                f"the model has the newer format {header['format']} and this release reads up to {FORMAT_VERSION}: "
                "upgrade widemargin"
            )
        return _rebuild(header["value"], _read_arrays(header["arrays"], memoryview(data)[_PREFIX.size + length :]))
    except FormatError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"the model's header is malformed ({type(error).__name__}: {error})") from error


def _read_arrays(table: list[Any], payload: memoryview) -> list[np.ndarray]:
    arrays, offset, whole = [], 0, np.frombuffer(payload, np.uint8)
    for kind, shape, checksum in table:
        dtype = np.dtype(kind)
        size = dtype.itemsize * math.prod(map(int, shape))
        end = offset + size + -size % _ALIGNMENT
        if end > len(payload):
            raise FormatError("the model is truncated: an array is incomplete")
        raw = payload[offset : offset + size]
        if zlib.crc32(raw) != checksum or any(payload[offset + size : end]):
            raise FormatError("the model was altered: an array's checksum does not match")
        array = whole[offset : offset + size].view(dtype).reshape(shape)
        arrays.append(array if array.flags.writeable and array.flags.aligned else array.copy())  # as loops are compiled
        offset = end
    if offset != len(payload):
        raise FormatError("the model was altered: bytes follow its last array")
    return arrays


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _flatten(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": _flatten([list(item) for item in value.items()], arrays)}
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays.append(np.asarray(value, order="C"))
        return {"array": len(arrays) - 1}
    if isinstance(value, sparse.csr_array):
        return {"csr": _flatten([value.data, value.indices, value.indptr, list(value.shape)], arrays)}
    if type(value) in _names:
        return value
    raise TypeError(f"a {type(value).__name__} cannot be stored in a model")


def _rebuild(node: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_rebuild(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, body),) = node.items()
    if kind == "array":
        return arrays[body]
    if kind == "object":
        name, fields = body
        return _classes[name](**{field: _rebuild(item, arrays) for field, item in fields.items()})
    items = _rebuild(body, arrays)
    if kind == "csr":
        matrix = sparse.csr_array(tuple(items[:3]), shape=tuple(items[3]))
        matrix.check_format()
        return matrix
    return {"tuple": tuple, "dict": dict}[kind](items)
