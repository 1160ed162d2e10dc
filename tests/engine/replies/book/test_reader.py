import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import BackchatError
from engine.replies.book.entry import MOST_QUESTIONS, Entry
from engine.replies.book.reader import LARGEST_FILE, read_book, table_rows

ROWS = [
    ["When do you open?\n你们几点开门？", "早上十点半开门, 周末休息; 谢谢。"],
    ["What is the code?", 'Type "007".\nThen wait.'],
]
ENTRIES = [Entry(q, answer) for questions, answer in ROWS for q in questions.splitlines()]


def table(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_book(tmp_path / name)

    return read


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    "top", [[], [["Question", " ANSWER "]], [["Our FAQ", ""], [], ["问题", "答案"], ["", ""]]]
)
def test_a_table_reads_the_same_however_it_was_saved(read, separator, encoding, top):
    assert read("book.CSV", table(top + ROWS, separator), encoding) == ENTRIES


def test_a_header_picks_out_the_columns(read):
    text = "sep=;\nid;Answer;Question 1;Question 2;notes\n1;yes;Open?;Closed?;ask Sam\n"
    assert read("book.csv", text) == [Entry("Open?", "yes"), Entry("Closed?", "yes")]


@given(
    st.lists(st.tuples(*[st.text("xy你 ,;\t|\"'").map("<{}>".format)] * 2), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_cells_survive_a_table(rows, separator):
    text = table([("question", "answer"), *rows], separator)
    assert [row[1:] for row in table_rows(text)] == rows


@pytest.mark.parametrize("value", ["yes", "10:30", "007", "1e3", "null", "2020-01-02"])
def test_yaml_values_stay_text(read, value):
    text = f"- questions: [{value}]\n  answer: {value} # a comment\n"
    assert read("book.yml", text) == [Entry(value, value)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("b.yaml", "- question: a\n  answer: Note: b\n", "line 2: not valid YAML"),
        ("b.yaml", '- question: a\n  answer: "cut\n\n', "line 2: not valid YAML"),
        ("b.yaml", "- question: a\n  answer: We are #1\n", "line 2: '#' cuts the answer short"),
        ("b.yaml", "- question: a\n  anser: b\n", "line 2: unknown key 'anser'"),
        ("b.yaml", "- question: a\n  answer: b\n  question: c\n", "line 3: a second question"),
        ("b.yaml", "- question: a\n  answer: [b, c]\n", "line 2: the answer is not one piece"),
        ("b.yaml", "- question: a\n", "line 1: this entry has no answer"),
        ("b.yaml", "- question: a\n  answer: b\x01\n", "line 2: holds the control character"),
        ("b.yaml", "a: b\n", "line 1: the book is not a list"),
        ("b.yaml", "[" * 50 + "]" * 50, "line 1: nested too deeply"),
        ("b.yaml", "# nothing yet\n", "has no entries"),
        ("b.csv", "question,answer\nHi,Hello, you\n", "line 2: more cells than the header"),
        ("b.csv", 'question,answer\nHi,"two\nlines"\nBye,\n', "line 4: this question has no"),
        ("b.csv", 'question,answer\nHi,"cut o', "line 2: cannot read this row"),
        ("b.tsv", 'Hi\tHello\nBye\t"cut o', "line 2: cannot read this row"),
        ("b.csv", "1,a,b\n2,c,d\n", "does not have two columns"),
        ("b.csv", "\n", "has no entries"),
        ("b.csv", "Hi;Hello\nBye;Ciao\nOops\n", "line 3: expected a question and an answer"),
        ("b.csv", "Hi;Hello, you\n", "could be the separator"),
        ("b.csv", "Hi,Hello\nhi,Hey\n", "line 2: line 1 gives this question another answer"),
        ("b.csv", "x" * 301 + ",y\n", "line 1: the question is over 300"),
        ("b.csv", "x,y\n" * (MOST_QUESTIONS + 1), "more than 20,000 questions"),
        ("b.csv", "x" * (LARGEST_FILE + 1), "is over 10 MB"),
        ("b.xlsx", "PK", "is not a .yaml, .yml, .csv or .tsv file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_refused_in_one_line(read, name, text, expected):
    with pytest.raises(BackchatError) as caught:
        read(name, text)
    message = str(caught.value)
    assert name in message
    assert expected in message
    assert "\n" not in message
