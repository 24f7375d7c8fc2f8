"""What a user can say about text files that the files do not say themselves."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from widemargin.core.errors import InputError

FORMATS = ("parquet", "delta", "csv", "jsonl", "libsvm")
#: The widest LIBSVM row: Spark's vectors have 32-bit indices.
MAX_WIDTH = 2**31 - 1


@dataclass(frozen=True)
class ReadOptions:
    """The keys of ``--read``. None leaves the choice to the reader."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip: int | None = None  # lines above the header
    header: bool = True
    decimal: str = "."
    thousands: str = ""
    date: str | None = None  # a strptime pattern
    text: tuple[str, ...] = ()  # columns that stay text, whatever they look like
    base: int | None = None  # of LIBSVM indices
    width: int | None = None  # of LIBSVM rows


def _is_encoding(name: str) -> bool:
    try:
        return isinstance(codecs.decode(b"", name), str) and "".encode(name) is not None
    except (LookupError, ValueError, TypeError):
        return False


_RULES: dict[str, tuple[type, str, Any]] = {
    "format": (str, f"one of {', '.join(FORMATS)}", lambda value: value in FORMATS),
    "encoding": (str, "an encoding such as cp1252 or utf-16", _is_encoding),
    "delimiter": (str, "one character, or tab", lambda value: re.fullmatch(r"[\t\x01 !#-~]", value)),
    "skip": (int, "a number of lines up to 1000", lambda value: 0 <= value <= 1000),
    "header": (bool, "true or false", lambda _: True),
    "decimal": (str, "a point or a comma", lambda value: value in (".", ",")),
    "thousands": (str, "a point, a comma, an apostrophe or space", lambda value: value in (".", ",", "'", " ")),
    "date": (str, "a pattern such as %d/%m/%Y", lambda value: "%" in value),
    "text": (list, "a list of columns", lambda value: all(isinstance(name, str) for name in value)),
    "base": (int, "0 or 1", lambda value: value in (0, 1)),
    "width": (int, f"a number from 1 to {MAX_WIDTH}", lambda value: 1 <= value <= MAX_WIDTH),
}  # fmt: skip
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}


def read_options(values: Mapping[str, Any]) -> ReadOptions:
    """Checked options."""
    checked: dict[str, Any] = {}
    for name, value in values.items():
        if name not in _RULES:
            raise InputError(
                f"unknown --read key {name!r}: the keys are {', '.join(f.name for f in fields(ReadOptions))}"
            )
        kind, wanted, accepts = _RULES[name]
        if name == "text" and not isinstance(value, list):
            value = str(value).split(",")
        elif isinstance(value, str):
            value = _SPELLED_OUT.get(value, value)
        if type(value) is not kind or not accepts(value):
            raise InputError(f"--read {name} must be {wanted}, not {value!r}")
        checked[name] = tuple(value) if isinstance(value, list) else value
    options = ReadOptions(**checked)
    if options.decimal == options.thousands:
        raise InputError(f"--read thousands and decimal cannot both be {options.decimal!r}: give both")
    return options
