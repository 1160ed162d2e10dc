"""Keeps Telegram from finding mentions and commands in plain text."""

import re

from bots.commands import COMMANDS

_WORD_JOINER = "\u2060"  # invisible, and no place to break a line
# After a letter or digit these signs are part of an address or a fraction, and already harmless.
_MENTION = r"(?<![A-Za-z0-9])@(?=\w)"
_FOREIGN_COMMAND = rf"(?<![A-Za-z0-9/])/(?=\w)(?!(?:{'|'.join(COMMANDS)})(?![\w@]))"
_LIVE = re.compile(f"{_MENTION}|{_FOREIGN_COMMAND}", re.ASCII)


def defuse(text: str) -> str:
    """Break every @username, and every /command but the bot's own.

    Those stay tappable for the help text's sake. They do nothing until a person taps them, and
    with no @name after them they are addressed to no other bot.
    """
    return _LIVE.sub(rf"\g<0>{_WORD_JOINER}", text)
