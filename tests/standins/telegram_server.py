"""The Bot API's HTTP side: tokens, form fields, error bodies and scripted faults."""

import asyncio
import json
from collections import defaultdict, deque

from aiohttp import web

from tests.standins import telegram_spec

HANG = "accept the request and never answer"
DROP = "close the connection without an answer"
LOST = "carry the call out, and close the connection without an answer"
SILENT = "carry the call out, and never answer"
# Every other field is written as JSON.
_STRINGS = {"text", "parse_mode", "language_code", "action", "url", "secret_token"}
_STRINGS |= {"callback_query_id"}


class Refusal(Exception):
    """An error in the Bot API's own form."""

    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def too_many_requests(seconds):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


class BotApiServer:
    """Serves `methods`, which maps a name to an async function of the call's parameters."""

    def __init__(self, token, methods):
        self.token, self._methods = token, methods
        self.calls = defaultdict(list)
        self.checked, self.problems = telegram_spec.SPEC.exists(), []
        self._faults = defaultdict(deque)

    def fail(self, method, *faults):
        """Meet the next calls with these: a Refusal, a constant above, or a `web.Response`."""
        self._faults[method].extend(faults)

    async def start(self):
        app = web.Application()
        app.router.add_post("/bot{token}/{method}", self._handle)
        # No access log, because each address holds the token.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self._runner.cleanup()

    async def _handle(self, request):
        try:
            return await self._answer(request, **request.match_info)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])

    async def _answer(self, request, token, method):
        form = await request.post()
        if ":" not in token or method not in self._methods:
            raise Refusal(404, "Not Found")
        if token != self.token:
            raise Refusal(401, "Unauthorized")
        parameters = {k: v if k in _STRINGS else json.loads(v) for k, v in form.items()}
        self.calls[method].append(parameters)
        self._check(telegram_spec.call_problems, method, parameters)
        if self._faults[method]:
            if (fault := self._faults[method].popleft()) in (LOST, SILENT):
                await self._methods[method](parameters)
            return await self._act_out(fault, request)
        result = await self._methods[method](parameters)
        self._check(telegram_spec.result_problems, method, result)
        return web.json_response({"ok": True, "result": result})

    def _check(self, problems, method, value):
        if self.checked:
            self.problems += problems(method, value)

    async def _act_out(self, fault, request):
        if isinstance(fault, Refusal):
            raise fault
        if isinstance(fault, web.Response):
            return fault
        if fault in (DROP, LOST):
            request.transport.abort()
        await asyncio.Future()  # cancelled when the connection closes
