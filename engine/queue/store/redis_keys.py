"""Encrypts text for a Redis whose files cannot be rewritten, such as a managed one.

Each day has its own key, which is the hash of the day before's. Only the oldest key that is still
needed is kept. Once a day's text has expired, that key gives way to the next, and no copy of the
text can be read again, in any file or backup of Redis.

The key must stay out of those files, and yet reach every host. So it lies in Redis's script cache,
which Redis 7 neither saves nor replicates, and in a file on each host, from which the cache is
filled again after a restart or a failover.
"""

import asyncio
import base64
import hashlib
import json
import logging
import math
import os
import time
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from redis import exceptions
from redis.asyncio import Redis

from engine.queue.messages import Record, digest
from engine.queue.store.redis_copy import save_privately, saved_text

DAY = 86400
OTHERS_SECONDS = 30.0
"""How long a process that lacks the key waits for another to bring it."""
_POINTER = "backchat:key"
"""Holds the oldest key's day, and the hash of its script."""
_TEXT_FIELDS = ("text", "quoted", "said", "reply")
_NONCE_BYTES = 12
log = logging.getLogger(__name__)


class DayKey(Record):
    day: int
    secret: str

    def on(self, day: int) -> "DayKey":
        """The key of a later day. An earlier day's cannot be worked out, so that gives this one."""
        secret = self.secret
        for _ in range(day - self.day):
            secret = hashlib.sha256(f"next {secret}".encode()).hexdigest()
        return DayKey(day=max(day, self.day), secret=secret)

    @property
    def script(self) -> str:
        return f"return '{self.model_dump_json()}'"

    @property
    def pointer(self) -> str:
        return f"{self.day} {digest(self.script)}"


async def today(redis: Redis) -> int:
    """By Redis's clock, so that one host's wrong clock cannot destroy a key early."""
    return (await redis.time())[0] // DAY


class Keys:
    def __init__(self, redis: Redis, path: Path, kept_seconds: float) -> None:
        self._redis, self._path, self._kept_days = redis, path, math.ceil(kept_seconds / DAY)
        text = saved_text(path)
        self._oldest = DayKey.read(text) if text else None
        self._ciphers: dict[int, AESGCM] = {}
        self._today, self._syncing = 0, asyncio.Lock()

    @property
    def lifetime_seconds(self) -> float:
        """From now until the key in use is gone, at most."""
        return (self._day_in_use - self._today + self._kept_days + 1) * DAY

    @property
    def _day_in_use(self) -> int:
        """Later than today only if Redis's clock has been far ahead."""
        return max(self._today, self._oldest.day if self._oldest else 0)

    async def sync(self) -> None:
        """Agree on the key with Redis and the other hosts, and destroy it once it is too old."""
        async with self._syncing:
            self._today = await today(self._redis)
            first_day = self._today - self._kept_days
            while True:
                pointer, key = await self._find(first_day)
                key = key.on(first_day)
                (cached,) = await self._redis.script_exists(digest(key.script))
                if (cached and pointer == key.pointer) or await self._replace(pointer, key):
                    break
            if key != self._oldest:
                self._oldest, self._ciphers = key, {}
                await asyncio.to_thread(save_privately, self._path, key)

    async def _find(self, first_day: int) -> tuple[str | None, DayKey]:
        """The pointer, and the key that it names; or a new key, if nobody has that."""
        deadline = time.monotonic() + OTHERS_SECONDS
        while pointer := await self._redis.get(_POINTER):
            day, _, sha = str(pointer).partition(" ")
            if self._oldest and day.isdigit() and self._oldest.on(int(day)).pointer == pointer:
                return str(pointer), self._oldest.on(int(day))
            try:
                return str(pointer), DayKey.model_validate_json(await self._redis.evalsha(sha, 0))
            except exceptions.NoScriptError:
                if time.monotonic() > deadline:
                    log.error(
                        "No host has the key to the text in Redis, so that text is lost; "
                        "keep BACKCHAT_HOME on a disk that outlasts a restart"
                    )
                    break
            await asyncio.sleep(0.2)
        new = DayKey(day=first_day, secret=os.urandom(32).hex())
        return (str(pointer), new) if pointer else (None, self._oldest or new)

    async def _replace(self, pointer: str | None, key: DayKey) -> bool:
        """In one step, so that the cache is never without the key that the pointer names."""
        async with self._redis.pipeline() as pipe:
            await pipe.watch(_POINTER)
            if await pipe.get(_POINTER) != pointer:
                return False
            pipe.multi()  # type: ignore[no-untyped-call]
            if pointer not in (None, key.pointer):
                pipe.script_flush()  # the only way to drop a script; clients load theirs again
            pipe.script_load(key.script)
            pipe.set(_POINTER, key.pointer)
            try:
                results = await pipe.execute(raise_on_error=False)  # or it would quote the key
            except exceptions.WatchError:
                return False
        for error in results:
            if isinstance(error, Exception):
                raise error
        return True

    def _cipher(self, day: int) -> AESGCM:
        assert self._oldest is not None
        if day not in self._ciphers:
            if not self._oldest.day <= day <= self._day_in_use + 1:
                raise KeyError(day)
            self._ciphers[day] = AESGCM(bytes.fromhex(self._oldest.on(day).secret))
        return self._ciphers[day]

    def seal(self, record: Record) -> str:
        """Its JSON, with only the text encrypted: the scripts need the rest."""
        fields, day = record.model_dump(mode="json"), self._day_in_use
        for name in fields.keys() & _TEXT_FIELDS:
            nonce = os.urandom(_NONCE_BYTES)
            sealed = nonce + self._cipher(day).encrypt(nonce, fields.pop(name).encode(), None)
            fields[f"sealed_{name}"] = base64.b64encode(sealed).decode()
        return json.dumps({**fields, "key_day": day}, ensure_ascii=False)

    def unseal(self, payload: str) -> str:
        """What is not sealed stays as it is. So does what cannot be opened: a damaged record."""
        try:
            fields = json.loads(payload)
            cipher = self._cipher(fields["key_day"])
            for name in _TEXT_FIELDS:
                if sealed := base64.b64decode(fields.get(f"sealed_{name}", "")):
                    nonce, text = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
                    fields[name] = cipher.decrypt(nonce, text, None).decode()
        except (ValueError, KeyError, TypeError, InvalidTag):
            return payload
        return json.dumps(fields, ensure_ascii=False)
