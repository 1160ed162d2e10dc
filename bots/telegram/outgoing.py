"""Shapes a reply for Telegram: no live mentions or commands, its quote and its buttons."""

import re

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, ReplyParameters

from bots.commands.table import COMMANDS
from engine.queue.messages import Reply

_WORD_JOINER = "\u2060"  # invisible, and no place to break a line
# After a letter or digit these signs are part of an address or a fraction, and already harmless.
_MENTION = r"(?<![A-Za-z0-9])@(?=\w)"
_FOREIGN_COMMAND = rf"(?<![A-Za-z0-9/])/(?=\w)(?!(?:{'|'.join(COMMANDS)})(?![\w@]))"
_LIVE = re.compile(f"{_MENTION}|{_FOREIGN_COMMAND}", re.ASCII)
_MOST_BUTTONS, _BUTTONS_IN_A_ROW = 100, 2


def defuse(text: str) -> str:
    """Break every @username, and every /command but the bot's own.

    Those stay tappable for the help text's sake. They do nothing until a person taps them, and
    with no @name after them they are addressed to no other bot.
    """
    return _LIVE.sub(rf"\g<0>{_WORD_JOINER}", text)


def quote(reply: Reply) -> ReplyParameters | None:
    """None once the group has moved, where the same id would mean another message."""
    chat, _, message = reply.route.partition("/")
    if chat != reply.chat.chat:
        return None
    return ReplyParameters(int(message), allow_sending_without_reply=True)


def keyboard(reply: Reply) -> InlineKeyboardMarkup | None:
    buttons = [
        InlineKeyboardButton(label, callback_data=command)
        for label, command in list(reply.buttons.items())[:_MOST_BUTTONS]
    ]
    rows = [buttons[i : i + _BUTTONS_IN_A_ROW] for i in range(0, len(buttons), _BUTTONS_IN_A_ROW)]
    return InlineKeyboardMarkup(rows) if rows else None
