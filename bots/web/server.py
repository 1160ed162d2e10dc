"""The HTTP server: its routes, and its start and stop."""

import asyncio
import logging
import os
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from bots.locales import say
from bots.web import access
from bots.web.caller import LONGEST_WAIT, Caller
from bots.web.completions import Completion, Json, streamed, whole
from bots.web.errors import ApiError
from bots.web.settings import WebSettings, is_loopback
from engine.errors import BackchatError
from engine.lifecycle import PartState, race
from engine.queue.calls import WEB, CallResult
from engine.queue.store.base import Store
from engine.queue.switch import Listing, ModelSelector
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import language_of

DEFAULT = "default"
"""As a model's name, it follows `models use`, unless a checkpoint is called that."""
DRAIN_SECONDS = 5.0
_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
log = logging.getLogger(__name__)
_library_log = log.getChild("aiohttp")
_library_log.disabled = True  # it would quote each malformed request


def _described(listing: Listing) -> Json:
    name = listing.model.name
    return {"id": name, "object": "model", "created": listing.created, "owned_by": "backchat"}


class WebServer:
    def __init__(self, store: Store, settings: WebSettings) -> None:
        if not (is_loopback(settings.http_host) or settings.http_token):
            raise BackchatError(
                f"To listen on {settings.http_host}, set BACKCHAT_HTTP_TOKEN to a long random "
                "text, which clients then give as their API key"
            )
        self._settings, self._selector = settings, ModelSelector(store)
        self._caller, self._rates = Caller(store), access.Rates(settings)
        self._offered: dict[str, Listing] = {}
        self._files = {file.name: file.read_bytes() for file in _PAGE.iterdir()}
        self._state: PartState = "starting"
        self.address = ""

    def state(self) -> PartState:
        return self._state

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set, then finish what was asked, for a few seconds at most."""
        await race(self._listen(stop), self._caller.run(), self._follow_workers())

    async def _listen(self, stop: asyncio.Event) -> None:
        app = web.Application(middlewares=[self._guarded])
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/v1/models/{name}", self._model)
        app.router.add_get("/{file:[^/]*}", self._file)
        runner = web.AppRunner(app, access_log=None, logger=_library_log, auto_decompress=False)
        await runner.setup()
        try:
            await self._bind(runner)
            self._state = "serving"
            log.info("The web page is at %s, and the API at %s/v1", self.address, self.address)
            await stop.wait()
        finally:
            self._state = "stopping"
            await race(runner.cleanup(), self._cut_off())

    async def _cut_off(self) -> None:
        await asyncio.sleep(DRAIN_SECONDS)
        self._caller.refuse_rest(ApiError(503, "The server is stopping", "stopping"))
        await asyncio.sleep(0.5)

    async def _bind(self, runner: web.AppRunner) -> None:
        host, port = self._settings.http_host, self._settings.http_port
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise BackchatError(
                f"Cannot listen on {host}:{port} ({reason}); "
                "change --port, BACKCHAT_HTTP_PORT or BACKCHAT_HTTP_HOST"
            ) from None
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"

    async def _follow_workers(self) -> None:
        while True:
            self._offered = await self._selector.offered(WEB)
            await asyncio.sleep(1)

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check_site(request, self._settings)
            if handler != self._file:  # the page holds nothing secret, and asks for the token
                access.check_token(request, self._settings)
            response = await handler(request)
        except ApiError as error:
            response = error.response()
        except web.HTTPException as error:
            text = f"{error.reason}; this server has POST /v1/chat/completions and GET /v1/models"
            response = ApiError(error.status, text, "unknown_url").response()
            if hdrs.ALLOW in error.headers:
                response.headers[hdrs.ALLOW] = error.headers[hdrs.ALLOW]
        except Exception as error:  # without its text, which may quote the request
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request raised %s\n%s", type(error).__name__, trace)
            response = ApiError(500, "The server failed on this request; see its log").response()
        response.headers.update(_HEADERS)
        return response

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        """The store's calls wait out an outage, but a client should hear of it."""
        seconds = min(LONGEST_WAIT, self._settings.deadline_seconds)
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            text = f"No answer within {seconds:g} s; the workers are busy, or the store is down"
            raise ApiError(503, text, "timeout") from None

    async def _refresh(self) -> None:
        self._offered = await self._selector.offered(WEB)
        if not self._offered:
            raise ApiError(503, "No worker is running; start `backchat worker`", "no_worker")

    async def _listing(self, name: str) -> Listing | None:
        """None for the default. Outsiders are not told which private models there are."""
        if not (name in self._offered or (name == DEFAULT and self._offered)):
            await self._refresh()
        if name in self._offered or name == DEFAULT:
            return self._offered.get(name)
        raise ApiError(
            404,
            f"The model {name[:60]!r} does not exist, or is private and needs `backchat models "
            f"allow NAME {WEB}` on the host; choose one of: {', '.join(self._offered)}",
            "model_not_found",
            "model",
        )

    async def _models(self, request: web.Request) -> web.Response:
        async with self._in_time():
            await self._refresh()
            default = (await self._selector.default()).name
        listings = sorted(self._offered.values(), key=lambda each: each.model.name != default)
        return web.json_response({"object": "list", "data": list(map(_described, listings))})

    async def _model(self, request: web.Request) -> web.Response:
        async with self._in_time():
            listing = await self._listing(request.match_info["name"])
            listing = listing or await self._listing((await self._selector.default()).name)
        return web.json_response(listing and _described(listing))

    async def _results(
        self, asked: Completion, turns: list[str], address: str | None
    ) -> list[CallResult]:
        async with self._in_time():
            listing = await self._listing(asked.model)
            self._rates.check(asked.safety_identifier or asked.user, address, turns[-1])
            calls = asked.calls(turns, listing.model if listing else None)
            results = await asyncio.gather(*map(self._caller.ask, calls))
        if listing and any(result.model != asked.model for result in results):
            text = f"The model {asked.model!r} cannot be loaded; see the worker's log"
            raise ApiError(503, text, "model_unavailable", "model")
        return results

    async def _complete(self, request: web.Request) -> web.Response:
        asked = Completion.parse(await access.read_body(request))
        turns = asked.turns(self._settings.history_exchanges)
        asked.messages.clear()  # or all of each waiting request would stay in memory
        try:
            results = await self._results(asked, turns, request.remote)
        except ApiError as error:
            if error.status < 429 or not speaks_of_self_harm(turns[-1]):
                raise
            # A cry for help gets the helplines even when no model can answer.
            text = say(language_of(turns[-1]) or "en", "busy_care")
            results = [CallResult(text=text, source="care", model=asked.model)]
        if asked.stream:
            return web.Response(text=streamed(asked, results), content_type="text/event-stream")
        return web.json_response(text=whole(asked, results))

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        kind = _TYPES.get(Path(name).suffix)
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8")
