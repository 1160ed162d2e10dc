import pytest

from engine.replies.book.meaning import Meanings
from engine.replies.heads import starter_head


@pytest.fixture
def meanings(starter):
    return Meanings(starter, starter_head("book"))
