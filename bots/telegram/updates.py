"""Sorts Telegram's updates into the core's events."""

from telegram import ChatMember, Update, User

from bots.platform import Event, Moved, Removed
from bots.telegram.client import note_skipped
from bots.telegram.incoming import from_button, from_message

WANTED = [Update.MESSAGE, Update.CALLBACK_QUERY, Update.MY_CHAT_MEMBER]


def room(bot_id: int, chat_id: int) -> str:
    return f"telegram:{bot_id}:{chat_id}"


def translate(update: Update, me: User) -> Event | None:
    """Never raises: Telegram would offer the update again after each crash."""
    try:
        return _event(update, me)
    except Exception as error:
        note_skipped(error)
        return None


def _event(update: Update, me: User) -> Event | None:
    if update.callback_query:
        return from_button(update.callback_query, me)
    if change := update.my_chat_member:
        gone = change.new_chat_member.status in (ChatMember.LEFT, ChatMember.BANNED)
        return Removed(room(me.id, change.chat.id)) if gone else None
    if not (message := update.message):
        return None
    here = room(me.id, message.chat.id)
    # Both the old group and the new one announce an upgrade, in either order.
    if message.migrate_to_chat_id:
        return Moved(here, room(me.id, message.migrate_to_chat_id))
    if message.migrate_from_chat_id:
        return Moved(room(me.id, message.migrate_from_chat_id), here)
    return from_message(message, me)
