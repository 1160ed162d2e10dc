import pytest

from engine.settings import Settings


@pytest.fixture(params=["sqlite", "redis", "managed redis"])
def settings(request):
    server = None if request.param == "sqlite" else request.getfixturevalue("redis_server")
    if request.param == "managed redis":
        server.restrict()
    return Settings(
        redis_url=server and server.url, chat_queue=4, bot_queue=30, history_exchanges=3
    )
