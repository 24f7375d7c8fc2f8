"""Runs on an executor before anything else in the shipped archive, so it imports only the standard library.

Spark puts the archive in a new folder for every application, and numba files compiled code by the path of its source.
Unpacked under a name that follows from its contents, the package is compiled once for each machine and release.
"""

import hashlib
import os
import shutil
import tempfile
import zipfile
from pathlib import Path


def unpacked(archive: str) -> str:
    """The folder of the unpacked package: in the user's cache or, if that cannot be written, beside the archive."""
    name = hashlib.sha256(Path(archive).read_bytes()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "widemargin").absolute()
    try:
        return _unpack(archive, cache / name)
    except OSError:
        return _unpack(archive, Path(archive).absolute().parent / name)


def _unpack(archive: str, folder: Path) -> str:
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=folder.parent)
        try:
            with zipfile.ZipFile(archive) as file:
                file.extractall(draft)
            os.rename(draft, folder)
        except OSError:
            shutil.rmtree(draft)
            if not folder.is_dir():  # or else another worker was first
                raise
    return str(folder / "widemargin")
