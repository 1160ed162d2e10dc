"""A Telegram Bot API server on loopback, for the real client library to talk to."""

import asyncio
import itertools
import re
import time
from contextlib import suppress

from tests.standins.base import Sent, StandIn
from tests.standins.telegram_flood import FloodControl
from tests.standins.telegram_objects import (
    BOT,
    direct_chat,
    group_chat,
    number_of,
    person,
    written,
)
from tests.standins.telegram_server import BotApiServer, Refusal

TOKEN = f"{BOT['id']}:stand-in-token-of-no-real-bot"


class TelegramStandIn(StandIn):
    """The bot has privacy mode off, so it receives everything that is said in a group.

    `flood_control` enforces the limits on sending, which hold a test to one message a second.
    Leaving the block fails if any traffic departed from the API's description.
    """

    name = "telegram"

    def __init__(self, flood_control=False):
        super().__init__()
        self.server = BotApiServer(
            TOKEN,
            {
                "getMe": self._get_me,
                "getUpdates": self._get_updates,
                "sendMessage": self._send_message,
                "setMyCommands": self._set_my_commands,
            },
        )
        self.messages = {}
        """By id. Removing one deletes it from its chat."""
        self.unconfirmed = []
        self.menus = {}
        self.blocked_by = set()
        self.update_ids = itertools.count(500_000)
        self._message_ids = itertools.count(1000)  # above the numbers that tests give to topics
        self._chats, self._topics = {}, {}
        self._allowed = []
        self._flood = FloodControl() if flood_control else None
        self._polled, self._held = asyncio.Event(), asyncio.Event()

    async def __aenter__(self):
        await self.server.start()
        return self

    async def __aexit__(self, *exception):
        await self.server.stop()
        assert not self.server.problems, self.server.problems

    @property
    def env(self):
        return {"BACKCHAT_TELEGRAM_TOKEN": TOKEN, "BACKCHAT_TELEGRAM_API_URL": self.server.url}

    async def ready(self):
        await asyncio.wait_for(self._polled.wait(), 60)

    async def say(self, user, text, *, group=None, topic=None, mention=False, reply_to=None):
        content = written(f"@{BOT['username']} {text}" if mention else text)
        return self.post(user, content, group=group, topic=topic, reply_to=reply_to)

    async def command(self, user, name, argument="", *, group=None):
        target = f"@{BOT['username']}" if group else ""
        return await self.say(user, f"/{name}{target} {argument}".strip(), group=group)

    def post(self, user, fields, *, group=None, topic=None, reply_to=None):
        """Any kind of message, given by its Bot API fields. Returns its id."""
        chat = group_chat(group) if group else direct_chat(user)
        self._chats[chat["id"]] = chat
        if topic and (chat["id"], topic) not in self._topics:
            self.open_topic(chat, topic, person(user))
        message = self._add_message(person(user), chat, fields, topic, reply_to)
        self._push("message", message)
        return message["message_id"]

    def edit(self, message_id, text):
        edited = {**self.messages[message_id], **written(text), "edit_date": int(time.time())}
        self._push("edited_message", edited)

    def open_topic(self, chat, topic, opener):
        self._topics[chat["id"], topic] = {
            "message_id": topic,
            "from": opener,
            "chat": chat,
            "date": int(time.time()),
            "message_thread_id": topic,
            "is_topic_message": True,
            "forum_topic_created": {"name": f"Topic {topic}", "icon_color": 0x6FB9F0},
        }

    def _add_message(self, sender, chat, fields, topic, reply_to):
        message_id = next(self._message_ids)
        message = {"message_id": message_id, "from": sender, "chat": chat, "date": int(time.time())}
        if reply_to:
            target = self.messages[reply_to]
            message["reply_to_message"] = {
                k: target[k] for k in target.keys() - {"reply_to_message"}
            }
            if chat["type"] == "supergroup":
                message["message_thread_id"] = target.get("message_thread_id", reply_to)
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
            message.setdefault("reply_to_message", self._topics[chat["id"], topic])
        self.messages[message_id] = message | fields
        return self.messages[message_id]

    def _push(self, kind, message):
        if not self._allowed or kind in self._allowed:
            self.unconfirmed.append({"update_id": next(self.update_ids), kind: message})
            self._held.set()

    async def _get_me(self, call):
        return {**BOT, "can_join_groups": True, "can_read_all_group_messages": True}

    async def _get_updates(self, call):
        self._allowed = call.get("allowed_updates", self._allowed)
        self.unconfirmed = [u for u in self.unconfirmed if u["update_id"] >= call.get("offset", 0)]
        self._held.set()  # ends an earlier poll that is still held
        held = self._held = asyncio.Event()
        self._polled.set()
        if not self.unconfirmed:
            with suppress(TimeoutError):
                async with asyncio.timeout(call.get("timeout", 0)):
                    await held.wait()
        if held is not self._held:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.unconfirmed[: min(call.get("limit", 100), 100)]

    async def _set_my_commands(self, call):
        menu = {entry["command"]: entry["description"] for entry in call["commands"]}
        if not all(re.fullmatch("[a-z0-9_]{1,32}", name) for name in menu):
            raise Refusal(400, "Bad Request: BOT_COMMAND_INVALID")
        if not all(1 <= len(about) <= 256 for about in menu.values()):
            raise Refusal(400, "Bad Request: BOT_COMMAND_DESCRIPTION_INVALID")
        self.menus[call.get("language_code", "")] = menu
        return True

    async def _send_message(self, call):
        chat_id, topic = call["chat_id"], call.get("message_thread_id")
        text = call.get("text", "").strip()
        if not text:
            raise Refusal(400, "Bad Request: message text is empty")
        if len(text) > 4096:
            raise Refusal(400, "Bad Request: message is too long")
        if chat_id not in self._chats:
            raise Refusal(400, "Bad Request: chat not found")
        if chat_id in self.blocked_by:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if topic and (chat_id, topic) not in self._topics:
            raise Refusal(400, "Bad Request: message thread not found")
        reply_to = self._reply_target(chat_id, call.get("reply_parameters"))
        if self._flood:
            self._flood.admit(chat_id, time.monotonic())
        message = self._add_message(BOT, self._chats[chat_id], written(text), topic, reply_to)
        visible = text.replace("\u2060", "")
        await self.record(Sent(message["message_id"], number_of(chat_id), visible, reply_to, topic))
        return message

    def _reply_target(self, chat_id, quote):
        if quote is None:
            return None
        target = self.messages.get(quote["message_id"])
        if target and target["chat"]["id"] == chat_id:
            return target["message_id"]
        if quote.get("allow_sending_without_reply"):
            return None
        raise Refusal(400, "Bad Request: message to be replied not found")
