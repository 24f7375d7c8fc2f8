"""Colour, texture, shape and local descriptors of a batch of square pictures. The first axis is always the picture."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2ycbcr
from skimage.feature import local_binary_pattern
from skimage.filters import gaussian

from widemargin.core.jit import jit

ORIENTATIONS = 12
#: A local descriptor covers this many cells a side, and one starts at every second cell.
_PATCH, _STRIDE = 4, 2
_PATTERNS = 10  # rotation-invariant uniform patterns of 8 neighbours
_GREY_BINS, _PYRAMID_LEVELS = 16, 4


def as_batch(pictures: Sequence[Image.Image], side: int) -> tuple[np.ndarray, np.ndarray]:
    """RGB of shape (n, side, side, 3) and grey of shape (n, side, side), both uint8."""
    resized = [picture.resize((side, side), Image.Resampling.BICUBIC).tobytes() for picture in pictures]
    rgb = np.frombuffer(b"".join(resized), np.uint8).reshape(-1, side, side, 3)
    return rgb, np.asarray(Image.fromarray(rgb.reshape(-1, side, 3)).convert("L")).reshape(-1, side, side)


def colour(rgb: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Where the light and the colours are (16×16 luma, 4×4 chroma), and the roots of a 4×4×4 RGB histogram."""
    chroma = (rgb2ycbcr(_pool(rgb, 4) / 255)[..., 1:] - 128).round(2) / 64
    coarse = rgb >> 6
    shares = _cell_histograms(coarse[..., 0] << 4 | coarse[..., 1] << 2 | coarse[..., 2], 64, 1)
    return _joined(_pool(grey, 16) / 255, chroma, 3 * np.sqrt(shares))


def texture(grey: np.ndarray) -> np.ndarray:
    """Roots of histograms of local binary patterns: in 4×4 cells, and in 2×2 cells at half the resolution."""
    halved = np.rint(_pool(grey, grey.shape[1] // 2)).astype(np.uint8)
    return np.sqrt(_joined(*(_cell_histograms(_patterns(g), _PATTERNS, n) for g, n in ((grey, 4), (halved, 2)))))


def orientation_cells(grey: np.ndarray) -> np.ndarray:
    """Gradient strength by cell and direction, of shape (n, cells, cells, ORIENTATIONS)."""
    side = grey.shape[1]
    padded = np.pad(grey, ((0, 0), (1, 1), (1, 1)), "edge").astype(np.float32) / 255
    down, right = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    direction = np.arctan2(down, right) * np.float32(ORIENTATIONS / (2 * np.pi)) + ORIENTATIONS
    count = min(32, side // 2)
    cells = np.zeros((len(grey), count + 2, count + 2, ORIENTATIONS), np.float32)
    _vote(np.sqrt(down * down + right * right) * np.float32((count / side) ** 2), direction, side // count, cells)
    return cells[:, 1:-1, 1:-1]


def shape(cells: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients in 8×8 blocks, each measured against its neighbourhood's contrast."""
    blocks = _pool(cells, 8)
    contrast = ndimage.uniform_filter(blocks.sum(axis=3, keepdims=True), (1, 3, 3, 1))
    return _joined(np.sqrt(blocks / (contrast + 0.02)))


def local_descriptors(cells: np.ndarray) -> np.ndarray:
    """Dense descriptors in the manner of RootSIFT, of shape (n, places, length). Flat patches stay near zero."""
    windows = sliding_window_view(np.sqrt(cells), (_PATCH, _PATCH), axis=(1, 2))[:, ::_STRIDE, ::_STRIDE]
    patches = np.moveaxis(windows, 3, 5).reshape(len(cells), -1, _PATCH * _PATCH * ORIENTATIONS)
    return patches / np.sqrt(np.einsum("ijk,ijk->ij", patches, patches) + 0.2)[..., None]


def places(cells: np.ndarray) -> np.ndarray:
    """The centre of each local descriptor, as (down, right) in [0, 1)."""
    count = cells.shape[1]
    line = (np.arange(0, count - _PATCH + 1, _STRIDE) + _PATCH / 2) / count
    return np.stack(np.meshgrid(line, line, indexing="ij"), axis=-1).reshape(-1, 2)


def multiresolution(grey: np.ndarray) -> np.ndarray:
    """The differences between cumulative intensity histograms at consecutive levels of a Gaussian pyramid."""
    level, cumulative = grey.astype(np.float32), []
    for depth in range(_PYRAMID_LEVELS):
        if depth:
            level = gaussian(level, (0, 1, 1), preserve_range=True)[:, ::2, ::2]
        bins = np.rint(level).astype(np.uint8) // (256 // _GREY_BINS)
        cumulative.append(_cell_histograms(bins, _GREY_BINS, 1).cumsum(axis=1))
    return _joined(*np.diff(cumulative, axis=0))


@jit
def _vote(strength: np.ndarray, direction: np.ndarray, size: int, cells: np.ndarray) -> None:
    """Share each pixel's gradient between the two nearest directions and the four nearest cells, which have a rim."""
    for n in range(len(strength)):
        for i in range(strength.shape[1]):
            down = (i + 0.5) / size + 0.5
            top = int(down)
            for j in range(strength.shape[2]):
                right, turn = (j + 0.5) / size + 0.5, direction[n, i, j]
                left, first = int(right), int(turn)
                for a in range(2):
                    for b in range(2):
                        vote = strength[n, i, j] * (1 - abs(down - top - a)) * (1 - abs(right - left - b))
                        cells[n, top + a, left + b, first % ORIENTATIONS] += vote * (1 + first - turn)
                        cells[n, top + a, left + b, (first + 1) % ORIENTATIONS] += vote * (turn - first)


def _patterns(grey: np.ndarray) -> np.ndarray:
    """One call serves the batch: the pictures are stacked into a tall one, each inside its own rim."""
    padded = np.pad(grey, ((0, 0), (1, 1), (1, 1)), "edge")
    codes = local_binary_pattern(padded.reshape(-1, padded.shape[2]), 8, 1, "uniform")
    return codes.reshape(padded.shape)[:, 1:-1, 1:-1].astype(np.uint8)


def _cell_histograms(codes: np.ndarray, bins: int, count: int) -> np.ndarray:
    """The share of each code in each of count × count cells, of shape (n, cells × bins)."""
    pictures, side, _ = codes.shape
    line, width = np.arange(side) * count // side, count * count * bins
    index = codes + (line[:, None] * count + line) * bins + np.arange(pictures)[:, None, None] * width
    return np.bincount(index.ravel(), minlength=pictures * width).reshape(pictures, width) * (count / side) ** 2


def _pool(values: np.ndarray, count: int) -> np.ndarray:
    """Means over count × count cells."""
    step = values.shape[1] // count
    rows = sum(values[:, at::step].astype(np.float32) for at in range(step))
    return np.asarray(sum(np.asarray(rows)[:, :, at::step] for at in range(step))) / step**2


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=np.float32)
