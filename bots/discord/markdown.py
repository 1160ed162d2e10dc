"""Makes Discord show a text as it was written.

The library's `escape_markdown` leaves mentions, numbered lists and whatever is inside a link
alone, and puts a visible backslash before an indented dash.
"""

import re

_BEFORE_MARKUP = re.compile(
    r"""
      (?=[\\*_~|`\[<])          # styles, masked links, mentions and timestamps
    | (?=:(?://|\w+:))          # emoji names, and links, inside which escapes would show
    | ^[ \t]*(?=[-\#>])         # bullets, headings and quotes
    | ^[ \t]*\d+(?=\.\s)        # numbered lists, which Discord would renumber
    """,
    re.MULTILINE | re.VERBOSE,
)


def escape(text: str) -> str:
    return _BEFORE_MARKUP.sub(r"\g<0>\\", text)
