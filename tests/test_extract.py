"""From image files to a stored model and its predictions, through the commands."""

import numpy as np
from PIL import Image

from tests.commands import refused, run
from tests.image_server import serving
from widemargin.images.limits import Limits
from widemargin.images.reading import Reader
from widemargin.images.table import VIEWS


def stripes(kind, rng):
    """Grey, RGB or RGBA, in any size."""
    down, right = np.indices(rng.integers(20, 60, 2))
    wave = np.sin({"across": down, "upright": right}[kind] * rng.uniform(0.6, 1) + rng.uniform(0, 6))
    picture = Image.fromarray((120 + 80 * wave + rng.normal(0, 10, wave.shape)).clip(0, 255).astype(np.uint8))
    return picture.convert(str(rng.choice(["L", "RGB", "RGBA"])))


def fill(folder, count, seed):
    rng = np.random.default_rng(seed)
    for kind in ("across", "upright"):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            stripes(kind, rng).save(folder / kind / f"é {number}%.png")
    return folder


def test_a_folder_becomes_a_model_that_classifies_new_images(spark, tmp_path):
    old, new, views = fill(tmp_path / "old", 12, 0), fill(tmp_path / "new", 4, 1), tmp_path / "views"
    (old / "across" / "notes.png").write_text("not a picture")
    first = run("extract", input=old, output=views, words=10)
    assert (first["rows"], first["set_aside"]) == (24, 1)
    (aside,) = spark.read.format("delta").load(f"{views}_set_aside").collect()
    assert tuple(aside) == (str(old / "across/notes.png"), "across", "not an image in a supported format")

    model, new_views = {"store": tmp_path / "store", "name": "stripes"}, tmp_path / "new.parquet"
    run("train", input=views, algorithm="mkl", **model)
    run("extract", input=new, output=new_views, vocabulary=first["vocabulary"])
    assert run("evaluate", input=new_views, **model)["accuracy"] == 1

    assert "exists" in refused("extract", input=new, output=views)
    assert "has 10 words" in refused("extract", input=new, output=views, mode="append", words=20)
    run("extract", input=new, output=views, mode="append")
    grown = spark.read.format("delta").load(str(views))
    assert grown.count() == 32
    assert grown.schema["words"].metadata == spark.read.parquet(str(new_views)).schema["words"].metadata != {}


def test_addresses_paths_and_bytes_give_the_same_views(spark, tmp_path):
    from widemargin.spark.extract import extract, image_folder, learn_vocabulary

    folder = fill(tmp_path / "images", 3, 0)
    file, contents = folder / "across" / "é 0%.png", image_folder(spark, f"file:{folder}")
    assert sorted(row.label for row in contents.select("label").collect()) == ["across"] * 3 + ["upright"] * 3
    vocabulary = learn_vocabulary(contents, n_words=6)
    with serving(file.read_bytes()) as server:
        sources = [f"{server.url}/image", str(file), f"{server.url}/absent", None]
        table = spark.createDataFrame(list(enumerate(sources)), "id int, url string")
        assert "not public" in extract(table, vocabulary).where("id = 0").first().reason
        assert server.requests == []
        rows = sorted(extract(table, vocabulary, limits=Limits(allow_private=True)).collect(), key=lambda row: row.id)
    assert [row.reason for row in rows] == [None, None, "HTTP status 404", "no image given"]
    assert rows[2].proximity is rows[2].shape is None
    expected = vocabulary.features(Reader(Limits()).read_all([str(file)]))
    for row in [*rows[:2], extract(contents, vocabulary).where("path like '%across/é 0%'").first()]:
        for name in VIEWS.names:
            found = row[name].toArray() if hasattr(row[name], "toArray") else row[name]
            np.testing.assert_allclose(found, (expected[name] * np.ones(1)).sum(axis=0), atol=1e-6)
