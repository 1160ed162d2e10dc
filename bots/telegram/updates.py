"""Translates Telegram's updates into events."""

import logging
from collections.abc import Iterable
from functools import cache

from telegram import (
    CallbackQuery,
    Chat,
    ChatMember,
    MaybeInaccessibleMessage,
    Message,
    MessageEntity,
    Update,
    User,
)

from bots.clock import PlatformClock
from bots.platform import Event, Incoming, Moved, Removed, parse_command
from bots.telegram.client import note_skipped
from engine.queue.messages import ChatKey
from engine.text.language import Language

WANTED = [Update.MESSAGE, Update.CALLBACK_QUERY, Update.MY_CHAT_MEMBER]
_LANGUAGES: dict[str, Language] = {"en": "en", "zh": "zh"}
CORRESPONDENT = "d"
"""Opens the topic of one person in a channel's direct messages, as opposed to a forum's topic."""
_OLD_NAMES = ("forward_", "new_chat_", "left_chat_", "user_shared", "voice_chat_")
"""Of fields that Telegram still sends, and the library has dropped."""
log = logging.getLogger(__name__)


def room(bot_id: int, chat_id: int) -> str:
    return f"telegram:{bot_id}:{chat_id}"


def translate(update: Update, me: User, clock: PlatformClock) -> Event | None:
    """Never raises: Telegram would offer the update again after each crash."""
    try:
        return _event(update, me, clock)
    except Exception as error:
        note_skipped(error)
        return None


def _event(update: Update, me: User, clock: PlatformClock) -> Event | None:
    if update.callback_query:
        return from_button(update.callback_query, me)
    if change := update.my_chat_member:
        gone = change.new_chat_member.status == ChatMember.LEFT
        return Removed(room(me.id, change.chat.id)) if gone else None
    if not (message := update.message):
        return None
    here = room(me.id, message.chat.id)
    # Both the old group and the new one announce an upgrade, in either order.
    if message.migrate_to_chat_id:
        return Moved(here, room(me.id, message.migrate_to_chat_id))
    if message.migrate_from_chat_id:
        return Moved(room(me.id, message.migrate_from_chat_id), here)
    return from_message(message, me, clock)


def from_message(message: Message, me: User, clock: PlatformClock) -> Incoming | None:
    """None for what no person wrote, and for another bot's command."""
    author, text = _author(message), message.text or message.caption or ""
    if author is None or message.is_automatic_forward:
        return None
    if not (text or message.effective_attachment or _is_of_unknown_kind(message)):
        return None  # a service message
    correspondence = message.direct_messages_topic
    if correspondence and correspondence.user and correspondence.user.id != author:
        return None  # the channel's own staff are answering

    entities = _entities(message)
    mentions = [entity for entity, words in entities.items() if _mentions(entity, words, me)]
    # Whoever forwards a command shows it, and does not mean to run it.
    command = None if message.forward_origin else _leading_command(text, entities, mentions)
    name, _, target = entities[command][1:].lower().partition("@") if command else ("", "", "")
    if target and not _is_named(me, target):
        return None

    quoted = _quoted(message)
    quoted_author = _author(quoted) if quoted else None
    direct = message.chat.type == Chat.PRIVATE
    return Incoming(
        chat=_chat(message, me),
        id=str(message.id),
        author=f"telegram:{author}",
        text=_without(text, [*mentions, command] if command else mentions).strip(),
        direct=direct,
        addressed=bool(mentions or target or correspondence)
        or (quoted is not None and quoted.from_user == me),
        command=name or None,
        language=_language(message.from_user),
        route="" if direct else f"{message.chat.id}/{message.id}",
        album=message.media_group_id,
        quoted_author=f"telegram:{quoted_author}" if quoted_author else None,
        quoted_text=_question(quoted, me) if quoted and quoted_author else "",
        at=clock.to_local(message.date.timestamp()),
    )


