"""The bot's own messages."""

import string

from bots.locales import phrases


def test_both_languages_have_the_same_phrases_and_blanks():
    def blanks(language):
        parse = string.Formatter().parse
        return {
            key: {p[1] for p in parse(text)} - {None} for key, text in phrases(language).items()
        }

    assert blanks("en") == blanks("zh")
