"""The objects of Discord's API, and the snowflakes that stand for a test's small numbers."""

import re
from typing import NamedTuple

BOT = 900_000_000_000_000_001
APPLICATION = 900_000_000_000_000_002
GUILD = 900_000_000_000_000_003
BOT_ROLE, MANAGERS = 900_000_000_000_000_004, 900_000_000_000_000_005
MANAGE_CHANNELS = 1 << 4
FIRST_ID = 1_400_000_000_000_000_000
_PEOPLE, _DIRECT, _CHANNELS, _THREADS = (n * 10**17 for n in (2, 3, 4, 5))
_TIME = "2026-01-01T00:00:00+00:00"
MEMBER = {"roles": [], "joined_at": _TIME, "flags": 0, "deaf": False, "mute": False}

_MARKUP = re.compile(
    r"""
      \\(?P<escaped>[^0-9A-Za-z\s])
    | <(?P<wrapped>https?://[^\s>]+)>
    | (?P<link>https?://[^\s<]+)
    | (?P<mark>\*{1,3}|_{1,2}|~~|\|\||`+)(?P<styled>.+?)(?P=mark)
    | \[(?P<label>[^\]]+)\]\([^)]+\)
    | <(?:@[!&]?|\#|t:)\d+> | :[a-z_]+:
    | ^\ *(?:\#{1,3}|-\#|>|>>>|[-*]|\d+\.)\ +
    """,
    re.MULTILINE | re.VERBOSE,
)


def displayed(content):
    """Escapes are removed and markup is swallowed, so a text that was not escaped changes."""
    return _MARKUP.sub(
        lambda match: next(
            filter(None, match.group("escaped", "wrapped", "link", "styled", "label")), ""
        ),
        content,
    )


def clickable(content):
    found = (match["wrapped"] or match["link"] for match in _MARKUP.finditer(content))
    return list(filter(None, found))


class Place(NamedTuple):
    """A direct chat, a channel of the one server, or a thread in such a channel."""

    chat: int
    topic: int | None = None
    direct: bool = False

    @property
    def id(self):
        if self.topic is not None:
            return str(_THREADS + self.chat * 10**6 + self.topic)
        return str((_DIRECT if self.direct else _CHANNELS) + self.chat)


def person_id(number):
    return _PEOPLE + number


def user(snowflake, bot=False):
    return {
        "id": str(snowflake),
        "username": "backchat" if snowflake == BOT else f"user{snowflake % 10**6}",
        "discriminator": "0",
        "avatar": None,
        "global_name": None,
        "primary_guild": None,
        "public_flags": 0,
        "flags": 0,
        "bot": bot,
    }


BOT_USER = user(BOT, bot=True)


def own_user():
    profile = {name: value for name, value in BOT_USER.items() if name != "primary_guild"}
    return {**profile, "mfa_enabled": False, "locale": "en-US"}


def application(flags=0):
    return {
        "id": str(APPLICATION),
        "name": "backchat",
        "description": "",
        "icon": None,
        "type": None,
        "verify_key": "0" * 64,
        "flags": flags,
        "flags_new": str(flags),
        "bot_public": True,
        "bot_require_code_grant": False,
        "owner": user(person_id(1)),
        "team": None,
        "redirect_uris": [],
        "interactions_endpoint_url": None,
        "role_connections_verification_url": None,
        "approximate_guild_count": 1,
        "approximate_user_install_count": 0,
        "approximate_user_authorization_count": 0,
        "explicit_content_filter": 0,
        "eligible_oauth2_scopes": [],
    }


def channel(place):
    if place.direct:
        return {"id": place.id, "type": 1, "recipients": [user(person_id(place.chat))]}
    common = {"id": place.id, "guild_id": str(GUILD), "name": f"chat-{place.chat}"}
    if place.topic is None:
        return {**common, "type": 0, "position": place.chat, "permission_overwrites": []}
    return {
        **common,
        "type": 11,
        "parent_id": Place(place.chat).id,
        "owner_id": str(person_id(1)),
        "message_count": 0,
        "member_count": 1,
        "thread_metadata": {
            "archived": False,
            "locked": False,
            "auto_archive_duration": 1440,
            "archive_timestamp": _TIME,
        },
    }


def _role(snowflake, permissions=0, **fields):
    colours = {"primary_color": 0, "secondary_color": None, "tertiary_color": None}
    role = {"id": str(snowflake), "name": "role", "permissions": str(permissions)}
    return {**role, "colors": colours, **fields}


def member(roles):
    permissions = MANAGE_CHANNELS if MANAGERS in roles else 0
    return {**MEMBER, "roles": list(map(str, roles)), "permissions": str(permissions)}


def guild(places):
    return {
        "id": str(GUILD),
        "name": "server",
        "unavailable": False,
        "roles": [
            _role(GUILD, permissions=1 << 10 | 1 << 11),
            _role(BOT_ROLE, tags={"bot_id": str(BOT)}),
            _role(MANAGERS, MANAGE_CHANNELS),
        ],
        "channels": [channel(p) for p in places if not p.direct and p.topic is None],
        "threads": [channel(p) for p in places if p.topic is not None],
    }


def message(snowflake, place, author, content):
    return {
        "id": str(snowflake),
        "channel_id": place.id,
        "author": author,
        "content": content,
        "type": 0,
        "timestamp": _TIME,
        "edited_timestamp": None,
        "flags": 0,
        "mentions": [],
        "mention_roles": [],
        "mention_everyone": False,
        "attachments": [],
        "embeds": [],
        "components": [],
        "pinned": False,
        "tts": False,
    }


def interaction(snowflake, token, place, person, data, locale, roles):
    who = user(person_id(person))
    in_server = {"guild_id": str(GUILD), "member": {**member(roles), "user": who}, "context": 0}
    return {
        "id": str(snowflake),
        "application_id": str(APPLICATION),
        "type": 2,
        "token": token,
        "version": 1,
        "channel_id": place.id,
        "channel": channel(place),
        "data": data,
        "locale": locale,
        "attachment_size_limit": 10 * 2**20,
        **({"user": who, "context": 1} if place.direct else in_server),
    }