def _entities(message: Message) -> dict[MessageEntity, str]:
    text, marked = (
        message.text or message.caption or "",
        message.entities or message.caption_entities,
    )
    return {e: _cut(text, e.offset, e.offset + e.length) for e in marked}


def _question(message: Message, me: User) -> str:
    """Its text, without what only addressed it to the bot."""
    text, entities = message.text or message.caption or "", _entities(message)
    addressing = [
        entity
        for entity, words in entities.items()
        if _mentions(entity, words, me) or words.lower() in ("/chat", f"/chat{me.name}".lower())
    ]
    return _without(text, addressing).strip()


@cache
def _warn_of_unknown(fields: tuple[str, ...]) -> None:
    log.warning("Cannot read Telegram's %s; a newer backchat may help", ", ".join(fields))


def _is_of_unknown_kind(message: Message) -> bool:
    """In a group it is only logged, since it may as well be a new service message."""
    if fields := tuple(name for name in message.api_kwargs if not name.startswith(_OLD_NAMES)):
        _warn_of_unknown(fields)
    return bool(fields) and message.chat.type == Chat.PRIVATE


def from_button(press: CallbackQuery, me: User) -> Incoming | None:
    """A press is the command that the button stands for, from the person who pressed it."""
    command, text = parse_command(press.data or "")
    if not command or not press.message or press.from_user.is_bot:
        return None
    return Incoming(
        chat=_chat(press.message, me),
        id=f"press{press.id}",
        author=f"telegram:{press.from_user.id}",
        text=text,
        direct=press.message.chat.type == Chat.PRIVATE,
        addressed=True,
        command=command,
        language=_language(press.from_user),
    )


def _chat(message: MaybeInaccessibleMessage, me: User) -> ChatKey:
    topic = ""
    if isinstance(message, Message):
        if message.direct_messages_topic:
            topic = f"{CORRESPONDENT}{message.direct_messages_topic.topic_id}"
        elif message.is_topic_message:  # chains of replies have thread ids too, but are no topics
            topic = str(message.message_thread_id or "")
    return ChatKey("telegram", str(me.id), str(message.chat.id), topic)


def _author(message: Message) -> int | None:
    # Beside `sender_chat`, the user is a placeholder that all anonymous writers share.
    if message.sender_chat:
        return message.sender_chat.id
    user = message.from_user
    return user.id if user and not user.is_bot else None


def _language(user: User | None) -> Language | None:
    code = user.language_code if user else None
    return _LANGUAGES.get(code.partition("-")[0]) if code else None


def _is_named(me: User, username: str) -> bool:
    return f"@{username}".lower() == me.name.lower()


def _mentions(entity: MessageEntity, words: str, me: User) -> bool:
    if entity.type == MessageEntity.MENTION:
        return _is_named(me, words[1:])
    return entity.type == MessageEntity.TEXT_MENTION and entity.user == me


def _quoted(message: Message) -> Message | None:
    # Every message in a topic counts as a reply to the one that opened the topic.
    target = message.reply_to_message
    return None if target is None or target.forum_topic_created else target


def _leading_command(
    text: str, entities: Iterable[MessageEntity], mentions: list[MessageEntity]
) -> MessageEntity | None:
    """The command that opens the text, perhaps after a mention of the bot."""
    command = next((e for e in entities if e.type == MessageEntity.BOT_COMMAND), None)
    if command is None:
        return None
    before = _without(_cut(text, 0, command.offset), mentions)
    return None if before.strip() else command


def _without(text: str, entities: list[MessageEntity]) -> str:
    for entity in sorted(entities, key=lambda entity: -entity.offset):
        before, after = _cut(text, 0, entity.offset), _cut(text, entity.offset + entity.length)
        text = before + (after.removeprefix(" ") if before.endswith(" ") else after)
    return text


def _cut(text: str, start: int, end: int | None = None) -> str:
    """A slice by UTF-16 units, which is how entities count."""
    units = text.encode("utf-16-le", "replace")
    return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")
