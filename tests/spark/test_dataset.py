"""The Spark engine against the in-memory one."""

import os

import numpy as np
import pytest
from pyspark import TaskContext
from pyspark.sql import functions as F

from tests.contract.engines import blobs, frame
from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import BudgetError
from widemargin.spark import training
from widemargin.spark.engine import parcels
from widemargin.spark.frames import frame_dataset, frame_layout

X, y = blobs(25_000)


@pytest.fixture(scope="module")
def source(spark):
    rows = frame(spark, X, y).coalesce(1)
    with frame_dataset(rows, frame_layout(rows, "label")) as dataset:
        yield dataset


def jobs_of(spark, action):
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", group := f"counted-{os.urandom(4).hex()}")
    try:
        action()
    finally:
        spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))


def test_a_fold_sees_every_row_once_and_counts_as_one_pass(source):
    before = source.passes
    total, rows = source.map(lambda block: block.weighted(2)).fold(lambda block: (block.w @ block.X, len(block)))
    np.testing.assert_allclose(total, 2 * X.sum(axis=0))
    assert (rows, source.passes) == (len(y), before + 1)


def test_one_partition_is_spread_over_the_cores(source):
    source.fold(len)
    assert source.fold(lambda _: {TaskContext.get().partitionId()}, lambda parts: set().union(*parts)) == {0, 1}


def test_the_driver_merges_a_bounded_number_of_partials(spark):
    rows, driver = frame(spark, X, y).repartition(18), os.getpid()
    with frame_dataset(rows, frame_layout(rows, "label")) as dataset:
        dataset._blocks.slots = 18

        def merge(parts):
            return sum(part[0] for part in parts), len(parts) if os.getpid() == driver else None

        assert dataset.fold(lambda block: (len(block), None), merge) == (len(y), 2)


def test_run_keeps_the_order_of_items_and_ships_large_state(source):
    large = np.arange(5_000_000.0)
    results = source.run(lambda item: (large[item:], os.getpid()), [3, 4_999_999, 4_000_000])
    assert [(values[0], values[-1]) for values, _ in results] == [(n, 4_999_999) for n in (3, 4_999_999, 4_000_000)]
    assert os.getpid() not in {pid for _, pid in results}
    assert source.run(lambda _: os.getpid(), [0]) == [os.getpid()]


@pytest.mark.parametrize("task_rows", [500_000, 5_000], ids=["collected", "streamed"])
def test_groups_get_the_rows_that_they_get_in_memory(source, task_rows, monkeypatch):
    monkeypatch.setattr("widemargin.spark.engine.dataset._GROUP_TASK_ROWS", task_rows)
    source.fold(len)

    def route(block):
        return [(group, np.flatnonzero(block.X[:, 0] > group)) for group in (0, 1, 5, 6, 7, 1000)]

    def solve(group, block):
        return group, block.key.tolist(), block.X.sum()

    assert source.solve_groups(route, solve) == MemoryDataset.of_arrays(X, y).solve_groups(route, solve)


def test_our_errors_on_executors_surface_as_themselves(source):
    def refuse(*_):
        raise BudgetError("too large")

    calls = [lambda: source.fold(refuse), lambda: source.run(refuse, [0, 1]), lambda: source.solve_groups(refuse, max)]
    for call in calls:
        with pytest.raises(BudgetError, match=r"^too large$"):
            call()


def test_parcels_reach_the_partition_that_they_name(spark):
    addressed = spark.range(40).select(F.col("id").cast("int").alias("address"))
    placed = parcels.deliver(addressed, 7).select("address", F.spark_partition_id()).collect()
    assert sorted(map(tuple, placed)) == [(address, address % 7) for address in range(40)]


def test_a_fit_leaves_no_cache_and_its_jobs_do_not_grow_with_rows(spark):
    cached, jobs = spark.sparkContext._jsc.getPersistentRDDs().size(), []
    for rows in (22_000, 220_000):
        table = frame(spark, *blobs(rows)).repartition(2).localCheckpoint()
        jobs.append(jobs_of(spark, lambda table=table: training.fit("scm", table, {"n_components": 30})))
    assert 0 < jobs[1] <= jobs[0]
    assert spark.sparkContext._jsc.getPersistentRDDs().size() <= cached + 2  # the checkpoints
