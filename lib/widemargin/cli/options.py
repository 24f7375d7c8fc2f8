"""Options, each declared once for the command line and for job files, and those that several commands share."""

import json
import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from widemargin.core.errors import InputError

#: A command's options as attributes, with underscores for hyphens.
Job = Namespace

_WORDS = {"True": True, "False": False, "None": None}
_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list of names",
    dict: "a table of keys and values",
}


@dataclass(frozen=True)
class Option:
    """A ``list`` is given as a,b and a ``dict`` as KEY=VALUE, any number of times."""

    name: str
    metavar: str
    help: str
    kind: type = str
    required: bool = False
    default: Any = None
    choices: Sequence[str] = ()
    least: float = 0
    most: float = 2**31 - 1

    def from_flag(self, text: Any) -> Any:
        """The value that a job file would have for what was typed."""
        if self.kind is dict:
            return dict(map(self._pair, text))
        try:
            return self.kind(text) if self.kind in (int, float) else text
        except ValueError:
            return text

    def checked(self, value: Any, where: str) -> Any:
        if self.kind is list and isinstance(value, str):
            value = [name.strip() for name in value.split(",")]
        is_kind = type(value) is self.kind or (self.kind is float and type(value) is int)
        if not is_kind or (self.kind is list and not all(name and isinstance(name, str) for name in value)):
            raise InputError(f"{where} must be {_KINDS[self.kind]}, not {value!r:.60}")
        if self.kind is str and (not value.strip() or "\0" in value):
            raise InputError(f"{where} is empty, or holds a NUL")
        if self.choices and value not in self.choices:
            raise InputError(f"{where} must be one of {', '.join(self.choices)}, not {value!r:.60}")
        if self.kind in (int, float) and not self.least <= value <= self.most:
            raise InputError(f"{where} must be from {self.least:.10g} to {self.most:.10g}, not {value!r:.60}")
        return value

    def _pair(self, text: str) -> tuple[str, Any]:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--{self.name} takes KEY=VALUE, not {text!r}")
        return key.strip(), _literal(value)


def _literal(text: str) -> Any:
    """JSON, numbers between commas, or else the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    for attempt in (text, f"[{text}]") if text.strip() else ():
        try:
            return json.loads(attempt)
        except (ValueError, RecursionError):
            continue
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return text


INPUT = Option("input", "SRC", "a file, a folder, a pattern, a Delta table's path or a table name", required=True)
READ = Option("read", "KEY=VALUE", "how to read text files, such as decimal=, or date=%d/%m/%Y", dict)
STORE = Option("store", "STORE", "the Delta table of models: a path or a table name", required=True)
NAME = Option("name", "NAME", "the model's name in the store", required=True)
VERSION = Option("version", "N", "the model's version (default: the live one)", int, least=1)
SET = Option("set", "KEY=VALUE", "a parameter of the method, such as C=10", dict)
MODE = Option(
    "mode", "MODE", "what to do if the output exists", default="error", choices=("error", "overwrite", "append")
)
ON_INVALID = Option(
    "on-invalid",
    "CHOICE",
    "refuse rows that cannot be scored, or skip them",
    default="error",
    choices=("error", "skip"),
)
GATE = [
    Option("validation", "SRC", "labelled rows; a version that does worse on them than the live one does not go live"),
    Option("tolerance", "SHARE", "how much lower its accuracy may be", float, default=0.0, most=1),
]
