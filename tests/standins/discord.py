"""A Discord on loopback, REST and gateway, for the real discord.py to talk to."""

import asyncio
import re
import time
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins import discord_payloads as payloads
from tests.standins.base import Sent, StandIn
from tests.standins.discord_gateway import DIRECT_MESSAGES, GUILD_MESSAGES, GUILDS, Gateway
from tests.standins.discord_lookups import Server
from tests.standins.discord_payloads import APPLICATION, BOT, BOT_USER, GUILD, Place
from tests.standins.discord_rest import ApiError, Rest
from tests.support.running import until

TOKEN = "stand-in.discord.token-for-tests"
_WEBHOOK = "/webhooks/{webhook_id}/{webhook_token}"
_SUPPRESS_EMBEDS = 4


@dataclass
class Interaction:
    place: Place
    at: float = field(default_factory=time.monotonic)
    state: str = "new"
    """Then thinking, and answered or deleted; or expired."""
    message_id: int | None = None
    choices: list | None = None


class DiscordStandIn(StandIn):
    """All groups are channels of one server, and their topics are threads."""

    name = "discord"

    def __init__(self, flood_control=False, checked=True):
        super().__init__()
        self.ids, self.server, self._nonces = payloads.Snowflakes(), Server(), {}
        self._places, self._messages = self.server.places, self.server.messages
        self._synced = asyncio.Event()
        self.commands = {}
        self.interactions = {}
        """By token."""
        self.pings, self.unfurled = [], []
        """Whom the bot's messages have notified, and which of their links got a preview."""
        self.sessions_reset_ms = 86_400_000
        self.roles = self.server.roles
        app = web.Application()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self.gateway = Gateway(TOKEN, self.server)
        app.add_routes([web.get(path, self.gateway.serve) for path in ("/gateway", "/resume")])
        self.rest = Rest(app, TOKEN)
        self.rest.flood_control = flood_control
        self.rest.checked &= checked
        for route in (
            ("GET", "/users/@me", self._log_in),
            ("GET", "/oauth2/applications/@me", self._application),
            ("GET", "/gateway/bot", self._find_gateway),
            ("PUT", "/applications/{application_id}/commands", self._sync),
            ("GET", "/guilds/{guild_id}", self.server.get_guild),
            ("GET", "/guilds/{guild_id}/members/{user_id}", self.server.get_member),
            ("GET", "/channels/{channel_id}", self.server.get_channel),
            ("GET", "/channels/{channel_id}/messages", self._history),
            ("POST", "/channels/{channel_id}/messages", self._send),
            ("POST", "/channels/{channel_id}/typing", self._type),
            ("POST", "/interactions/{interaction_id}/{interaction_token}/callback", self._defer),
            ("PATCH", f"{_WEBHOOK}/messages/@original", self._answer),
            ("DELETE", f"{_WEBHOOK}/messages/@original", self._withdraw),
            ("POST", _WEBHOOK, self._follow_up),
        ):
            self.rest.route(*route)

    async def __aenter__(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, error_type, *_):
        await self.gateway.drop()
        await self._runner.cleanup()
        if self.rest.problems and error_type is None:
            raise AssertionError(f"Against Discord's API description: {self.rest.problems}")

    @property
    def env(self):
        return {"BACKCHAT_DISCORD_TOKEN": TOKEN, "BACKCHAT_DISCORD_API_URL": f"http://{self._host}"}

    def author(self, user):
        return super().author(payloads.person_id(user))

    def room(self, group):
        return f"discord:{BOT}:{Place(group).id}"

    def promote(self, user, group):
        self.roles[user].append(payloads.MANAGERS)

    async def remove_bot(self, group, unavailable=False):
        """From the whole server. With `unavailable`, that only has an outage."""
        self.server.has_bot = unavailable
        gone = {"id": str(GUILD), **({"unavailable": True} if unavailable else {})}
        await self.gateway.dispatch("GUILD_DELETE", gone, GUILDS)

    async def delete_channel(self, group, topic=None):
        place = self._places.pop(Place(group, topic).id)
        for key, other in list(self._places.items()):
            if topic is None and other.chat == group:
                del self._places[key]
        event = "CHANNEL_DELETE" if topic is None else "THREAD_DELETE"
        await self.gateway.dispatch(event, payloads.channel(place), GUILDS)

    async def ready(self):
        await asyncio.wait_for(self.gateway.ready(), 60)

    async def say(
        self, user, text, *, group=None, topic=None, mention=False, reply_to=None, ping=True, **rest
    ):
        """`ping` is the switch on a reply. Other keywords replace fields of the message."""
        place = await self._place(user, group, topic)
        content = f"<@{BOT}> {text}".strip() if mention else text
        author = payloads.user(payloads.person_id(user))
        message = payloads.message(next(self.ids), place, author, content)
        message["mention_everyone"] = "@everyone" in content
        mentioned = {int(found) for found in re.findall(r"<@!?(\d+)>", content)}
        if reply_to is not None:
            quoted = self._quote(message, reply_to)
            if quoted and ping and "webhook_id" not in quoted:
                mentioned.add(int(quoted["author"]["id"]))
        message["mentions"] = [payloads.user(who, bot=who == BOT) for who in mentioned]
        message["mention_roles"] = re.findall(r"<@&(\d+)>", content)
        await self._publish({**message, **rest}, roles=self.roles[user])
        return int(message["id"])

    async def command(
        self, user, name, argument="", *, group=None, topic=None, locale="en-US", typing=False
    ):
        """Returns the interaction's token. The app offers only commands that are registered."""
        await asyncio.wait_for(self._synced.wait(), 60)
        command, place = self.commands[name], await self._place(user, group, topic)
        assert (1 if place.direct else 0) in command["contexts"], f"/{name} is not offered here"
        data = {"id": command["id"], "name": name, "type": 1}
        if argument or typing:
            option = command["options"][0]
            data["options"] = [{"name": option["name"], "type": option["type"], "value": argument}]
        if typing:
            assert option.get("autocomplete"), f"/{name} completes nothing"
            data["options"][0]["focused"] = True
        token = f"interaction-{uuid.uuid4().hex}"
        self.interactions[token] = Interaction(place)
        event = payloads.interaction(
            next(self.ids), token, place, user, data, locale, self.roles[user]
        )
        await self.gateway.dispatch("INTERACTION_CREATE", {**event, "type": 4 if typing else 2})
        return token

    async def suggestions(self, user, name, typed="", group=None):
        token = await self.command(user, name, typed, group=group, typing=True)
        await until(lambda: self.interactions[token].choices is not None)
        return self.interactions[token].choices

    async def edit(self, message_id, text):
        edited = {**self._messages[message_id], "content": text}
        await self._publish({**edited, "edited_timestamp": edited["timestamp"]}, "MESSAGE_UPDATE")

    def delete(self, message_id):
        del self._messages[message_id]

    async def _place(self, user, group, topic):
        if topic is not None:
            await self._place(user, group, None)
        place = Place(user, direct=True) if group is None else Place(group, topic)
        if place.id not in self._places:
            self._places[place.id] = place
            if not place.direct:
                event = "CHANNEL_CREATE" if topic is None else "THREAD_CREATE"
                await self.gateway.dispatch(event, payloads.channel(place), GUILDS)
        return place

    def _quote(self, message, message_id):
        quoted = self._messages.get(message_id)
        reference = {"type": 0, "message_id": str(message_id), "channel_id": message["channel_id"]}
        nested = quoted and {k: v for k, v in quoted.items() if k != "referenced_message"}
        message.update(type=19, message_reference=reference, referenced_message=nested)
        return quoted

    def _as_shown(self, message, shows_content):
        direct = self._places[message["channel_id"]].direct
        if quoted := message.get("referenced_message"):
            message = {**message, "referenced_message": self._as_shown(quoted, shows_content)}
        if direct or shows_content or BOT_USER in (message["author"], *message["mentions"]):
            return message
        return {**message, "content": "", "attachments": [], "embeds": []}

    async def _publish(self, message, event="MESSAGE_CREATE", roles=()):
        self.server.add(message)
        if self._places[message["channel_id"]].direct:
            await self.gateway.dispatch(event, message, DIRECT_MESSAGES)
            return
        seen = {**message, "guild_id": str(GUILD), "member": payloads.member(roles)}
        seen = self._as_shown(seen, self.gateway.shows_content)
        await self.gateway.dispatch(event, seen, GUILD_MESSAGES)

    async def _history(self, query, channel_id):
        page = self.server.history(channel_id, int(query["after"]), int(query["limit"]))
        return [self._as_shown(message, self.gateway.granted) for message in page]

    async def _log_in(self, _):
        return payloads.own_user()

    async def _application(self, _):
        return payloads.application(flags=1 << 19 if self.gateway.granted else 0)

    async def _find_gateway(self, _):
        limit = {"remaining": self.gateway.sessions_left, "reset_after": self.sessions_reset_ms}
        limit.update(total=1000, max_concurrency=1)
        return {
            "url": f"ws://{self._host}/gateway",
            "shards": self.gateway.shards,
            "session_start_limit": limit,
        }

    async def _sync(self, body, application_id):
        if application_id != str(APPLICATION):
            raise ApiError(403, 50001, "Missing Access")
        defaults = {"type": 1, "version": "1", "default_member_permissions": None}
        defaults["application_id"] = application_id
        self.commands = {c["name"]: {**defaults, **c, "id": str(next(self.ids))} for c in body}
        self._synced.set()
        return list(self.commands.values())

    async def _send(self, body, channel_id):
        if channel_id not in self._places:
            raise ApiError(404, 10003, "Unknown Channel")
        if body.get("enforce_nonce") and body["nonce"] in self._nonces:
            return self._nonces[body["nonce"]]
        message = self._compose(self._places[channel_id], body)
        if reference := body.get("message_reference"):
            if not self.server.may_read_history:
                raise ApiError(400, 160002, "Cannot reply without permission to read history")
            target = int(reference["message_id"])
            if self._messages.get(target, {}).get("channel_id") == channel_id:
                self._quote(message, target)
            elif reference.get("fail_if_not_exists", True):
                raise ApiError(400, 50035, "Invalid Form Body")
        if "nonce" in body:
            self._nonces[body["nonce"]] = message
        return await self._show(message, body)

    async def _type(self, _, channel_id):
        place = self._places[channel_id]
        self.typing.append((place.chat, place.topic))

    async def _defer(self, body, interaction_id, token):
        interaction = self.interactions.get(token)
        if interaction is None or time.monotonic() - interaction.at > 3:
            raise ApiError(404, 10062, "Unknown interaction")
        if interaction.state != "new":
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        if body["type"] == 8:
            if len(body["data"]["choices"]) > 25:
                raise ApiError(400, 50035, "Invalid Form Body")
            interaction.choices = [choice["value"] for choice in body["data"]["choices"]]
            return {"interaction": {"id": interaction_id, "type": 4}}
        interaction.state, interaction.message_id = "thinking", next(self.ids)
        return {"interaction": {"id": interaction_id, "type": 2, "response_message_loading": True}}

    def _acknowledged(self, application_id, token, *, original):
        interaction = self.interactions.get(token)
        if application_id != str(APPLICATION) or not interaction or interaction.state == "new":
            raise ApiError(404, 10015, "Unknown Webhook")
        if interaction.state == "expired":
            raise ApiError(401, 50027, "Invalid Webhook Token")
        if original and interaction.state == "deleted":
            raise ApiError(404, 10008, "Unknown Message")
        return interaction

    async def _answer(self, body, application_id, token):
        interaction = self._acknowledged(application_id, token, original=True)
        message = self._compose(interaction.place, body)
        message.update(id=str(interaction.message_id), type=20, webhook_id=application_id)
        if interaction.state == "answered":
            return message
        interaction.state = "answered"
        return await self._show(message, body, "MESSAGE_UPDATE")

    async def _withdraw(self, _, application_id, token):
        self._acknowledged(application_id, token, original=True).state = "deleted"

    async def _follow_up(self, body, application_id, token):
        place = self._acknowledged(application_id, token, original=False).place
        return await self._show({**self._compose(place, body), "webhook_id": application_id}, body)

    def _compose(self, place, body):
        content = body.get("content", "")
        if not content.strip():
            raise ApiError(400, 50006, "Cannot send an empty message")
        if len(content.encode("utf-16-le")) // 2 > 2000:
            raise ApiError(400, 50035, "Invalid Form Body")
        return payloads.message(next(self.ids), place, BOT_USER, content.strip())

    async def _show(self, message, body, event="MESSAGE_CREATE"):
        content, quoted = message["content"], message.get("referenced_message")
        allowed = body.get("allowed_mentions", {"parse": ["everyone"], "replied_user": True})
        if allowed.get("parse"):
            self.pings += re.findall(r"@everyone|@here|<@[!&]?\d+>", content)
        self.pings += [f"<@{who}>" for who in allowed.get("users", ()) if f"{who}>" in content]
        if quoted and allowed.get("replied_user"):
            self.pings.append(quoted["author"]["id"])
        if not body.get("flags", 0) & _SUPPRESS_EMBEDS:
            self.unfurled += re.findall(r"https?://\S+", payloads.displayed(content))
        await self._publish(message, event)
        place, reply_to = self._places[message["channel_id"]], quoted and int(quoted["id"])
        text = payloads.displayed(content)
        await self.record(Sent(int(message["id"]), place.chat, text, reply_to, place.topic))
        return message
