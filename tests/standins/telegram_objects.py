"""The Bot API's objects, as its server writes them."""

import re

BOT = {"id": 7_000_000_001, "is_bot": True, "first_name": "Ours", "username": "Our_Bot"}
_SUPERGROUPS = -1_000_000_000_000
# Telegram finds these in any text, whoever sends it and whatever the parse mode.
_ENTITY = re.compile(
    r"(?P<bot_command>(?<![\w/<>])/[A-Za-z0-9_]{1,64}(?:@[A-Za-z0-9_]{3,32})?(?![\w/<>@]))"
    r"|(?P<mention>(?<!\w)@[A-Za-z0-9_]{2,32}(?!\w))"
)


def person(number, **fields):
    return {"id": number, "is_bot": False, "first_name": f"Person {number}", **fields}


def direct_chat(number):
    return {"id": number, "type": "private", "first_name": f"Person {number}"}


def group_chat(number):
    return {"id": _SUPERGROUPS - number, "type": "supergroup", "title": f"Group {number}"}


def basic_group(number):
    """The same group before its upgrade."""
    return {**group_chat(number), "id": -number, "type": "group"}


def restricted(is_member):
    sendable = (
        "messages audios documents photos videos video_notes voice_notes polls other_messages"
    )
    rights = [f"send_{kind}" for kind in sendable.split()]
    rights += ["add_web_page_previews", "react_to_messages", "edit_tag", "change_info"]
    rights += ["invite_users", "pin_messages", "manage_topics"]
    status = {"status": "restricted", "is_member": is_member, "until_date": 0}
    return status | {f"can_{right}": False for right in rights}


def number_of(chat_id):
    return abs(chat_id) if chat_id > _SUPERGROUPS else _SUPERGROUPS - chat_id


def _units(text):
    return len(text.encode("utf-16-le")) // 2


def written(text, key="text"):
    """A message's `text` or `caption`, with its entities."""
    entities = [
        {"type": found.lastgroup, "offset": _units(text[: found.start()]), "length": len(found[0])}
        for found in _ENTITY.finditer(text)
    ]
    entities_key = "entities" if key == "text" else "caption_entities"
    return {key: text, entities_key: entities} if entities else {key: text}


def passes_privacy_mode(message, bot_posted_last):
    """Plain mentions are not among what Telegram promises to pass on."""
    text = message.get("text", "")
    if message.keys() & {"migrate_to_chat_id", "migrate_from_chat_id"}:
        return True
    if message.get("reply_to_message", {}).get("from") == BOT:
        return True
    if not text.startswith("/"):
        return False
    target = text.split()[0].partition("@")[2]
    return target.lower() == BOT["username"].lower() if target else bot_posted_last
