"""The objects of Discord's API, and the snowflakes that stand for a test's small numbers."""

import re
import time
from typing import NamedTuple

BOT = 900_000_000_000_000_001
APPLICATION = 900_000_000_000_000_002
GUILD = 900_000_000_000_000_003
BOT_ROLE, MANAGERS = 900_000_000_000_000_004, 900_000_000_000_000_005
MANAGE_CHANNELS = 1 << 4
_EPOCH_MS = 1_420_070_400_000
_PEOPLE, _DIRECT, _CHANNELS, _THREADS = (n * 10**17 for n in (2, 3, 4, 5))
_TIME = "2026-01-01T00:00:00+00:00"
MEMBER = {"roles": [], "joined_at": _TIME, "flags": 0, "deaf": False, "mute": False}
MEMBER |= dict.fromkeys(["avatar", "banner", "communication_disabled_until", "nick"])
MEMBER |= {"premium_since": None, "pending": False}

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


class Snowflakes:
    """Ids that tell the time, as Discord's do."""

    def __init__(self):
        self.now, self._last = time.time, 0

    def __next__(self):
        self._last += 1
        return (int(self.now() * 1000) - _EPOCH_MS << 22) + self._last % (1 << 22)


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
        return {"id": place.id, "type": 1, "flags": 0, "recipients": [user(person_id(place.chat))]}
    common = {"id": place.id, "guild_id": str(GUILD), "name": f"chat-{place.chat}", "flags": 0}
    if place.topic is None:
        return {**common, "type": 0, "position": place.chat, "permission_overwrites": []}
    return {
        **common,
        "type": 11,
        "parent_id": Place(place.chat).id,
        "owner_id": str(person_id(1)),
        "message_count": 0,
        "member_count": 1,
        "total_message_sent": 0,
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
    role |= dict.fromkeys(["position", "color", "flags"], 0)
    role |= dict.fromkeys(["hoist", "managed", "mentionable"], False)
    return {**role, "colors": colours, "icon": None, "unicode_emoji": None, **fields}


def member(roles):
    permissions = MANAGE_CHANNELS if MANAGERS in roles else 0
    return {**MEMBER, "roles": list(map(str, roles)), "permissions": str(permissions)}


def guild():
    unset = """icon description home_header splash discovery_splash banner application_id
        afk_channel_id system_channel_id widget_channel_id max_presences vanity_url_code
        rules_channel_id safety_alerts_channel_id public_updates_channel_id incidents_data"""
    zero = """system_channel_flags verification_level default_message_notifications mfa_level
        explicit_content_filter max_members max_stage_video_channel_users max_video_channel_users
        premium_tier premium_subscription_count nsfw_level"""
    return {
        **dict.fromkeys(unset.split()),
        **dict.fromkeys(zero.split(), 0),
        **dict.fromkeys(["widget_enabled", "premium_progress_bar_enabled", "nsfw"], False),
        **{name: [] for name in ("features", "emojis", "stickers")},
        "owner_id": str(person_id(0)),
        "region": "",
        "afk_timeout": 300,
        "preferred_locale": "en-US",
        "id": str(GUILD),
        "name": "server",
        "roles": [
            _role(GUILD, permissions=1 << 10 | 1 << 11),
            _role(BOT_ROLE, tags={"bot_id": str(BOT)}),
            _role(MANAGERS, MANAGE_CHANNELS),
        ],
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
