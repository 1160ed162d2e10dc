"""A Telegram Bot API server on loopback, for the real client library to talk to."""

import asyncio
import itertools
import re
import time
from collections import defaultdict

from tests.standins.base import Sent, StandIn
from tests.standins.telegram_flood import FloodControl
from tests.standins.telegram_objects import (
    BOT,
    basic_group,
    direct_chat,
    group_chat,
    number_of,
    passes_privacy_mode,
    person,
    written,
)
from tests.standins.telegram_server import BotApiServer, Refusal
from tests.standins.telegram_updates import Updates

TOKEN = f"{BOT['id']}:stand-in-token-of-no-real-bot"


def _buttons(message):
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return {button["text"]: button["callback_data"] for row in rows for button in row}


class TelegramStandIn(StandIn):
    """Until `privacy_mode` is set, the bot receives everything that is said in a group.

    `flood_control` enforces the limits on sending, which hold a test to one message a second.
    Leaving the block fails if any traffic departed from the API's description, unless `checked`
    is off, which is for speed.
    """

    name = "telegram"

    def __init__(self, flood_control=False, checked=True):
        super().__init__()
        self.updates = Updates()
        self.server = BotApiServer(
            TOKEN,
            {
                "getMe": self._get_me,
                "getUpdates": self.updates.get,
                "setWebhook": self.updates.set_webhook,
                "deleteWebhook": self.updates.delete_webhook,
                "getWebhookInfo": self.updates.webhook_info,
                "getChatMember": self._get_chat_member,
                "answerCallbackQuery": self._answer_callback_query,
                "sendChatAction": self._send_chat_action,
                "sendMessage": self._send_message,
                "editMessageReplyMarkup": self._edit_buttons,
                "setMyCommands": self._set_my_commands,
            },
        )
        self.server.checked &= checked
        self.messages = {}
        """By id. Removing one deletes it from its chat."""
        self.privacy_mode = False
        self.now = time.time
        """Gives each message its date."""
        self.menus = {}
        self.blocked_by = set()
        self.basic_groups = set()
        """The groups that are not supergroups yet."""
        self.spinning = set()
        """The button presses that the bot has not acknowledged."""
        # Each supergroup numbers its own messages, and all other chats share one numbering. They
        # start far apart, so that an id names one message, and above the numbers of topics.
        starts = itertools.count(1000, 1_000_000)
        self._message_ids = defaultdict(lambda: itertools.count(next(starts)))
        self._chats, self._topics = {}, {}
        self._admins, self._upgraded, self._kicked_from = set(), {}, set()
        self._flood = FloodControl() if flood_control else None

    async def __aenter__(self):
        await self.server.start()
        self._posting = asyncio.create_task(self.updates.keep_posting())
        return self

    async def __aexit__(self, *exception):
        self._posting.cancel()
        await asyncio.wait([self._posting])
        await self.server.stop()
        assert not self.server.problems, self.server.problems

    @property
    def env(self):
        return {"BACKCHAT_TELEGRAM_TOKEN": TOKEN, "BACKCHAT_TELEGRAM_API_URL": self.server.url}

    async def ready(self):
        await asyncio.wait_for(self.updates.listened.wait(), 60)

    async def say(self, user, text, *, group=None, topic=None, mention=False, reply_to=None):
        content = written(f"@{BOT['username']} {text}" if mention else text)
        return self.post(user, content, group=group, topic=topic, reply_to=reply_to)

    async def command(self, user, name, argument="", *, group=None):
        target = f"@{BOT['username']}" if group else ""
        return await self.say(user, f"/{name}{target} {argument}".strip(), group=group)

    def room(self, group):
        return f"telegram:{BOT['id']}:{self._group(group)['id']}"

    def promote(self, user, group):
        self._admins.add((user, group))

    async def remove_bot(self, group, status=None):
        chat = self._group(group)
        self._kicked_from.add(chat["id"])
        change = {"chat": chat, "from": person(1), "date": int(time.time())}
        change["old_chat_member"] = {"status": "member", "user": BOT}
        change["new_chat_member"] = {"user": BOT, **(status or {"status": "left"})}
        self.updates.push("my_chat_member", change)

    def upgrade(self, group, announce=True):
        """Make a basic group a supergroup. Unannounced, the bot finds out when it next sends."""
        old, new = basic_group(group)["id"], group_chat(group)["id"]
        if announce:
            self.post(1, {"migrate_to_chat_id": new}, group=group)
        self.basic_groups.remove(group)
        self._upgraded[old], self._chats[new] = new, group_chat(group)
        if announce:
            self.post(1, {"migrate_from_chat_id": old}, group=group)

    def buttons(self, sent):
        return _buttons(self.messages[sent.id])

    async def press(self, user, sent, label):
        press = {
            "id": str(next(self._message_ids["presses"])),
            "from": person(user),
            "chat_instance": "1",
        }
        press |= {"message": self.messages[sent.id], "data": self.buttons(sent)[label]}
        self.spinning.add(press["id"])
        self.updates.push("callback_query", press)

    def _group(self, group):
        return basic_group(group) if group in self.basic_groups else group_chat(group)

    def post(self, user, fields, *, group=None, topic=None, reply_to=None):
        """Any kind of message, given by its Bot API fields. Returns its id."""
        chat = self._group(group) if group else direct_chat(user)
        self._chats[chat["id"]] = chat
        if topic and (chat["id"], topic) not in self._topics:
            self.open_topic(chat, topic, person(user))
        message = self._add_message(person(user), chat, fields, topic, reply_to)
        self._push("message", message)
        return message["message_id"]

    def write_to_channel(self, user, text, channel, correspondent=None):
        """In the channel's direct messages, which have a topic for each correspondent."""
        chat = {**group_chat(channel), "is_direct_messages": True}
        self._chats[chat["id"]], number = chat, correspondent or user
        fields = {"direct_messages_topic": {"topic_id": number, "user": person(number)}}
        self._push("message", self._add_message(person(user), chat, written(text) | fields))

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

    def _add_message(self, sender, chat, fields, topic=None, reply_to=None):
        message_id = next(self._message_ids[chat["type"] == "supergroup" and chat["id"]])
        message = {"message_id": message_id, "from": sender, "chat": chat, "date": int(self.now())}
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
        chat = message["chat"]
        hidden = self.privacy_mode and chat["type"] != "private"
        if not hidden or passes_privacy_mode(message, bool(self.sent[number_of(chat["id"])])):
            self.updates.push(kind, message)

    async def _get_me(self, call):
        return {
            **BOT,
            "can_join_groups": True,
            "can_read_all_group_messages": not self.privacy_mode,
        }

    async def _get_chat_member(self, call):
        user = person(call["user_id"])
        if (call["user_id"], number_of(call["chat_id"])) in self._admins:
            return {"status": "creator", "user": user, "is_anonymous": False}
        return {"status": "member", "user": user}

    async def _answer_callback_query(self, call):
        if call["callback_query_id"] not in self.spinning:
            raise Refusal(400, "Bad Request: query is too old or query ID is invalid")
        self.spinning.remove(call["callback_query_id"])
        return True

    async def _send_chat_action(self, call):
        self._check_place(call)
        self.typing.append((number_of(call["chat_id"]), call.get("message_thread_id")))
        return True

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
        self._check_place(call)
        markup = {"reply_markup": call["reply_markup"]} if "reply_markup" in call else {}
        if not all(1 <= len(data.encode()) <= 64 for data in _buttons(markup).values()):
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        reply_to = self._reply_target(chat_id, call.get("reply_parameters"))
        if self._flood:
            self._flood.admit(chat_id, time.monotonic())
        message = self._add_message(
            BOT, self._chats[chat_id], written(text) | markup, topic, reply_to
        )
        topic = topic or call.get("direct_messages_topic_id")
        visible = text.replace("\u2060", "")
        await self.record(Sent(message["message_id"], number_of(chat_id), visible, reply_to, topic))
        return message

    async def _edit_buttons(self, call):
        message = self.messages.get(call["message_id"])
        if not message or message["chat"]["id"] != call["chat_id"]:
            raise Refusal(400, "Bad Request: message to edit not found")
        if message["from"] != BOT:
            raise Refusal(400, "Bad Request: message can't be edited")
        assert _buttons(message) == _buttons(call), "the edit would change a message"
        raise Refusal(400, "Bad Request: message is not modified")

    def _check_place(self, call):
        chat_id, topic = call["chat_id"], call.get("message_thread_id")
        if chat_id not in self._chats:
            raise Refusal(400, "Bad Request: chat not found")
        if new := self._upgraded.get(chat_id):
            raise Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=new)
        if chat_id in self.blocked_by | self._kicked_from:
            raise Refusal(403, "Forbidden: bot was blocked or kicked")
        is_direct = self._chats[chat_id].get("is_direct_messages", False)
        if is_direct != ("direct_messages_topic_id" in call):
            raise Refusal(400, "Bad Request: channel direct messages topic must be specified")
        if topic and (chat_id, topic) not in self._topics:
            raise Refusal(400, "Bad Request: message thread not found")

    def _reply_target(self, chat_id, quote):
        if quote is None:
            return None
        target = self.messages.get(quote["message_id"])
        if target and target["chat"]["id"] == chat_id:
            return target["message_id"]
        if quote.get("allow_sending_without_reply"):
            return None
        raise Refusal(400, "Bad Request: message to be replied not found")
