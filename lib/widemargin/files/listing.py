"""Which files an input names, what format they have, and how one is opened."""

import glob
import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import pyarrow as pa

from widemargin.core.errors import InputError
from widemargin.core.progress import log
from widemargin.files.options import FORMATS

SUFFIXES = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
#: Downloads and copies that are still under way.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", "._copying_")
#: A line may hold this many bytes.
MAX_LINE = 16 << 20


@dataclass(frozen=True)
class File:
    """A file on a disk that this process can read, unless it comes with its ``content``."""

    path: str
    size: int
    modified: int  # milliseconds since 1970
    content: bytes | None = field(default=None, repr=False, compare=False)

    def open(self) -> io.BufferedReader:
        """The file's bytes, unpacked."""
        codec = COMPRESSIONS.get(PurePosixPath(self.path).suffix.lower())
        return io.BufferedReader(pa.input_stream(self._source, compression=codec))

    def lines(self, encoding: str) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), "utf-8-sig" if encoding == "utf-8" else encoding) as text:
            while line := text.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise InputError(f"{self.path} has a line longer than the limit of {MAX_LINE >> 20} MiB")
                yield line

    def digest(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    @property
    def _source(self) -> "pa.NativeFile | pa.Buffer":
        return pa.OSFile(self.path) if self.content is None else pa.py_buffer(self.content)


def is_data(name: str) -> bool:
    """Whether a file or folder inside an input folder counts. Spark hides the same names."""
    return (not name.startswith((".", "_", "~$")) or "=" in name) and not name.lower().endswith(_UNFINISHED)


def list_files(path: str) -> list[File]:
    """The local file, the files below the folder, or the matches of the pattern."""
    matches = [path] if os.path.exists(path) else sorted(glob.glob(path))
    if not matches and not (re.search(r"[*?]", path) and os.path.isdir(re.split(r"/[^/]*[*?]", path)[0])):
        raise InputError(f"{path} does not exist")
    found = []
    for match in matches:
        if not os.path.isdir(match):
            found += [match] if match == path or is_data(os.path.basename(match)) else []
        for folder, folders, names in os.walk(match):
            if "_delta_log" in folders:
                raise InputError(f"{folder} is a Delta table, whose files cannot be read one by one")
            folders[:] = sorted(filter(is_data, folders))
            found += [os.path.join(folder, name) for name in sorted(filter(is_data, names))]
    return [File(name, (stat := os.stat(name)).st_size, stat.st_mtime_ns // 10**6) for name in found]


def named_format(path: str) -> str | None:
    """The format that a file's name states."""
    name = PurePosixPath(path.lower())
    return SUFFIXES.get((name.with_suffix("") if name.suffix in COMPRESSIONS else name).suffix)


def one_format(files: Sequence[File], given: str | None) -> tuple[str | None, list[File]]:
    """The files' format, if it was given or their names state it, and the files that have it.

    Beside files whose names state a format, others are notes and are left out.
    """
    formats = {file.path: named_format(file.path) for file in files}
    stated = sorted({name for name in formats.values() if name})
    if len(stated) > 1 and given not in stated:
        raise InputError(f"the input mixes {' and '.join(stated)} files: choose with --read format={stated[0]}")
    chosen = given or next(iter(stated), None)
    if chosen not in stated:
        return chosen, list(files)
    if others := [path for path, name in formats.items() if name != chosen]:
        log.warning("files that are not named as %s are left out: %d, such as %s", chosen, len(others), others[0])
    return chosen, [file for file in files if formats[file.path] == chosen]


def sniffed_format(file: File) -> str:
    """The format of a file whose name states none."""
    with file.open() as stream:
        head = stream.read(1 << 16)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file.path} is a workbook or a zip archive: save it as one of {', '.join(FORMATS)}")
    if re.match(rb"(\xef\xbb\xbf)?\s*\{", head):
        return "jsonl"
    return "libsvm" if re.search(rb"^[-+.\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(\s|$)", head, re.M) else "csv"
