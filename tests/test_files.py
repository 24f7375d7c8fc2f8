"""Text files as people save them. No test here needs Spark."""

import gzip
import json
import random
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from widemargin.core.errors import InputError
from widemargin.files import batches, delimited, records
from widemargin.files.batches import FAULT, LINE, ORIGIN, WRITTEN
from widemargin.files.census import file_census
from widemargin.files.columns import Wanted
from widemargin.files.listing import list_files, one_format, sniffed_format
from widemargin.files.options import read_options
from widemargin.files.plan import make_plan

CSV = (
    "amount,visits,city,day,member,label\n"
    '1234.5,3,"Paris, TX",2024-01-31,true,cat\n'
    "-0.25,1200,Zürich,2024-02-01,false,dog\n"
    ",7,NA,2024-12-24,true,cat\n"
)
ROWS = [
    {"amount": 1234.5, "visits": 3, "city": "Paris, TX", "day": date(2024, 1, 31), "member": True, "label": "cat"},
    {"amount": -0.25, "visits": 1200, "city": "Zürich", "day": date(2024, 2, 1), "member": False, "label": "dog"},
    {"amount": None, "visits": 7, "city": "NA", "day": date(2024, 12, 24), "member": True, "label": "cat"},
]
JSONL = "".join(json.dumps(row, default=str) + "\n" for row in ROWS)
SEMICOLONS = CSV.replace(",", ";").replace('"Paris; TX"', "Paris, TX")


def read_path(path, wanted=None, **options):
    options = read_options(options)
    form, files = one_format(list_files(str(path)), options.format)
    form = form or sniffed_format(files[0])
    plan = make_plan([file_census(file, form, options) for file in files], form, options, wanted or Wanted())
    table = pa.Table.from_batches([b for file in files for b in batches.batches(file, plan)], batches.schema(plan))
    return table if wanted and wanted.tolerant else table.drop_columns(ORIGIN.names)


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", wanted=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(tmp_path / name, wanted, **options)

    return read


