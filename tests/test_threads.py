"""The thread pool, and the hold on BLAS."""

import pytest
from threadpoolctl import threadpool_info

from widemargin.core.threads import _cores, one_blas_thread, parallel_map, parallel_slices


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_nested_maps_keep_order_and_return_their_cores():
    idle = _cores().idle
    table = parallel_map(lambda i: parallel_map(lambda j: i * j, range(20)), range(20))
    assert table == [[i * j for j in range(20)] for i in range(20)]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda i: 1 / (i - 7), range(50))
    assert _cores().idle == idle


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_slices_cover_the_range_within_their_limit(count):
    parts = parallel_slices(lambda part: list(range(count))[part], count, 1e9, most=30)
    assert [item for part in parts for item in part] == list(range(count))
    assert all(0 < len(part) <= 30 for part in parts)


def test_blas_is_left_as_it_was_found():
    before = blas_threads()
    with one_blas_thread(), one_blas_thread():
        assert min(blas_threads()) == 1
    assert blas_threads() == before
