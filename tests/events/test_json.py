import json
import math
import random
import re
import struct
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detect import config
from stream_detect.events.cells import DECIMAL, Cells
from stream_detect.events.columns import Columns
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records
from stream_detect.events.values.texts import texts_of
from tests.events.decoding import decoder, mutations, outcomes

PATHS = ["a", "b", "c.a", "c.b.a", "é"]


def twin(payload):
    """What the decoder must find, by Python's own parser; None for a reject."""
    try:
        event = json.loads(payload.decode(), parse_int=float)
    except ValueError:
        return None
    if not isinstance(event, dict):
        return None
    found = {}
    for path in PATHS:
        value = event
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        found[path] = value
    return found


def as_number(value):
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return {"true": 1.0, "false": 0.0}.get(str(value).strip().lower())


def assert_agrees(payloads):
    for payload, got in zip(payloads, outcomes(decoder(PATHS, PATHS), payloads), strict=True):
        expected = twin(payload)
        assert (expected is None) == isinstance(got, str), payload
        for path, value in (expected or {}).items():
            if not isinstance(value, str) or (value.isascii() and "_" not in value):
                assert got[path] == as_number(value), payload
            if isinstance(value, str):
                text = value.encode(errors="surrogatepass").decode(errors="backslashreplace")
                assert got[f"text {path}"] == text, payload


