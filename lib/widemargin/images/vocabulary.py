"""The vocabulary: everything that decides an image's features, learnt once and then stored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from widemargin.core.encoding import decode, encode, stored
from widemargin.core.errors import FormatError, InputError
from widemargin.core.kmeans import Centres, kmeans
from widemargin.core.matrices import Matrix, stack
from widemargin.core.threads import slices
from widemargin.images import descriptors, words

DENSE_VIEWS = ("colour", "texture", "shape", "words", "multiresolution")
SPARSE_VIEWS = ("spatial_pyramid", "proximity")
SIDES = (32, 64, 128)
DEFAULT_WORDS, MAX_WORDS = 200, 2000
#: Pictures are worked on in batches of about this many pixels.
_BATCH_PIXELS = 1 << 17
_LEARNT_DESCRIPTORS = 50_000


@stored("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """The side to which pictures are resized, and the visual words' descriptors."""

    side: int
    n_words: int
    centres: np.ndarray  # fewer than n_words when the pictures had too little variety

    @classmethod
    def learn(
        cls, pictures: Sequence[Image.Image], n_words: int | None = None, side: int | None = None, seed: int = 0
    ) -> "Vocabulary":
        """Cluster the local descriptors of RGB pictures into ``n_words``, by default 200.

        By default ``side`` is the first of 32, 64 and 128 that holds the median picture.
        """
        check_options(n_words, side)
        typical = np.median([max(picture.size) for picture in pictures])
        side = side or next((option for option in SIDES if option >= typical), SIDES[-1])
        rng, found = np.random.default_rng(seed), []
        for part in slices(len(pictures), _BATCH_PIXELS // side**2):
            cells = descriptors.orientation_cells(descriptors.as_batch(pictures[part], side)[1])
            local = np.concatenate(descriptors.local_descriptors(cells))
            found.append(rng.permutation(local)[: _LEARNT_DESCRIPTORS * len(cells) // len(pictures)])
        X = np.concatenate(found)
        n_words = n_words or DEFAULT_WORDS
        return cls(side, n_words, kmeans(X, np.ones(len(X)), n_words, rng, rounds=10))

    def features(self, pictures: Sequence[Image.Image]) -> dict[str, Matrix]:
        """Each view of one or more RGB pictures, with a row for each. :data:`SPARSE_VIEWS` are CSR arrays."""
        parts = [self._batch(pictures[part]) for part in slices(len(pictures), _BATCH_PIXELS // self.side**2)]
        return {name: stack([part[name] for part in parts]) for name in parts[0]}

    def _batch(self, pictures: Sequence[Image.Image]) -> dict[str, Matrix]:
        rgb, grey = descriptors.as_batch(pictures, self.side)
        cells, size = descriptors.orientation_cells(grey), self.n_words
        local, places = descriptors.local_descriptors(cells), descriptors.places(cells)
        found = Centres(self.centres).nearest(local.reshape(-1, local.shape[2])).reshape(len(pictures), -1)
        return {
            "colour": descriptors.colour(rgb, grey),
            "texture": descriptors.texture(grey),
            "shape": descriptors.shape(cells),
            "words": words.word_counts(found, size).toarray(),
            "multiresolution": descriptors.multiresolution(grey),
            "spatial_pyramid": words.spatial_pyramid(found, places, size),
            "proximity": words.proximity(found, places, size),
        }

    @property
    def fingerprint(self) -> str:
        """Features can be compared only when their vocabularies agree on this."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        return encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> "Vocabulary":
        found = decode(data)
        if not isinstance(found, Vocabulary):
            raise FormatError("the data holds something other than a vocabulary")
        return found


def check_options(n_words: int | None, side: int | None) -> None:
    if n_words is not None and n_words not in range(2, MAX_WORDS + 1):
        raise InputError(f"the number of words must be from 2 to {MAX_WORDS}, not {n_words!r}")
    if side is not None and side not in SIDES:
        raise InputError(f"the side must be one of {', '.join(map(str, SIDES))}, not {side!r}")
