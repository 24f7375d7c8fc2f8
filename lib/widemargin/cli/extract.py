"""Turn a folder or a table of images into a table of feature views."""

from typing import TYPE_CHECKING, Any

from widemargin.cli.options import MODE, READ, Job, Option
from widemargin.cli.stores import check_input
from widemargin.core.errors import InputError
from widemargin.core.progress import log, phase
from widemargin.images.limits import Limits
from widemargin.spark.locations import Location, locate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from widemargin.images.vocabulary import Vocabulary

_VOCABULARY, _SET_ASIDE = "_vocabulary", "_set_aside"

OPTIONS = [
    Option("input", "IMAGES", "a folder with a subfolder for each class, or a table of images", required=True),
    Option("output", "DEST", "a Delta table's path or name, or a .parquet file", required=True),
    Option("column", "COL", "a table's paths, http(s) addresses or bytes (default: content, path, url or image)"),
    Option("vocabulary", "SRC", f"the DEST{_VOCABULARY} of an earlier run, to give new images the same features"),
    Option("words", "N", "the size of a new vocabulary (default: 200)", int),
    Option("side", "PIXELS", "a new vocabulary's picture size: 32, 64 or 128 (default: by the images)", int),
    Option("max-mb", "MB", "set larger files aside", float, default=Limits.max_mb),
    Option("max-megapixels", "N", "set larger pictures aside", float, default=Limits.max_megapixels),
    Option("timeout", "SECONDS", "the time for one download", float, default=Limits.timeout),
    Option("rate", "N", "the most requests a second, over the whole job", float, default=Limits.rate),
    Option("allow-private", "", "let downloads reach private and loopback addresses", bool, default=False),
    READ,
    MODE,
]


def run(job: Job) -> dict[str, Any]:
    check_input(job.input)
    limits = Limits(job.max_mb, job.max_megapixels, job.timeout, job.rate, job.allow_private)
    from pyspark import StorageLevel
    from pyspark.sql import functions as F

    from widemargin.files.listing import named_format
    from widemargin.files.options import read_options
    from widemargin.images.table import REASON, VIEWS
    from widemargin.images.vocabulary import check_options
    from widemargin.spark.extract import extract, image_folder
    from widemargin.spark.inputs.readers import read
    from widemargin.spark.memory_frame import on_spark
    from widemargin.spark.outputs.writers import check_destination, write
    from widemargin.spark.session import session

    check_options(job.words, job.side)
    if named_format(job.output) not in (None, "parquet"):
        raise InputError(f"the output {job.output} cannot hold arrays: name a Delta table or a .parquet file")
    check_destination(job.output, job.mode, [job.input, *filter(None, [job.vocabulary])])
    output = locate(job.output, session())
    aside = output.sibling(_SET_ASIDE)
    check_destination(aside.text, "overwrite", [job.input])
    images = image_folder(session(), job.input)
    if images is None:
        images = on_spark(read(job.input, options=read_options(job.read)).frame)
    vocabulary = _vocabulary(job, images, limits, output.sibling(_VOCABULARY))
    rows = extract(images, vocabulary, job.column, limits).persist(StorageLevel.DISK_ONLY)  # one download for each
    try:
        with phase("extracting"):
            tally = rows.groupBy(REASON).count().orderBy(F.desc("count"), REASON).collect()
        counts = {row[0]: row[1] for row in tally}
        usable = counts.pop(None, 0)
        if counts and not usable:
            raise InputError(f"no image could be read: {next(iter(counts))}")
        with phase("writing"):
            write(rows.where(F.col(REASON).isNull()).drop(REASON), job.output, job.mode)
            if counts or (job.mode != "append" and _table(aside) is not None):
                unusable = rows.where(F.col(REASON).isNotNull()).drop(*VIEWS.names)
                write(unusable, aside.text, "append" if job.mode == "append" else "overwrite")
    finally:
        rows.unpersist()
    if counts:
        log.warning(
            "%d images were set aside in %s, most often as: %s", sum(counts.values()), aside, next(iter(counts))
        )
    places = {"output": output.text, "vocabulary": output.sibling(_VOCABULARY).text}
    return {"rows": usable, "set_aside": sum(counts.values()), "views": VIEWS.names} | places


def _vocabulary(job: Job, images: "DataFrame", limits: Limits, home: Location) -> "Vocabulary":
    """The one beside the output is never replaced, since stored models may depend on it."""
    from widemargin.spark.extract import learn_vocabulary, read_vocabulary, vocabulary_frame
    from widemargin.spark.inputs.readers import read
    from widemargin.spark.memory_frame import on_spark
    from widemargin.spark.outputs.writers import check_destination, write

    check_destination(home.text, "append")
    kept = None if (table := _table(home)) is None else read_vocabulary(table)
    vocabulary = read_vocabulary(on_spark(read(job.vocabulary).frame)) if job.vocabulary else kept
    if vocabulary is None:
        vocabulary = learn_vocabulary(images, job.column, job.words, job.side, limits)
    elif job.words not in (None, vocabulary.n_words) or job.side not in (None, vocabulary.side):
        raise InputError(
            f"the vocabulary {job.vocabulary or home} has {vocabulary.n_words} words and a side of {vocabulary.side}: "
            "to learn another, name a new output and no vocabulary"
        )
    if kept is None:
        write(vocabulary_frame(images.sparkSession, vocabulary), home.text)
    elif kept.fingerprint != vocabulary.fingerprint:
        raise InputError(f"{job.output} belongs to the vocabulary {home}, not {job.vocabulary}: name a new output")
    return vocabulary


def _table(location: Location) -> "DataFrame | None":
    from widemargin.spark.delta.table import DeltaTable
    from widemargin.spark.session import session

    return DeltaTable(session(), location).read_if_present()
