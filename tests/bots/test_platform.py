"""The helpers that adapters share."""

from hypothesis import given
from hypothesis import strategies as st

from bots.platform import split


@given(st.text(st.sampled_from("ab *😀\n好")), st.integers(4, 30))
def test_split_parts_fit_and_lose_nothing(text, limit):
    parts = split(text, limit, lambda part: part.replace("*", "\\*"))
    assert all(0 < len(part.encode("utf-16-le")) <= 2 * limit for part in parts)
    assert "".join("".join(parts).replace("\\", "").split()) == "".join(text.split())
