"""Reading images, and their features against naive implementations."""

import io
import os

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.feature import local_binary_pattern

from widemargin.core.errors import FormatError, InputError
from widemargin.core.matrices import dense
from widemargin.images import descriptors, words
from widemargin.images.folder import list_folder
from widemargin.images.limits import Limits
from widemargin.images.reading import Reader
from widemargin.images.vocabulary import Vocabulary

GREY = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)


def encoded(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def read(source, **limits):
    return Reader(Limits(**limits)).read_all([source])[0]


@pytest.fixture(scope="module")
def pictures():
    photo = Image.fromarray(data.astronaut())
    return [photo.crop((40 * at, 30 * at, 40 * at + 20 + 5 * at, 30 * at + 50)) for at in range(9)]


def test_every_kind_of_grey_gives_the_same_picture():
    plain = Image.fromarray(GREY[0])
    deep, real = Image.fromarray(GREY[0].astype(np.uint16) * 257), Image.fromarray(GREY[0] / np.float32(255))
    files = [encoded(plain.convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    for file in [*files, encoded(deep), encoded(real, "TIFF"), encoded(plain, "BMP")]:
        np.testing.assert_array_equal(read(file), np.dstack([GREY[0]] * 3))


def test_transparency_is_white_and_a_photo_is_turned_upright():
    assert np.min(read(encoded(Image.new("RGBA", (300, 9), (200, 0, 0, 0))))) == 255
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read(encoded(Image.new("CMYK", (40, 20)), "JPEG", exif=exif)).size == (20, 40)


def test_an_unusable_image_gives_its_reason(tmp_path):
    good = encoded(Image.fromarray(GREY[0]))
    (tmp_path / "good.png").write_bytes(good)
    os.mkfifo(tmp_path / "pipe.png")
    assert read((tmp_path / "good.png").as_uri()).size == (32, 32)
    assert read(good[:200]).startswith("damaged image")
    assert read(b"plain text") == "not an image in a supported format"
    assert read(None) == read(b"") == "no image given"
    assert read(good, max_megapixels=0.001) == "more than 0.001 megapixels"
    assert read(good, max_mb=0.0005) == read(str(tmp_path / "good.png"), max_mb=0.0005) == "larger than 0.0005 MB"
    assert read(str(tmp_path / "absent.png")) == "cannot be opened: No such file or directory"
    assert read(str(tmp_path / "pipe.png")) == "cannot be opened: not a regular file"


@pytest.mark.parametrize("limit", [{"rate": 0}, {"timeout": float("nan")}, {"allow_private": "false"}])
def test_bad_limits_are_refused(limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        Limits(**limit)


def test_a_folder_is_labelled_by_its_top_subfolders(tmp_path):
    for name in ("cat/a.png", "cat/young/b.png", "cat/.DS_Store", "_other/c.png", ".git/d.png", "e.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dog").symlink_to(tmp_path / "_other")
    found = [(os.path.basename(path), label) for path, label in list_folder(tmp_path)]
    assert found == [("c.png", "_other"), ("a.png", "cat"), ("b.png", "cat"), ("c.png", "dog"), ("e.png", None)]


def test_word_histograms_match_naive_counts():
    rng = np.random.default_rng(0)
    found, places = rng.integers(5, size=(3, 30)), rng.random((30, 2))
    pairs, pyramid = np.zeros((3, 2, 5, 5)), np.zeros((3, 21, 5))
    for picture, row in enumerate(found):
        for at, (down, right) in enumerate(places):
            others = sorted(set(range(30)) - {at}, key=lambda other: np.hypot(*(places[other] - places[at])))
            for table, r in zip(pairs[picture], words.NEIGHBOURS):
                for other in others[:r]:
                    table[row[at], row[other]] += 1
            for first, side in ((0, 1), (1, 2), (5, 4)):
                pyramid[picture, first + int(down * side) * side + int(right * side), row[at]] += 1
    np.testing.assert_array_equal(words.proximity(found, places, 5).toarray(), pairs.reshape(3, -1))
    np.testing.assert_array_equal(words.spatial_pyramid(found, places, 5).toarray(), pyramid.reshape(3, -1))
    np.testing.assert_array_equal(words.word_counts(found, 5).toarray(), pyramid[:, 0])


def test_the_multiresolution_histogram_matches_a_naive_pyramid():
    for picture, found in zip(GREY, descriptors.multiresolution(GREY)):
        levels = [picture.astype(np.float32)]
        for _ in range(3):
            levels.append(ndimage.gaussian_filter(levels[-1], 1, mode="nearest")[::2, ::2])
        cumulative = [[np.mean(np.rint(level) < edge) for edge in range(16, 257, 16)] for level in levels]
        np.testing.assert_allclose(found, np.diff(cumulative, axis=0).ravel(), atol=1e-6)


def test_texture_matches_patterns_found_one_picture_at_a_time():
    for picture, found in zip(GREY, descriptors.texture(GREY)):
        cell = local_binary_pattern(picture, 8, 1, "uniform")[8:16, 16:24].astype(int)
        np.testing.assert_allclose(found[60:70] ** 2, np.bincount(cell.ravel(), minlength=10) / 64, atol=0.04)


def test_shape_sees_the_direction_of_a_gradient_whatever_the_brightness():
    ramp = np.tile(4 * np.arange(32, dtype=np.uint8), (32, 1))
    found = descriptors.shape(descriptors.orientation_cells(np.array([ramp, ramp.T, ramp[:, ::-1], ramp + 100])))
    assert found.reshape(4, 64, 12).sum(axis=1).argmax(axis=1).tolist() == [0, 3, 6, 0]
    np.testing.assert_allclose(found[0], found[3], atol=1e-4)


@pytest.mark.parametrize("side", [None, 32, 128])
def test_a_stored_vocabulary_gives_a_picture_the_same_features_alone(pictures, side):
    vocabulary = Vocabulary.learn(pictures, 12, side)
    assert vocabulary.side == (side or 64)
    together = vocabulary.features(pictures)
    for name, alone in Vocabulary.from_bytes(vocabulary.to_bytes()).features(pictures[4:5]).items():
        np.testing.assert_allclose(dense(alone)[0], dense(together[name])[4], atol=1e-6, err_msg=name)
    with pytest.raises(FormatError, match="truncated"):
        Vocabulary.from_bytes(vocabulary.to_bytes()[:-40])


def test_one_blank_pixel_has_finite_features():
    blank = [Image.new("RGB", (1, 1))]
    assert all(np.isfinite(dense(view)).all() for view in Vocabulary.learn(blank).features(blank).values())
