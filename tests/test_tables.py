"""From a table's columns to numbers."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import widemargin
from widemargin.core.encoding import decode, encode
from widemargin.core.errors import InputError
from widemargin.core.matrices import dense, is_sparse
from widemargin.tables.arrays import VECTOR, array_rows, narrowest
from widemargin.tables.census import MAX_CATEGORIES, choose_layout, merge_censuses, table_layout, take_census
from widemargin.tables.layout import reasons


def raw_table(rows=300, seed=0):
    """A table as people have them, whose label follows from a string and a number."""
    rng = np.random.default_rng(seed)
    city, income = rng.choice(["Oslo", "Lima", "Pune", None], rows), rng.normal(size=rows)
    table = pd.DataFrame(
        {
            "row_id": rng.permutation(rows) * 1000,
            "token": [f"t{number}" for number in range(rows)],
            "city": city,
            "income": np.where(rng.random(rows) < 0.03, np.nan, income),
            "visits": rng.integers(0, 9, rows),
            "member": rng.random(rows) < 0.5,
            "joined": [datetime.date(2020, 1, 1) + datetime.timedelta(int(n)) for n in rng.integers(0, 900, rows)],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), "s"),
            "taste": list(rng.normal(size=(rows, 2))),
        }
    )
    return table, ((city == "Oslo") | (income > 1)).astype(int)


def test_a_raw_dataframe_is_learnt_stored_and_scored(tmp_path):
    (table, y), (fresh, truth) = raw_table(600), raw_table(seed=1)
    widemargin.KernelSVC(C=10).fit(table, y).save(tmp_path / "model")
    model = widemargin.load(tmp_path / "model")
    assert model.summary_["left_out"] == dict.fromkeys(["row_id", "token"], "it looks like a row id")
    assert model.score(fresh.drop(columns="token"), truth) > 0.9
    strange = fresh.assign(city="Quito", visits=None, joined=None)
    assert np.isfinite(model.partial_fit(strange, truth).decision_function(strange)).all()


def test_a_numeric_dataframe_is_the_matrix_that_it_holds():
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    named, plain = widemargin.KernelSVC().fit(table, y), widemargin.KernelSVC().fit(X, y)
    np.testing.assert_allclose(named.decision_function(table), plain.decision_function(X), atol=1e-6)
    assert named.support_.tolist() == plain.support_.tolist()
    assert (named.feature_names_in_.tolist(), named.n_features_in_) == (["a", "b", "c"], 3)


def test_each_kind_of_column_has_the_stated_encoding():
    table = pa.table(
        {
            "n": [0, None, 4],
            "d": [Decimal("1.5"), Decimal("2"), Decimal("0")],
            "b": [True, False, True],
            "s": ["y", None, "x"],
            "t": [datetime.date(1970, 1, 1), datetime.date(1970, 1, 8), datetime.date(1970, 1, 2)],
            "a": [[[1], [2]], [[3], [4]], [[5], [6]]],
        }
    )
    layout = decode(encode(table_layout(table)))
    X, views = layout.matrix(table), layout.views
    assert X[:, views["n"]].tolist() == [[0, 0], [2, 1], [4, 0]]
    assert X[:, [*views["d"], *views["b"]]].tolist() == [[1.5, 1], [2, 0], [0, 1]]
    assert X[:, views["s"]].tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    days = np.array([0, 7, 1])
    waves = [wave(2 * np.pi * days / period) for period in (365.2425, 7) for wave in (np.sin, np.cos)]
    np.testing.assert_allclose(X[:, views["t"]], np.column_stack([days, *waves]), atol=1e-3)
    assert (X[:, views["a"]].ravel().tolist(), layout.arrays) == ([1, 2, 3, 4, 5, 6], {"a": (2, 1)})
    unseen = table.set_column(3, "s", pa.array(["z", "x", "z"]))
    assert layout.matrix(unseen)[:, views["s"]].tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]


def test_ids_are_left_out_unless_named_and_measurements_stay():
    rng = np.random.default_rng(0)
    cents, late = rng.permutation(10**6)[:500], rng.random(500)
    table = pa.table({"n": np.arange(500), "userId": cents, "paid": cents, "late": late, "blob": [b""] * 500})
    assert table_layout(table).names == ["paid", "late"]
    assert table_layout(table, ["n", "userId"]).names == ["n", "userId"]
    with pytest.raises(InputError, match="blob cannot be a feature: its type binary"):
        table_layout(table, ["blob"])


def test_many_categories_stay_bounded():
    rng = np.random.default_rng(0)
    table = pa.table({"skewed": rng.zipf(1.3, 50_000).astype(str), "flat": rng.integers(0, 9000, 50_000).astype(str)})
    layout = table_layout(table)
    assert (layout.width, list(layout.left_out)) == (MAX_CATEGORIES, ["flat"])
    assert "1" in layout.columns[0].values


def test_the_layout_does_not_depend_on_how_rows_are_cut_or_ordered():
    table = pa.Table.from_pandas(raw_table(3000)[0])
    pieces = [table.take(rows) for rows in np.array_split(np.random.default_rng(0).permutation(3000), 7)]
    pieces.append(table.slice(0, 0))
    merged = choose_layout(table.schema, lambda names: merge_censuses([take_census(piece, names) for piece in pieces]))
    assert merged == table_layout(table)


def test_a_column_of_another_type_is_refused_by_name():
    layout = table_layout(pa.table({"price": [1.0, 2.0]}))
    assert layout.matrix(pa.table({"price": ["3.5", None]})).tolist() == [[3.5], [1.5]]
    with pytest.raises(InputError, match="column price cannot be read from string"):
        layout.matrix(pa.table({"price": ["dear"]}))


def test_a_label_of_free_text_is_refused():
    table = pa.table({"x": np.ones(3000), "label": [f"note {number}" for number in range(3000)]})
    with pytest.raises(InputError, match="more than 2000 distinct values"):
        list(table_layout(table, label="label").blocks(table))


def test_a_wide_vector_beside_plain_columns_stays_sparse():
    table = pa.table({"v": pa.array([(0, 2**24, [5, 2**24 - 1], [1.0, 2.0])] * 2, VECTOR), "n": [3, 4]})
    X = table_layout(table).matrix(table)
    assert is_sparse(X)
    assert (X[[1]].indices.tolist(), X[[1]].data.tolist()) == ([5, 2**24 - 1, 2**24], [1, 2, 4])


def test_nested_arrays_must_follow_the_shape():
    table = pa.table(
        {"a": [[[1, 2], [3, 4]], [[1, 2], [3, 4]], [[1], [2, 3, 4]], [[1, 2], None], [], [[1, 2], [3, None]]]}
    )
    found = reasons(table_layout(table).encode(table)[1], 6).to_pylist()
    assert found == [None, None, *["a width other than 2 x 2 in column a"] * 3, "NaN or infinity in column a"]


_VALUES = st.lists(st.integers(-2, 2).map(float), min_size=2, max_size=4)
_CELLS = st.one_of(
    st.none(),
    st.tuples(st.just(1), st.none(), st.none(), _VALUES),
    st.tuples(st.just(0), st.integers(3, 4), st.lists(st.integers(-1, 3), max_size=3, unique=True), _VALUES),
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(_CELLS, min_size=2, max_size=7))
def test_vectors_are_read_as_a_plain_loop_reads_them(cells):
    X, faults = array_rows(pa.array(cells, VECTOR).slice(1), "v", (3,))
    for row, reason, cell in zip(dense(X), reasons(faults, len(cells) - 1).to_pylist(), cells[1:], strict=True):
        kind, size, indices, values = cell or (1, None, None, [])
        size, indices = (len(values), range(len(values))) if kind else (size, indices)
        is_good = size == 3 and len(indices) == len(values) and set(indices) <= {0, 1, 2}
        assert (reason is None) == is_good
        assert row.tolist() == [dict(zip(indices, values)).get(j, 0) * is_good for j in range(3)]


@pytest.mark.parametrize(
    ("last", "kind"), [(255, np.uint8), (-1, np.int16), (40_000, np.float32), (0.5, np.float32), (0.1, np.float64)]
)
def test_values_are_narrowed_only_without_loss(last, kind):
    X = np.append(np.ones(99), last).reshape(50, 2)
    assert narrowest(X).dtype == kind
    assert (narrowest(X) == X).all()
