import pytest

from engine.settings import Settings


@pytest.fixture(params=["sqlite", "redis"])
def settings(request):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    return Settings(redis_url=url, chat_queue=4, bot_queue=30, history_exchanges=3)
