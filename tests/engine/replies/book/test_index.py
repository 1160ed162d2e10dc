import string

from hypothesis import given
from hypothesis import strategies as st

from engine.replies.book.entry import Entry
from engine.replies.book.index import Index


def test_punctuation_counts_only_where_it_tells_questions_apart():
    book = {"What is C++?": "plus", "What is C#?": "sharp", "👍": "up", "v1.5": "old"}
    index = Index([Entry(*row) for row in book.items()])
    found = map(index.exact, ["what is c#?", "WHAT IS C++?", "👍", "👎", "V1.5!", "v15"])
    assert [entry and entry.answer for entry in found] == ["sharp", "plus", "up", None, "old", None]


@given(
    st.lists(st.text(string.ascii_lowercase + "你好吗开门", min_size=1), min_size=1, max_size=8),
    st.text(" ,.?!'-，。？", max_size=3),
    st.sampled_from([str.upper, str.title, str.lower]),
)
def test_the_exact_question_matches_in_any_case_and_punctuation(words, marks, case):
    entry = Entry(" ".join(words) + "?", "yes")
    assert Index([entry]).exact(case(marks.join(words)) + marks) == entry
