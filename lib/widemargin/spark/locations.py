"""Where an input, a store or an output is: at a path, or in the catalog. Needs only the standard library."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from widemargin.core.errors import InputError

_URI = re.compile(r"[a-zA-Z][\w+.-]+:/")
_NAME = re.compile(r"(`[^`]+`|\w+)(\.(`[^`]+`|\w+)){0,2}", re.ASCII)
_FILE_NAME = re.compile(
    r".*\.(delta|parquet|parq|pq|[ctp]sv|tab|txt|data?|(nd)?jsonl?|(lib)?svm|t|gz|bz2|zst|xlsx?|html?)", re.I
)


@dataclass(frozen=True)
class Location:
    """An absolute local path, a URI or a table name."""

    text: str
    is_table: bool = False

    def __str__(self) -> str:
        return self.text

    @property
    def is_plain_path(self) -> bool:
        """Whether Python can open it as it stands."""
        return not self.is_table and not _URI.match(self.text)

    @property
    def local(self) -> Path | None:
        """Its place on this machine's disk, if it has one."""
        if self.text.startswith("file:"):
            return Path(unquote(urlparse(self.text).path))
        return Path(self.text) if self.is_plain_path else None

    @property
    def uri(self) -> str:
        """The path for Spark, which on a cluster would look for a plain one on HDFS."""
        is_own_disk = self.is_plain_path and "DATABRICKS_RUNTIME_VERSION" not in os.environ
        return f"file:{self.text}" if is_own_disk else self.text

    @property
    def sql(self) -> str:
        """Its name in SQL, if it is a Delta table."""
        return self.text if self.is_table else "delta.`" + self.uri.replace("`", "``") + "`"

    def sibling(self, suffix: str) -> "Location":
        quote = "`" if self.is_table and self.text.endswith("`") else ""
        return Location(self.text.removesuffix(quote).rstrip("/") + suffix + quote, self.is_table)


def locate(text: str, spark: Any = None) -> Location:
    """What exists on the disk is a path, and so is a file name. ``schema.table`` is a table.

    A single word is a table if the catalog of ``spark`` has one of that name, and otherwise a path.
    """
    if not text.strip():
        raise InputError("a path or table name is empty")
    if _URI.match(text):
        return Location(text)
    could_be_table = _NAME.fullmatch(text) and not _FILE_NAME.fullmatch(text) and not os.path.exists(text)
    if could_be_table and ("." in text or (spark is not None and spark.catalog.tableExists(text))):
        return Location(text, is_table=True)
    return Location(os.path.abspath(os.path.expanduser(text)))


def has_delta_log(folder: Path) -> bool:
    return any((folder / "_delta_log").glob("*.json"))


def check_delta_place(location: Location, role: str) -> None:
    """Refuse to make a table among other files, which a vacuum of the table would delete."""
    if (path := location.local) is None:
        return
    if path.exists() and not (path / "_delta_log").is_dir() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"the {role} {path} exists and is not a Delta table: name a new or empty folder")
    parent = next(folder for folder in (path, *path.parents) if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"the {role} {path} cannot be written: {parent} is not a folder that you may write to")
