"""A folder of images with one subfolder for each class."""

import os
from pathlib import Path

from widemargin.core.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")


def list_folder(root: Path) -> list[tuple[str, str | None]]:
    """Each file that is not hidden, with the name of the top subfolder that holds it, if any does."""
    found: list[tuple[str, str | None]] = []
    for top in sorted(filter(_is_shown, os.listdir(root))):
        if not (root / top).is_dir():
            found.append((str(root / top), None))
            continue
        for folder, folders, names in os.walk(root / top, onerror=_refuse):
            folders[:] = sorted(filter(_is_shown, folders))
            links = [name for name in folders if os.path.islink(os.path.join(folder, name))]  # reported, not followed
            found += [(os.path.join(folder, name), top) for name in sorted(filter(_is_shown, names + links))]
    return [(_as_text(path), label and _as_text(label)) for path, label in found]


def _as_text(name: str) -> str:
    """A name that is not UTF-8 cannot enter a table. Its file is then reported as one that cannot be opened."""
    return os.fsencode(name).decode(errors="replace")


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _refuse(error: OSError) -> None:
    raise InputError(f"the folder {error.filename} cannot be read: {error.strerror}")
