"""Errors in the form that OpenAI's clients expect."""

from aiohttp import web


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def response(self) -> web.Response:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {
            "message": str(self),
            "type": "rate_limit_error" if self.status == 429 else kind,
            "param": self.param,
            "code": self.code,
        }
        response = web.json_response({"error": error}, status=self.status)
        if self.status in (429, 503):
            response.headers["Retry-After"] = "2"
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
