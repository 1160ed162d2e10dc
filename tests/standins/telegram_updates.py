"""How the stand-in hands updates over: to a poll, or to a webhook."""

import asyncio
import itertools
import re
import time
from contextlib import suppress

import aiohttp

from tests.standins.telegram_server import Refusal


class Updates:
    def __init__(self):
        self.unconfirmed = []
        self.ids = itertools.count(500_000)
        self.webhook = None
        """The parameters that it was set with."""
        self.listened = asyncio.Event()
        self._allowed, self._error = [], {}
        self._held = asyncio.Event()

    def push(self, kind, subject):
        if not self._allowed or kind in self._allowed:
            self.unconfirmed.append({"update_id": next(self.ids), kind: subject})
            self._held.set()

    async def get(self, call):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self._allowed = call.get("allowed_updates", self._allowed)
        self.unconfirmed = [u for u in self.unconfirmed if u["update_id"] >= call.get("offset", 0)]
        self._held.set()  # ends an earlier poll that is still held
        held = self._held = asyncio.Event()
        self.listened.set()
        if not self.unconfirmed:
            with suppress(TimeoutError):
                async with asyncio.timeout(call.get("timeout", 0)):
                    await held.wait()
        if held is not self._held:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.unconfirmed[: min(call.get("limit", 100), 100)]

    async def set_webhook(self, call):
        """It takes plain HTTP on loopback, as a self-hosted Bot API server does."""
        if not call["url"].startswith("http://127.0.0.1:"):
            raise Refusal(400, "Bad Request: bad webhook: Failed to resolve host")
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,256}", call.get("secret_token", "")):
            raise Refusal(400, "Bad Request: secret token contains unallowed characters")
        self.webhook, self._allowed = call, call.get("allowed_updates", self._allowed)
        self.listened.set()
        return True

    async def delete_webhook(self, call):
        self.webhook = None
        return True

    async def webhook_info(self, call):
        return {
            "url": self.webhook["url"] if self.webhook else "",
            "has_custom_certificate": False,
            "pending_update_count": len(self.unconfirmed),
            **self._error,
        }

    async def keep_posting(self):
        """An update is offered to the webhook until that answers with success."""
        while True:
            if not (self.webhook and self.unconfirmed and await self._post(self.unconfirmed[0])):
                await asyncio.sleep(0.02)

    async def _post(self, update):
        url, secret = self.webhook["url"], self.webhook.get("secret_token", "")
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret}
        try:
            async with aiohttp.request("POST", url, json=update, headers=headers) as response:
                response.raise_for_status()
        except aiohttp.ClientError:
            self._error = {"last_error_date": int(time.time()), "last_error_message": "Refused"}
            return False
        self.unconfirmed.remove(update)
        return True
