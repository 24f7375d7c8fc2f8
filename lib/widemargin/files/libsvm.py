"""LIBSVM text: ``label [qid:n] index:value ... [# comment]``."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.files.listing import File
from widemargin.files.options import MAX_WIDTH, ReadOptions
from widemargin.files.records import Broken, Records, line_batches, shown

LABEL, FEATURES = "label", "features"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?"
_PAIR = rf"^\d{{1,10}}:{_NUMBER}$"


def records(file: File, options: ReadOptions) -> Iterator[Records]:
    for batch in line_batches(file, options.encoding):
        rows = [(line, *parts) for line, text in batch if (parts := _label_and_pairs(text))]
        if rows:
            yield _parse(*zip(*rows))


def _label_and_pairs(text: str) -> tuple[str, str] | None:
    words = text.partition("#")[0].split(None, 1)
    if not words:
        return None
    pairs = words[1].rstrip() if len(words) > 1 else ""
    return words[0], "".join(pairs.split(None, 1)[1:]) if pairs.startswith("qid:") else pairs


def _parse(lines: tuple[int, ...], labels: tuple[str, ...], texts: tuple[str, ...]) -> Records:
    split = pc.ascii_split_whitespace(pa.array([text or None for text in texts], pa.string()))
    tokens, row = split.flatten(), pc.list_parent_indices(split).to_numpy()
    valid = pc.match_substring_regex(tokens, _PAIR)
    halves = pc.split_pattern(pc.if_else(valid, tokens, "0:0"), ":")
    indices = pc.list_element(halves, 0).cast(pa.int64()).to_numpy()
    values = pc.ascii_ltrim(pc.list_element(halves, 1), "+").cast(pa.float64()).to_numpy()

    token = np.arange(len(row))
    if ((np.diff(indices) < 0) & (np.diff(row) == 0)).any():
        token = np.lexsort((indices, row))
        indices, values = indices[token], values[token]
    repeated = np.append(False, (np.diff(indices) == 0) & (np.diff(row) == 0))[: len(row)]
    causes: dict[int, str] = {}
    for cause, wrong in (
        ("repeats an index", repeated),
        (f"has an index above the limit of {MAX_WIDTH - 1}", indices >= MAX_WIDTH),
        ("is too large a value", np.isinf(values)),
        ("is not index:number", ~valid.to_numpy(zero_copy_only=False)[token]),
    ):
        faulty, first = np.unique(row[wrong], return_index=True)
        causes |= {int(at): f"{shown(tokens[one].as_py())} {cause}" for at, one in zip(faulty, token[wrong][first])}
    label = pa.array(labels, pa.string())
    for at in np.flatnonzero(~pc.match_substring_regex(label, f"^{_NUMBER}$").to_numpy(zero_copy_only=False)):
        causes[int(at)] = f"the label {shown(labels[at])} is not a number"

    kept = np.ones(len(lines), bool)
    kept[list(causes)] = False
    offsets = np.append(0, np.cumsum(np.bincount(row, minlength=len(lines))[kept]))
    broken = [Broken(lines[at], causes[at], f"{labels[at]} {texts[at]}") for at in sorted(causes)]
    pairs = offsets, indices[kept[row]], values[kept[row]]
    return Records({LABEL: label.filter(kept)}, np.array(lines)[kept], broken, pairs)