SAME = {
    "plain": (CSV, "rows.csv", {}),
    "crlf": (CSV.replace("\n", "\r\n"), "ROWS.CSV", {}),
    "mixed line ends": (CSV.replace("\n", "\r", 2), "rows.csv", {}),
    "byte-order mark": ("\ufeff" + CSV, "rows.csv", {}),
    "gzip": (gzip.compress(CSV.encode()), "rows.csv.gz", {}),
    "no suffix": (CSV.rstrip(), "rows", {}),
    "semicolons": (SEMICOLONS, "rows.csv", {}),
    "tabs": (SEMICOLONS.replace(";", "\t"), "rows.txt", {}),
    "spaces": (SEMICOLONS.replace(";", " ; "), "rows.csv", {}),
    "title": ("Report,,,,,\n,,,,,\n" + CSV, "rows.csv", {}),
    "export details": ("# Exported: 2024\n\nsep=,\n" + CSV, "rows.csv", {}),
    "blank rows": (CSV.replace("cat\n", "cat\n\n  \n,,,,,\n"), "rows.csv", {}),
    "closing separator": (CSV.replace("\n", ",\n"), "rows.csv", {}),
    "other spellings": (CSV.replace("1200", "1.2e3").replace("true", "TRUE").replace("\n,7", "\nn/a,7"), "r.csv", {}),
    "decomposed accent": (CSV.replace("ü", "u\u0308"), "rows.csv", {}),
    "windows": (CSV.encode("cp1252"), "rows.csv", {"encoding": "cp1252"}),
    "utf-16": (CSV.encode("utf-16"), "rows.csv", {"encoding": "utf-16"}),
    "german": (
        SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("1200", "1.200"),
        "rows.csv",
        {"decimal": ",", "thousands": "."},
    ),
    "day first": (CSV.replace("2024-01-31", "31/01/2024"), "rows.csv", {"date": "%d/%m/%Y"}),
    "json lines": (JSONL, "rows.jsonl", {}),
    "json lines without a suffix": (JSONL.replace("1200", '"1200"').replace("\n", "\r\n\n"), "rows", {}),
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_rows_saved_in_other_ways(read, case):
    content, name, options = SAME[case]
    assert read(content, name, **options).to_pylist() == ROWS


REFUSED = {
    "decimal comma": (SEMICOLONS.replace(".", ","), "a.csv", r"line 2: '1234,5' in column 'amount'.*decimal=,"),
    "thousands": (CSV.replace("1200", '"1,200"'), "a.csv", r"line 3: '1,200' in column 'visits'.*thousands=,"),
    "currency": (CSV.replace("1234.5", "$1234.5"), "a.csv", r"line 2: '\$1234.5' .* --read text=amount"),
    "day or month first": (CSV.replace("2024-02-01", "01/02/2024"), "a.csv", r"line 3: '01/02/2024' .* --read date="),
    "no such day": (CSV.replace("2024-02-01", "2024-02-30"), "a.csv", r"line 3: '2024-02-30' in column 'day'"),
    "a word among numbers": ("x,y\n" + "1,2\n" * 9 + "1,#DIV/0!\n", "a.csv", r"line 11: '#DIV/0!' in column 'y'"),
    "short row": (CSV + "1,2\n", "a.csv", r"line 5: 2 fields where the header has 6"),
    "open quote": (CSV.replace("dog", '"dog'), "a.csv", r"line 3: a quote is never closed"),
    "twin columns": ("a,A\n1,2\n", "a.csv", r"2 columns named 'a'"),
    "encoding": (CSV.encode("cp1252"), "a.csv", r"not utf-8 text.*encoding=cp1252"),
    "cut archive": (gzip.compress(CSV.encode())[:-30], "a.csv.gz", r"a.csv.gz cannot be read"),
    "workbook": (b"PK\x03\x04....", "a.xlsx", r"workbook"),
    "json array": (json.dumps([{"a": 1}]), "a.json", r"one object a line"),
    "cut json": (JSONL[:-9], "a.jsonl", r"line 3: not a JSON object"),
    "bad token": ("1 1:2\n\n-1 1:2 3:x\n", "a.libsvm", r"a.libsvm, line 3: '3:x' is not index:number"),
    "repeated index": ("1 2:1 1:2 2:3\n", "a.libsvm", r"line 1: '2:3' repeats an index"),
    "several labels": ("1 1:2\n1,2 1:2\n", "a.libsvm", r"line 2: the label '1,2' is not a number"),
    "huge index": ("1 9999999999:1\n", "a.libsvm", r"line 1: .* above the limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_ambiguous_or_broken_file_is_refused_with_its_cause(read, case):
    content, name, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_codes_long_ids_times_lists_and_nested_keys_keep_their_values(read):
    text = 'zip,id,at,v,note\n01234,123456789012345678,2024-01-31T23:30:00-01:00,"[1, 2.5]","say \\"hi\\""\n'
    text += '99999,123456789012345679,2024-01-31 08:00:00,"[3,-4e1]","a, \\"b\\""\n'
    assert read(text).to_pydict() == {
        "zip": ["01234", "99999"],
        "id": ["123456789012345678", "123456789012345679"],
        "at": [datetime(2024, 2, 1, 0, 30, tzinfo=UTC), datetime(2024, 1, 31, 8, tzinfo=UTC)],
        "v": [[1, 2.5], [3, -40]],
        "note": ['say "hi"', 'a, "b"'],
    }
    assert read(text, wanted=Wanted(kinds={"id": ["whole"]}))["id"].to_pylist()[1] == 123456789012345679
    assert read('{"a": {"b": 1}, "v": [[1, 2], [3, 4]]}', "n.jsonl").to_pylist() == [{"a_b": 1, "v": [1, 2, 3, 4]}]


def test_columns_are_read_as_they_were_before_and_unused_ones_may_hold_anything(read):
    wanted = Wanted(["zip", "x"], {"zip": ["text"], "x": ["whole", "number"]}, all_columns=False)
    assert read("ZIP,X,price\n12345,1.5,$3\n", wanted=wanted).to_pylist() == [{"zip": "12345", "x": 1.5, "price": "$3"}]
    with pytest.raises(InputError, match="has no column 'x': its columns are 'zip', 'y'"):
        read("zip,y\n1,2\n", wanted=wanted)


def test_faults_keep_their_lines_across_batches(read, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", 256)
    lines = ["n,x", *(f"{line},{line}.5" for line in range(2, 301))]
    lines[49], lines[50], lines[99], lines[199], lines[299] = "50", "51,1,1", "", "200,oops", "300"
    table = read("\n".join(lines), wanted=Wanted(tolerant=True)).to_pandas()
    good = table[table[FAULT].isna()]
    assert len(good) == 294 and (good[LINE] == good["n"]).all() and (good["x"] == good["n"] + 0.5).all()
    bad = table[table[FAULT].notna()].set_index(LINE)[WRITTEN].to_dict()
    assert bad == {50: "50", 51: "51,1,1", 200: '{"n": "200", "x": "oops"}', 300: "300"}


def test_a_folder_is_one_table(tmp_path):
    (tmp_path / "2024").mkdir()
    (tmp_path / "a.csv").write_text("x,label\n1,a\n")
    (tmp_path / "2024" / "b.csv.gz").write_bytes(gzip.compress(b"Label;X\nb;2.5\n"))
    for other in ("README.md", "_SUCCESS", ".a.csv.crc", "c.csv.part"):
        (tmp_path / other).write_text("not rows")
    assert read_path(tmp_path).to_pylist() == [{"x": 1, "label": "a"}, {"x": 2.5, "label": "b"}]
    (tmp_path / "d.csv").write_text("label\nc\n")
    with pytest.raises(InputError, match=r"d\.csv lacks the column 'x'"):
        read_path(tmp_path)
    (tmp_path / "e.jsonl").write_text("{}")
    with pytest.raises(InputError, match="mixes csv and jsonl"):
        read_path(tmp_path)


def dense(table):
    rows = table["features"].to_pylist()
    X = np.zeros((len(rows), rows[0]["size"]))
    for x, row in zip(X, rows):
        x[row["indices"]] = row["values"]
    return X


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_text_is_read_as_scikit_learn_reads_it(tmp_path, monkeypatch, zero_based):
    monkeypatch.setattr(records, "BATCH_BYTES", 500)
    X, y = sparse.random(60, 12, 0.15, "csr", random_state=0), np.arange(60) % 3 - 1
    path = str(tmp_path / "rows")
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="made up", query_id=np.arange(60))
    expected, labels = load_svmlight_file(path)
    table = read_path(path)
    assert np.array_equal(dense(table), expected.toarray()) and table["label"].to_pylist() == labels.tolist()


def test_libsvm_base_and_width_are_those_of_training(read):
    text = "+1 2:+.5 1:3 # unsorted\r\n-1\r\n"
    assert dense(read(text, "t.libsvm")).tolist() == [[3, 0.5], [0, 0]]
    assert dense(read(text, "t.libsvm", Wanted(base=0, width=4))).tolist() == [[0, 3, 0.5, 0], [0, 0, 0, 0]]
    assert dense(read(text, "t.libsvm", Wanted(base=1, width=1, trim=True))).tolist() == [[3], [0]]
    with pytest.raises(InputError, match="line 1: index 0, where indices start at 1"):
        read("1 0:1", "t.libsvm", Wanted(base=1, width=4))


@pytest.mark.parametrize("options", [{"decimals": ","}, {"skip": "x"}, {"encoding": "hex"}, {"thousands": "."}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        read_options(options)


@pytest.mark.parametrize(
    ("name", "text", "rounds"),
    [("f.libsvm", "+1 qid:3 1:0.5 7:-2e3 # a\n-1\n2 3:1\n", 600), ("f.jsonl", JSONL, 150), ("f.csv", CSV, 100)],
)
def test_mangled_text_is_read_or_refused(read, name, text, rounds):
    rng, outcomes = random.Random(0), set()
    pieces = [bytes([byte]) for byte in b' \t\r\n\0\x0b\x1c\xff:#,;"\\[]{}.-+e09'] + [
        b"9" * 30,
        b"nan",
        b"1e999",
        b"\xc2\x85",
    ]
    for at in range(rounds):
        data = bytearray(text.encode())
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(data) + 1)
            data[start : start + rng.choice([0, 0, 1, 5])] = rng.choice(pieces) * rng.choice([0, 1, 1, 3])
        try:
            read(bytes(data), name, Wanted(tolerant=at % 2 == 1)).validate(full=True)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_serial_dates_are_numbers_with_a_warning(read, caplog):
    table = read(b"order_date,days,label\n45322,45322,a\n45323,3,b\n", "a.csv", Wanted())
    assert table["order_date"].to_pylist() == [45322, 45323]
    assert caplog.text.count("serial dates") == 1 and "order_date" in caplog.text
