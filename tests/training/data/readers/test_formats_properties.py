"""Whatever a file holds, a reader gives a result or a clear error."""

import csv
import io
import json
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.errors import BackchatError
from tests.support.corpora import dumps, read, turns, write
from tests.training.data.readers.test_formats import ENGLISH, SAMPLES
from tests.training.data.readers.test_telegram_whatsapp import CHAT
from training.data.readers.formats import BY_NAME

FILES = [
    *(texts for _, texts in SAMPLES),
    {"x.txt": ENGLISH},
    {"x.json": dumps({"messages": CHAT})},
    {"x.txt": "1/2/24, 9:00 - Ann: a\n1/2/24, 9:01 - Bo: b\n"},
    {"x.ass": "[Script Info]\n[V4+ Styles]\n[Events]\nDialogue: 0,0:00:01.0,0:00:02.0,,,0,0,0,,a"},
]
NOISE = st.binary(max_size=4) | st.sampled_from(
    [b"\n", b'"', b"[", b"{", b",", b"\t", b"\\ud83d", b"null", b"9" * 30, b"\xff\xfe", b"-", b":"]
)
KEYS = st.sampled_from("turns learn speakers messages role content from text id q a date".split())
VALUES = st.recursive(
    st.none() | st.integers(-1, 3) | st.floats() | st.sampled_from(["", "a", "user", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
in_one_folder = settings(suppress_health_check=list(HealthCheck))


def result_or_clear_error(names, **options):
    try:
        report = read(*names, **options)[1]
    except BackchatError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert report.read == report.kept + report.dropped.total()


@settings(in_one_folder, max_examples=250)
@given(
    st.sampled_from(FILES),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), NOISE), max_size=4),
    st.none() | st.sampled_from(list(BY_NAME)),
    st.sampled_from(["utf-8", "utf-8", "utf-16", None]),
)
def test_damaged_files(texts, edits, format, encoding):
    for name, text in texts.items():
        data = bytearray(text.encode())
        for place, length, noise in edits:
            place %= len(data) + 1
            data[place : place + length] = noise
        Path(name).write_bytes(data)
    result_or_clear_error(texts, format=format, encoding=encoding)


@in_one_folder
@given(st.lists(VALUES, max_size=3), st.sampled_from(["json", "jsonl", "yaml", "telegram"]))
def test_json_of_any_shape(rows, format):
    rows = rows if format == "jsonl" else [{"messages": rows}]
    result_or_clear_error(write({"x": "\n".join(map(json.dumps, rows))}), format=format)


@in_one_folder
@given(
    st.lists(
        st.lists(st.text("xé你😀,;\"'，").map("<{}>".format), min_size=2, max_size=2),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t"),
)
def test_any_cells_survive_a_table(rows, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([["question", "answer"], *rows])
    assert turns(*write({"x.csv": table.getvalue()})) == rows
