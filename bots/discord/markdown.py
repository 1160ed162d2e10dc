"""Makes Discord show a text as it was written.

The library's `escape_markdown` leaves mentions, numbered lists and whatever is inside a link
alone, and puts a visible backslash before an indented dash.
"""

import re

_MARKUP = re.compile(
    r"""
      (?P<link>https?://[\w.~:/?\#@!$&+,;=%-]*[\w/=])
    | (?=[\\*_~|`\[<])                  # styles, masked links, mentions and timestamps
    | (?=:(?://|\w+:))                  # emoji names, and other links, in which escapes would show
    | ^[ \t]*(?=[-\#>])                 # bullets, headings and quotes
    | ^[ \t]*\d+(?=\.\s)                # numbered lists, which Discord would renumber
    | \A\s*(?=[!$%&+./;=?^]\w)          # other bots' commands, such as !ban
    | \A\s*[a-z]{1,3}(?=!\w)            # and m!play
    """,
    re.MULTILINE | re.VERBOSE | re.ASCII | re.IGNORECASE,
)


def _defused(match: re.Match[str]) -> str:
    # Between angle brackets a link is clickable, has no preview and holds no markup.
    return f"<{match[0]}>" if match["link"] else f"{match[0]}\\"


def escape(text: str) -> str:
    return _MARKUP.sub(_defused, text)
