"""One column of text cells: what each cell looks like, and its value as a given kind of column."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.files.options import ReadOptions


class Look(IntEnum):
    """A CODE has a leading zero or too many digits for a float. The ODD ones need an option, or another export."""

    EMPTY, MISSING, WHOLE, FRACTION, CODE, BOOLEAN, DATE, TIMESTAMP, LIST, ODD_NUMBER, ODD_DATE, TEXT = range(12)


#: Each kind of column: its Arrow type, and the cells that it can hold besides empty and missing ones.
KINDS = {
    "whole": (pa.int64(), {Look.WHOLE, Look.CODE}),
    "number": (pa.float64(), {Look.WHOLE, Look.FRACTION, Look.CODE}),
    "boolean": (pa.bool_(), {Look.BOOLEAN}),
    "date": (pa.date32(), {Look.DATE}),
    "timestamp": (pa.timestamp("us", "UTC"), {Look.DATE, Look.TIMESTAMP}),
    "list": (pa.list_(pa.float64()), {Look.LIST}),
    "text": (pa.string(), set(Look)),
}

_SPACES = " \u00a0\u202f"
_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?|(?i:inf|infinity))"
_ITEM = rf"({_PLAIN}|(?i:nan|null))"
_DIGITS = rf"\pN[\pN.,'{_SPACES}]*"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*\.?"
_PATTERNS = {
    Look.MISSING: r"(?i:na|n/a|#n/a|nan|nat|<na>|null|none|\\n|\?|-)",
    Look.BOOLEAN: r"(?i:true|false)",
    Look.LIST: rf"\[[\[\s]*{_ITEM}([\]\s]*,[\[\s]*{_ITEM})*[\]\s]*\]",
    Look.ODD_DATE: rf"(\d{{1,4}}[-/]\d\d?[-/]\d{{1,4}}|\d\d?\.\d\d?\.\d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T,]+\d\d?:\d\d.*)?",
    Look.ODD_NUMBER: rf"[-+−(]?\p{{Sc}}? ?[-−]?{_DIGITS}[-)%\p{{Sc}}]?|-?(\d+[.,]\d+ ?|\d+ )[\pL°]{{1,3}}",
}


def allowed(kind: str) -> set[Look]:
    return KINDS[kind][1] | {Look.EMPTY, Look.MISSING}


@dataclass(frozen=True)
class Cells:
    """A column by its distinct cells, where it repeats them. ``index`` gives each row's cell, or is None."""

    text: pa.Array
    look: np.ndarray
    number: np.ndarray
    moments: dict[int, datetime]
    index: np.ndarray | None

    @property
    def looks(self) -> np.ndarray:
        """The look of each row's cell."""
        return self.look if self.index is None else self.look[self.index]

    def values(self, kind: str) -> pa.Array:
        """Each row's value. A cell that the kind cannot hold is null."""
        arrow_type, holds = KINDS[kind]
        absent = ~np.isin(self.look, [look for look in holds if look != Look.EMPTY])
        if kind == "number":
            values = pa.array(self.number, mask=absent)
        elif kind == "whole":
            whole, codes = np.where(absent, 0, self.number).astype(np.int64), self.look == Look.CODE
            whole[codes] = self.text.filter(codes).cast(pa.int64()).to_numpy()
            values = pa.array(whole, mask=absent)
        elif kind in ("date", "timestamp"):
            moments = [None if out else self.moments[at] for at, out in enumerate(absent)]
            values = pa.array(moments, KINDS["timestamp"][0]).cast(arrow_type)
        else:
            values = pc.if_else(absent, None, self.text)
            if kind == "boolean":
                values = values.cast(arrow_type)
            elif kind == "list":
                items = pc.replace_substring(pc.replace_substring_regex(values, r"[\[\]\s+]", ""), "null", "nan")
                values = pc.split_pattern(items, ",").cast(arrow_type)
        return values if self.index is None else values.take(self.index)


def read_cells(column: pa.Array, options: ReadOptions) -> Cells:
    if (numbers := _plain_fractions(column, options)) is not None:
        look = np.where(np.isnan(numbers), Look.MISSING, _number_looks(numbers)).astype(np.uint8)
        look[_mask(column.is_null())] = Look.EMPTY
        return Cells(column, look, numbers, {}, None)

    encoded = column.dictionary_encode(null_encoding="encode")
    text = pc.utf8_trim_whitespace(encoded.dictionary.fill_null(""))
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        text = pa.array([unicodedata.normalize("NFC", cell).replace("\u00a0", " ") for cell in text.to_pylist()])
    look = np.where(_mask(pc.equal(text, "")), Look.EMPTY, Look.TEXT).astype(np.uint8)

    def matching(pattern: str) -> np.ndarray:
        rest = np.flatnonzero(look == Look.TEXT)
        return rest[_mask(pc.match_substring_regex(text.take(rest), f"^({pattern})$"))] if len(rest) else rest

    numbers, at = np.full(len(text), np.nan), matching(_number_pattern(options))
    numbers[at] = _numbers(text.take(at), options)
    codes = matching(r"0\d{1,17}|-?\d{16,18}")
    look[at] = _number_looks(numbers[at])
    look[codes] = Look.CODE
    candidates = matching(r".*\d.*" if options.date else r"\d{4}[-/]\d\d[-/]\d\d([ T]\d.*)?")
    moments = {}
    for place, cell in zip(candidates.tolist(), text.take(candidates).to_pylist()):
        if moment := _moment(cell, options.date):
            moments[place], look[place] = moment, Look.TIMESTAMP if ":" in cell else Look.DATE
    for name, pattern in _PATTERNS.items():
        look[matching(pattern)] = name
    return Cells(text, look, numbers, moments, encoded.indices.to_numpy())


def _plain_fractions(column: pa.Array, options: ReadOptions) -> np.ndarray | None:
    """Measurements seldom repeat, so a column of them is converted at once."""
    if options.decimal != "." or not any(re.fullmatch(r"-?\d+\.\d+", cell or "") for cell in column[:4].to_pylist()):
        return None
    try:
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _number_looks(numbers: np.ndarray) -> np.ndarray:
    return np.where((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53), Look.WHOLE, Look.FRACTION)


def _number_pattern(options: ReadOptions) -> str:
    plain = _PLAIN.replace(r"\.", f"[{options.decimal}]")
    if not options.thousands:
        return plain
    return rf"{plain}|[-+]?\d{{1,3}}({_group_mark(options)}\d{{3}})+([{options.decimal}]\d*)?"


def _group_mark(options: ReadOptions) -> str:
    return f"[{_SPACES if options.thousands == ' ' else options.thousands}]"


def _numbers(text: pa.Array, options: ReadOptions) -> np.ndarray:
    if options.thousands:
        text = pc.replace_substring_regex(text, _group_mark(options), "")
    return pc.ascii_ltrim(pc.replace_substring(text, options.decimal, "."), "+").cast(pa.float64()).to_numpy()


def _moment(cell: str, pattern: str | None) -> datetime | None:
    """A time without a zone is taken as UTC."""
    try:
        if pattern and (pattern.startswith("%Y") or not re.match(r"\d{4}-", cell)):
            moment = datetime.strptime(cell, pattern)
        else:
            moment = datetime.fromisoformat(cell.replace("/", "-"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, re.error):
        return None


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)
