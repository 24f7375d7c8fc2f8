"""Every registered estimator runs every case, in memory and on Spark."""

import pytest

from tests.contract.engines import NAMES, InMemory, OnSpark


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture(params=["memory", "spark"])
def engine(request, name):
    return InMemory(name) if request.param == "memory" else OnSpark(name, request.getfixturevalue("spark"))


@pytest.fixture
def on_spark(name, spark):
    return OnSpark(name, spark)
