"""The HTTP side of the stand-in: authorisation, scripted faults and the check of each call."""

import json
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

from tests.standins.discord_spec import SPEC, request_problems, response_problems


class ApiError(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"code": code, "message": message}


@dataclass(frozen=True)
class Fault:
    status: int | None = None
    """None cuts the connection in place of answering."""
    code: int = 0
    retry_after: float | None = None
    everywhere: bool = False
    """The rate limit is the global one."""
    done: bool = False
    """The call takes effect all the same."""

    @property
    def body(self):
        limit = {"retry_after": self.retry_after, "global": self.everywhere}
        return {"code": self.code, "message": "Scripted", **(limit if self.retry_after else {})}


class Rest:
    """Operations are named after their handlers, which take the body or query, and path's parts."""

    def __init__(self, app, token):
        self._app, self._token = app, token
        self.calls = defaultdict(list)
        """The body of each request, by operation."""
        self.faults = defaultdict(deque)
        """What happens to an operation's next requests."""
        self.checked, self.problems = SPEC.exists(), []
        self.flood_control = False
        """Enforces the limit of 50 requests a second."""
        self._times = deque(maxlen=50)

    def _flooding(self):
        now = time.monotonic()
        if len(self._times) == self._times.maxlen and (wait := self._times[0] + 1 - now) > 0:
            return Fault(429, retry_after=wait, everywhere=True)
        self._times.append(now)
        return None

    def route(self, method, path, handler):
        operation = handler.__name__.lstrip("_")

        async def serve(request):
            body = await request.json() if request.can_read_body else None
            self.calls[operation].append(body)
            asked = dict(request.query) if method == "GET" else body
            fault = self.faults[operation].popleft() if self.faults[operation] else None
            if self.flood_control:
                fault = fault or self._flooding()
            if fault is None or fault.done:
                status, answer = await self._answer(request, handler, asked)
            if fault:
                status, answer = fault.status, fault.body
            if status is None:
                request.transport.abort()
                return web.Response()
            if self.checked and status < 500:
                problems = request_problems(method, path, body, request.query)
                problems += response_problems(method, path, status, answer)
                self.problems += [f"{operation}: {problem}" for problem in problems]
            if answer is None:
                return web.Response(status=status)
            # The library wants this type without a charset, and takes a 429 without Via for a ban.
            headers = {"Content-Type": "application/json", "Via": "1.1 google"}
            return web.Response(status=status, body=json.dumps(answer).encode(), headers=headers)

        self._app.router.add_route(method, f"/api/v10{path}", serve)

    async def _answer(self, request, handler, body):
        token_in_path = any(name.endswith("_token") for name in request.match_info)
        try:
            if not token_in_path and request.headers.get("Authorization") != f"Bot {self._token}":
                raise ApiError(401, 0, "401: Unauthorized")
            answer = await handler(body, *request.match_info.values())
        except ApiError as error:
            return error.status, error.body
        return 204 if answer is None else 200, answer
