import bz2
import csv
import gzip
import io
import json
import lzma
import random
from datetime import UTC, datetime
from decimal import Decimal

import lz4.frame
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zstandard

from stream_detect import UserError
from stream_detect.config import Fields
from stream_detect.events.batch import concat
from stream_detect.events.columns import Columns
from stream_detect.events.files import open_file, streams
from stream_detect.events.frames import Frame
from tests.events.decoding import events_of, mutations

FIELDS = Fields(numbers=("v",), texts=("k",), time="t")
PLAIN = "t,k,v\n1,7,1234.5\n2,b,\n"
EVENTS = [
    {"v": 1234.5, "text k": "7", "time": 10**6},
    {"v": None, "text k": "b", "time": 2 * 10**6},
]


@pytest.fixture
def read(tmp_path):
    def events(content, fields=FIELDS, decimal=None):
        path = tmp_path / "events"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_file(path, decimal) as source:
            parts = list(source.read(source.columns(fields)))
        events.rejects = [reason for part in parts for reason in part.rejects.reasons]
        return list(events_of(concat([part.batch for part in parts]))) if parts else []

    return events


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.strip(),
        PLAIN.replace("t,k,v", "T,K,V"),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace("\n", "\n\n"),
        "Report of today\n\n" + PLAIN,
        "Report,,\n,,\n" + PLAIN,
        "Device,pump 3\n" + PLAIN,
        "sep=;\nt;k;v\n1;7;1.234,5\n2;b;-\n",
        ',t,k,v\n0,1,7.0,"$1,234.50"\n1,2,b,NA\n',
        '"t","k","v",\n"1","7","1234.5",\n"2","b"\n',
        '{"t": 1, "k": 7.0, "v": "1234.5"}\r\n\r\n{"t": "2", "k": "b"}',
        '[\n {"t": 1, "k": 7, "v": 1234.5},\n {"t": 2, "k": "b"}\n]\n',
        '[{"t": 1, "k": 7, "v": 1234.5}, {"t": 2, "k": "b"}]',
    ],
)
def test_everyday_spellings_of_one_file_read_the_same(read, content):
    assert read(content) == EVENTS


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstandard, lz4.frame])
def test_compressed_files_are_read_whole_or_refused(read, codec):
    packed = codec.compress(PLAIN[:9].encode()) + codec.compress(PLAIN[9:].encode())
    assert read(packed) == EVENTS
    with pytest.raises(UserError, match="to its end"):
        read(packed[:-6])


@pytest.mark.parametrize("piece", [7, 64, 1 << 20])
def test_csv_agrees_with_python_however_it_is_cut(read, monkeypatch, piece):
    monkeypatch.setattr(streams, "PIECE", piece)
    rng, text = random.Random(piece), io.StringIO()
    keys = ["x" + "".join(rng.choices('a,"\n\r é', k=rng.randrange(6))) + "x" for _ in range(1200)]
    csv.writer(text).writerows([("t", "k", "v"), *((1, key, at) for at, key in enumerate(keys))])
    assert [(each["v"], each["text k"]) for each in read(text.getvalue())] == list(enumerate(keys))


def test_json_lines_read_the_same_however_they_are_cut(read, monkeypatch):
    monkeypatch.setattr(streams, "PIECE", 50)
    lines = [json.dumps({"t": 1, "v": at} | ({"k": 1} if at == 1100 else {})) for at in range(1101)]
    assert [each["v"] for each in read("\n".join(lines))] == list(range(1101))


def test_a_bad_row_costs_only_itself(read):
    got = read('t,k,v\n1,a,1\n1,"open,2\n1,a,3,extra\nsoon,a,4\n1,"b",5\n1,a,6\n1,a,7\n1,"cut')
    assert [each["v"] for each in got] == [1, 5, 6, 7]
    assert read.rejects == ["malformed", "wrong_columns", "bad_time", "malformed"]


def test_damaged_csv_is_read_or_refused_cleanly(read):
    seeds, rows = [b'1,"a ""b""\n",1.5\r\n2, b ,"3"\n'], 0
    for damaged in mutations(random.Random(4), seeds, 300):
        try:
            rows += len(read(PLAIN.encode() * 3 + damaged))
        except UserError as error:
            assert "decimal" in str(error)
    assert rows > 2000


def test_an_ambiguous_number_is_never_guessed(read):
    content = 't,k,v\n1,a,999\n2,a,"1,234"\n'
    with pytest.raises(UserError, match=r"row 1: v is '1,234'.*--decimal"):
        read(content)
    assert [read(content, decimal=mark)[1]["v"] for mark in ".,"] == [1234, 1.234]
    with pytest.raises(UserError, match=r"row 1: v is '1.234'.*--decimal"):
        read("t;k;v\n1;a;999\n2;a;1.234\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        ("t,kk,v\n1,a,1\n", "no field 'k'. Did you mean 'kk'"),
        ("t,k,v,v\n1,a,1,2\n", "two columns named 'v'"),
        ('{\n "t": 1\n}\n', "one object on each line"),
        (b"PAR1\x15 and no more", "cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


TIMES = [datetime.fromtimestamp(second, UTC) for second in (1, 2)]
COLUMNS = {"t": TIMES, "k": ["7", "b"], "v": [1234.5, None]}


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        {"t": np.array([1, 2], "M8[s]"), "k": [7.0, "b"], "v": np.array([1234.5, np.inf], "f4")},
        {"t": [1, 2.0], "k": np.array(["7", "b"]), "v": [1234.5, "-"]},
        [{"t": 1, "k": 7, "v": Decimal("1234.50")}, {"t": 2, "k": "b"}],
        pl.DataFrame(COLUMNS).cast({"k": pl.Categorical}),
        pl.LazyFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"k": "category", "v": "Float64"}),
        pd.DataFrame(COLUMNS).set_index("t").tz_convert("Asia/Tokyo"),
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_frames_read_as_files_do(frame):
    [decoded] = Frame(frame).read(Columns(FIELDS))
    assert list(events_of(decoded.batch)) == EVENTS


@pytest.mark.parametrize(
    ("values", "path", "texts"),
    [
        ([2**60 + 1, np.nan, 2**60 + 2], "k", [str(2**60 + 1), None, str(2**60 + 2)]),
        ([np.float32(1), 2**40 + 0.5, pd.NA], "k", ["1", str(2**40 + 0.5), None]),
        ([{"a": 1}, "lost", {"a": 2.5}], "k.a", ["1", None, "2.5"]),
    ],
)
def test_an_odd_value_in_a_list_changes_no_other(values, path, texts):
    [decoded] = Frame({"k": values}).read(Columns(Fields(texts=(path,))))
    assert [each[f"text {path}"] for each in events_of(decoded.batch)] == texts


def test_parquet_has_nested_fields_and_whole_floats_as_keys(read):
    stored = io.BytesIO()
    pl.DataFrame({"a": [{"k": 7.0}, {"k": 7.5}, {"k": None}]}).write_parquet(stored)
    for content in (stored.getvalue(), gzip.compress(stored.getvalue())):
        got = read(content, Fields(texts=("a.k",)))
        assert [each["text a.k"] for each in got] == ["7", "7.5", None]