names = st.sampled_from(["a", "b", "c", "é", "ab", ""])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20)
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(names, inner))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(names, values))
def test_any_document_agrees_with_python(event):
    styles = [{}, {"ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}]
    assert_agrees([json.dumps(event, **style).encode() for style in styles])


SEEDS = [
    b'{"a": -12.5e-3, "b": "x\\u00e9\\ud83d\\ude00\\n\\"", "c": {"a": true, "b": {"a": 0}}}',
    '{"é":"17.25","x":[1,[],{},{"a":2},null,NaN,-Infinity],"b":"€😀 and more text"}'.encode(),
    b'{"c": {"a": 1, "b": {"a": 2}}, "a": 1, "a": null, "c": {"b": 3}, "\\u0062": 12345678901}',
    b'{"a": "\\ud800", "b": "\\udc00\\ud800\\u0041", "\\u00E9": false}',
]


def test_damaged_documents_agree_with_python():
    damaged = mutations(random.Random(1), SEEDS, 20_000)
    assert_agrees(SEEDS + [each for each in damaged if not each.startswith(b"\0")])


def hard_numbers(rng):
    for _ in range(4000):
        any_float = struct.unpack("d", rng.randbytes(8))[0]
        usual = rng.random() * 10 ** rng.randint(-30, 30)
        with localcontext(prec=200):
            halfway = (Decimal(usual) + Decimal(math.nextafter(usual, math.inf))) / 2
        yield from (repr(any_float), repr(usual), f"{-usual:.18e}", f"{usual:.30f}", str(halfway))
        yield from (f"{halfway:.{rng.randint(15, 40)}e}", str(rng.getrandbits(rng.randint(1, 90))))
    yield from ("9007199254740993", "5e-324", "1e999", "-1e-999", "0e999999999999", "9" * 5000)


def test_numbers_are_rounded_exactly_as_python_does():
    texts = [text for text in hard_numbers(random.Random(2)) if "n" not in text]
    got = outcomes(decoder(["a"]), [b'{"a":%s}' % text.encode() for text in texts])
    assert [each["a"] for each in got] == [as_number(text) for text in texts]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (None, "tombstone"),
        (b"", "truncated"),
        (b'{"a": 1', "truncated"),
        (b'{"a": "x\xffy"}', "invalid_utf8"),
        (b'\xff{"a": 1}', "invalid_utf8"),
        (b'{"a": 1}\n{"a": 2}', "malformed"),
        (b'{"a": 01}', "malformed"),
        (b"[1, 2]", "not_an_object"),
        (b"42", "not_an_object"),
        (b'{"a":' + b"[" * 100_000, "too_deep"),
        (b'{"a": 1}' + b" " * (16 << 20), "too_large"),
        (b'{"k": "%s"}' % (b"k" * 1025), "key_too_long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_rejected_and_spares_its_neighbours(payload, reason):
    got = outcomes(decoder(["a"], key="k"), [b'{"a": 1, "k": "x"}', payload, b'{"a": 3}'])
    assert got == [{"a": 1, "text k": "x"}, reason, {"a": 3, "text k": None}]


def test_a_registry_prefix_or_a_byte_order_mark_is_skipped():
    got = outcomes(decoder(["a"]), [b'\0\0\0\0\7{"a": 1}', b'\xef\xbb\xbf{"a": 2}'])
    assert got == [{"a": 1}, {"a": 2}]


def test_a_dot_may_be_nesting_or_part_of_a_name():
    spellings = [
        b'{"a.b.c":1}',
        b'{"a":{"b.c":1}}',
        b'{"a.b":{"c":1},"a":{}}',
        b'{"a":{"b":{"c":1}}}',
    ]
    assert outcomes(decoder(["a.b.c"]), spellings) == [{"a.b.c": 1}] * 4


def test_keys_read_as_text_and_only_null_has_no_hash():
    written = [
        b"7",
        b'"7"',
        b"7.0",
        b"0",
        b'""',
        b"null",
        b'"007"',
        b"true",
        b"12345678901234567891",
    ]
    records = Records.of([b'{"k": %s}' % key for key in written])
    keys = decoder(key="k").decode(records).batch.texts["k"]
    expected = ["7", "7", "7", "0", "", None, "007", "true", "12345678901234567891"]
    assert [keys[row] for row in range(len(written))] == expected
    assert keys.hashes.tolist() == texts_of(expected).hashes.tolist()
    assert len(set(keys.hashes.tolist())) == 7


def test_a_negative_decimal_between_two_floats_is_still_a_number():
    cells = Cells.blank(np.empty(0, np.uint8), 1, 1)
    cells.table[0, 0] = DECIMAL, -(2**53 + 1) * 10, 1
    batch = Columns(config.Fields(numbers=("a",))).read(cells, np.arange(1)).batch
    assert batch.numbers["a"].tolist() == [float(-(2**53 + 1))]


def test_an_object_stays_whole_when_a_member_of_it_is_unescaped():
    [got] = outcomes(decoder(texts=["a", "a.b"]), [rb'{"a": {"b": "x\ty"}}'])
    assert got == {"text a": r'{"b": "x\ty"}', "text a.b": "x\ty"}


def test_the_hash_that_snapshots_hold_does_not_change():
    assert texts_of(["a", None, ""]).hashes.tolist() == [
        16330222226554371071,
        0,
        6238072747940578789,
    ]


def test_long_texts_are_shortened_but_stay_apart():
    first, second = outcomes(
        decoder(texts=["t"]), [b'{"t": "%s%d"}' % (b"x" * 5000, n) for n in (1, 2)]
    )
    assert first != second
    assert len(first["text t"]) <= 1024


def test_only_a_record_with_no_feature_at_all_is_rejected():
    strict = Decoder(config.parse({"monitors": [{"key": "k", "features": ["a", "b"]}]}))
    got = outcomes(strict, [b'{"a": "-"}', b'{"b": 2}', b'{"k": 1}'])
    assert [each if isinstance(each, str) else each["b"] for each in got] == [
        None,
        2,
        "no_features",
    ]
    counting = Decoder(config.parse({"monitors": [{"window": "1m"}]}))
    assert outcomes(counting, [b"{}"]) == [{}]


def test_fields_come_from_the_key_and_the_headers():
    got = outcomes(
        decoder(["$header.ms", "$key.id"], ["$key", "a"]),
        [b'{"a": "\\u00e9"}', b"{}", b"{}"],
        keys=[b'{"id": "\\u0034"}', b"\xff\x00", None],
        headers=[[("ms", b"1"), ("other", None), ("ms", b"2.5")], [("ms", None)], []],
    )
    assert [list(each.values()) for each in got] == [
        [2.5, 4, '{"id": "\\u0034"}', "é"],
        [None, None, "\\xff\0", None],
        [None, None, None, None],
    ]


def test_a_field_that_no_record_has_is_reported_once(caplog):
    reading = decoder(["cpu"], key="hots")
    reading.warm_up()
    for _ in range(3):
        outcomes(reading, [b'{"cpu": 1, "host": "a"}'] * 600)
    assert caplog.messages == ["No record so far has the field 'hots'. Did you mean 'host'?"]


def test_a_record_means_the_same_after_one_that_it_resembles():
    chance, others = random.Random(3), [b"7", b'"7"', b'"\\n"', b"null", b"{}", b"[1]", b"", b" 1"]
    seeds = [*SEEDS, b'{"c": {"a": 1, "b": {"a": 1}}, "x": [1, 1], "a": 1}', b'{"c": 1, "a": {}}']
    payloads = []
    for seed in chance.choices(seeds, k=1500):
        place = chance.choice(list(re.finditer(rb'[-\d.]+|"[^"]*"', seed)))
        changed = seed[: place.start()] + chance.choice(others) + seed[place.end() :]
        payloads += [seed] * 8 + [changed, seed, *mutations(chance, [seed], 1)]
    found = outcomes(decoder(PATHS[:4], PATHS[:4]), payloads)
    different = list(dict.fromkeys(payloads))
    apart = [each for payload in different for each in (payload, b"!")]
    alone = dict(zip(different, outcomes(decoder(PATHS[:4], PATHS[:4]), apart)[::2], strict=True))
    assert found == [alone[payload] for payload in payloads]
