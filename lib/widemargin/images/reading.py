"""From a path, an address or a file's bytes to a small RGB picture."""

import io
import os
import stat
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from widemargin.images.download import Downloader
from widemargin.images.limits import Limits, UnusableImage

#: No side of a picture is kept longer than this.
LARGEST_SIDE = 128
#: Pillow's other formats are rare, and some of them run outside programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_DOWNLOAD_THREADS = 4


class Reader:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._downloader = limits, Downloader(limits)

    def read_all(self, sources: Sequence[str | bytes | None]) -> list[Image.Image | str]:
        """For each source its picture, or the reason why it has none."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata, and about sizes that the limits govern
            if not any(map(is_address, sources)):
                return list(map(self._read, sources))
            with ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
                return list(pool.map(self._read, sources))

    def _read(self, source: str | bytes | None) -> Image.Image | str:
        try:
            if not source:
                raise UnusableImage("no image given")
            if isinstance(source, str):
                source = self._downloader.get(source) if is_address(source) else self._file(source)
            self._limits.check_size(len(source))
            return self._decode(source)
        except UnusableImage as error:
            return str(error)

    def _file(self, path: str) -> bytes:
        if "://" in path and not path.startswith("file:"):
            raise UnusableImage("neither a file path nor an http or https address")
        try:
            path = url2pathname(urlsplit(path).path) if path.startswith("file:") else path
            found = os.stat(path)
            if not stat.S_ISREG(found.st_mode):  # reading a pipe or a device might never end
                raise OSError("not a regular file")
            if found.st_size <= self._limits.max_bytes:
                with open(path, "rb") as file:
                    return file.read(found.st_size)
        except (OSError, ValueError) as error:
            raise UnusableImage(f"cannot be opened: {getattr(error, 'strerror', None) or error}") from error
        raise self._limits.too_large

    def _decode(self, data: bytes) -> Image.Image:
        too_large = UnusableImage(f"more than {self._limits.max_megapixels:g} megapixels")
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            if image.width * image.height <= self._limits.max_megapixels * 1e6:
                image.draft(None, (2 * LARGEST_SIDE, 2 * LARGEST_SIDE))  # a JPEG decodes faster at a smaller scale
                ImageOps.exif_transpose(image, in_place=True)
                return _small_rgb(image)
        except Image.DecompressionBombError as error:
            raise too_large from error
        except UnidentifiedImageError as error:
            raise UnusableImage("not an image in a supported format") from error
        except Exception as error:  # Pillow's decoders raise many kinds
            raise UnusableImage(f"damaged image: {error}") from error
        raise too_large


def is_address(source: str | bytes | None) -> bool:
    return isinstance(source, str) and source[:8].lower().startswith(("http://", "https://"))


def _small_rgb(image: Image.Image) -> Image.Image:
    """Transparent parts become white, and deep grey is scaled to 8 bits where Pillow would clip it."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32))
        top = max(1.0 if image.mode == "F" else 65535.0, values.max())
        image = Image.fromarray(np.rint(values.clip(0) * (255 / top)).astype(np.uint8))
    size = min(image.width, LARGEST_SIDE), min(image.height, LARGEST_SIDE)
    if not image.has_transparency_data:
        return image.convert("RGB").resize(size, Image.Resampling.BILINEAR)
    small = image.convert("RGBA").resize(size, Image.Resampling.BILINEAR)
    return Image.alpha_composite(Image.new("RGBA", size, "white"), small).convert("RGB")
