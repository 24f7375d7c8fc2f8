"""From the censuses of an input's files to its columns' kinds, or to a message that says what is ambiguous."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from widemargin.core.errors import InputError
from widemargin.core.progress import log
from widemargin.files.cells import KINDS, Look, allowed
from widemargin.files.census import FileCensus, Looks
from widemargin.files.columns import Wanted
from widemargin.files.delimited import UNNAMED, Dialect
from widemargin.files.options import ReadOptions
from widemargin.files.records import shown

#: A column is of a kind when this share of its cells looks like it. The other cells are then faults.
_MAJORITY = 0.8
_KIN = {
    "number": {Look.WHOLE, Look.FRACTION, Look.CODE, Look.ODD_NUMBER},
    "timestamp": {Look.DATE, Look.TIMESTAMP, Look.ODD_DATE},
    "list": {Look.LIST},
}
NOUNS = {
    "whole": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date such as 2024-01-31",
    "timestamp": "a time such as 2024-01-31 18:30:00",
    "list": "a list of numbers",
}


@dataclass(frozen=True)
class ReadPlan:
    """How to read an input's files."""

    form: str
    options: ReadOptions
    kinds: dict[str, str]
    spelling: dict[str, str]  # from a name in any file to its name in ``kinds``
    dialects: Mapping[str, Dialect | None]  # by path
    rows: int  # with those that have faults
    base: int = 1
    width: int = 0
    trim: bool = False


def make_plan(censuses: Sequence[FileCensus], form: str, options: ReadOptions, wanted: Wanted) -> ReadPlan:
    for census in censuses:
        if (row := census.first_broken) and not (wanted.tolerant and census.rows):
            more = f" (and {census.broken - 1} more lines)" if census.broken > 1 else ""
            raise InputError(f"{census.path}, line {row.line}: {row.cause}, in {shown(row.text)}{more}")
    filled = [census for census in censuses if census.rows] or [census for census in censuses if census.columns]
    first_spelling = {name.lower(): name for census in reversed(filled) for name in census.columns}
    spelling = {
        name: wanted.spelling([first_spelling[name.lower()]]).popitem()[1] for c in filled for name in c.columns
    }
    counts: dict[str, Counter[Look]] = {}
    for census in filled:
        wanted.check([*census.columns, *["features"] * (form == "libsvm")], census.path)
        for name, tally in census.columns.items():
            counts.setdefault(spelling[name], Counter()).update(tally.counts)

    kinds, as_text, required = {}, {name.lower() for name in options.text}, set(wanted.required)
    for name, count in counts.items():
        is_needless = name.startswith(UNNAMED) or not wanted.keep_empty  # a separator may end each line
        if is_needless and name not in required and set(count) <= {Look.EMPTY}:
            continue
        choices = wanted.kinds.get(name) or (["text"] if name.lower() in as_text else [infer_kind(count)])
        kind = max(choices, key=lambda kind: sum(count[look] for look in allowed(kind)))
        is_used = wanted.all_columns or name in required
        kinds[name] = kind if is_used or set(count) <= allowed(kind) else "text"
    for census in filled:
        _check_cells(census, kinds, spelling, wanted, options)
        absent = set(kinds) - {spelling[name] for name in census.columns}
        if form == "csv" and absent and wanted.all_columns and not wanted.kinds:
            raise InputError(f"{census.path} lacks the column {min(absent)!r}, which other files of the input have")
    dialects, rows = {c.path: c.dialect for c in censuses}, sum(c.rows + c.broken for c in censuses)
    base, width = _libsvm_extent(censuses, options, wanted) if form == "libsvm" else (1, 0)
    return ReadPlan(form, options, kinds, spelling, dialects, rows, base, width, wanted.trim)


def infer_kind(counts: Counter[Look]) -> str:
    present = set(counts) - {Look.EMPTY, Look.MISSING}
    if not present:
        return "number" if counts[Look.MISSING] else "text"
    if Look.CODE in present and Look.FRACTION not in present:
        return "text"
    if kind := next((kind for kind in KINDS if kind != "text" and present <= allowed(kind)), None):
        return kind
    total = sum(counts[look] for look in present)
    kind = next((kind for kind, kin in _KIN.items() if sum(counts[look] for look in kin) >= _MAJORITY * total), "text")
    return "date" if kind == "timestamp" and Look.TIMESTAMP not in present else kind


def _check_cells(
    census: FileCensus, kinds: dict[str, str], spelling: dict[str, str], wanted: Wanted, options: ReadOptions
) -> None:
    for found, tally in census.columns.items():
        name = spelling[found]
        kind = kinds.get(name, "text")
        if kind in ("whole", "number") and name not in wanted.kinds and _has_serial_dates(name, tally):
            log.warning("the column %s looks like a spreadsheet's serial dates, and is read as numbers", name)
        if not (wrong := set(tally.counts) - allowed(kind)):
            continue
        # Leaving out the rows in another notation would bias the rest: an option reads them.
        count = sum(tally.counts[look] for look in wrong)
        is_notation = sum(tally.counts[look] for look in wrong & {Look.ODD_NUMBER, Look.ODD_DATE}) > census.rows / 5
        if is_notation or not wanted.tolerant:
            line, cell = min(tally.first[look] for look in wrong)
            more = f" ({count} such cells)" if count > 1 else ""
            otherwise = "" if name in wanted.kinds else f", or keep the column as text with --read text={found}"
            problem = f"{census.path}, line {line}: {shown(cell)} in column {found!r} is not {NOUNS[kind]}{more}"
            raise InputError(f"{problem}: {_remedy(kind, cell.strip(), options)}{otherwise}")


def _has_serial_dates(name: str, tally: Looks) -> bool:
    """Days since 1900, for the years 1954 to 2064, under a name that speaks of a date."""
    cells = [cell for look, (_, cell) in tally.first.items() if look in (Look.WHOLE, Look.FRACTION)]
    is_named = re.search(r"(?i:date|(^|[\W_])day$)", name)
    return bool(is_named and cells and all(re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", cell) for cell in cells))


def _remedy(kind: str, cell: str, options: ReadOptions) -> str:
    if kind in ("date", "timestamp"):
        return "give the pattern, as in --read date=%d/%m/%Y or --read date=%m/%d/%Y"
    if re.fullmatch(r"-?\d[\d.,'\s]*", cell, re.ASCII) or re.search(r"\d\s\d{3}", cell):
        marks = "--read decimal=, --read thousands=. or --read thousands=, or --read thousands=space"
        return f"say how numbers are written, as in {marks}"
    return "mend the file"


def _libsvm_extent(censuses: Sequence[FileCensus], options: ReadOptions, wanted: Wanted) -> tuple[int, int]:
    zero = next((census for census in censuses if census.zero_line), None)
    base = next(base for base in (options.base, wanted.base, int(zero is None)) if base is not None)
    if base == 1 and zero and not wanted.tolerant:
        raise InputError(f"{zero.path}, line {zero.zero_line}: index 0, where indices start at 1 (see --read base)")
    widest = max(censuses, key=lambda census: census.highest)
    (highest, line), width = widest.highest, wanted.width or options.width
    if width and highest - base >= width:
        problem = f"{widest.path}, line {line}: index {highest} is beyond the width of {width}"
        if wanted.trim:
            log.warning("%s; features that the model never saw are ignored", problem)
        elif not wanted.tolerant:
            raise InputError(problem)
    return base, width or max(1, highest + 1 - base)
