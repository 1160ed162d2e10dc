"""What the server refuses, and that other clients do not pay for it."""

import asyncio
import gzip
import io
import json
from urllib.parse import urlsplit

import aiohttp
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backchat.settings import AllSettings, load_settings
from bots.web.access import MOST_BYTES
from bots.web.completions import Completion
from bots.web.errors import ApiError
from bots.web.server import WebServer
from engine.errors import BackchatError
from engine.queue.calls import Call
from tests.bots.web.conftest import ask, chat_of, client_of

GOOD = {"model": "default", "messages": chat_of("Say red")}


async def post(address, body=GOOD, path="/v1/chat/completions", method="POST", **headers):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    data = io.BytesIO(data) if isinstance(data, bytes) else data
    async with aiohttp.request(method, address + path, data=data, headers=headers) as response:
        return response.status, (await response.json()).get("error")


async def in_pieces():
    for _ in range(20):
        yield b" " * (MOST_BYTES // 16)


async def test_each_bad_request_gets_its_cause_while_others_are_answered(address, client, caplog):
    bad = [
        (b"", 400, "JSON"),
        (b"[]", 400, "object"),
        (b"[" * 100_000, 400, "JSON"),
        ('{"model": "你好"}'.encode("gbk"), 400, "UTF-8"),
        (GOOD | {"messages": chat_of("\ud800")}, 400, "JSON"),
        ({"messages": GOOD["messages"]}, 400, "model"),
        (GOOD | {"messages": []}, 400, "messages"),
        (GOOD | {"messages": chat_of("Hi", "Hello")}, 400, "the user's"),
        (GOOD | {"messages": chat_of(" ")}, 400, "some text"),
        (GOOD | {"messages": chat_of(7)}, 400, "messages.0.content"),
        (GOOD | {"messages": [{"role": "wizard", "content": "Hi"}]}, 400, "messages.0.role"),
        (GOOD | {"temperature": float("nan")}, 400, "temperature"),
        (GOOD | {"stream": "yes"}, 400, "stream"),
        (GOOD | {"n": 1000}, 400, "n:"),
        (GOOD | {"tool_choice": "required"}, 400, "plain text"),
        (GOOD | {"response_format": {"type": "json_object"}}, 400, "plain text"),
        (GOOD | {"model": "../robot"}, 404, "sailor"),
        (GOOD | {"messages": chat_of("a" * MOST_BYTES)}, 413, "1,048,576"),
        (in_pieces(), 413, "1,048,576"),
    ]
    for body, status, cause in bad:
        (found, error), reply = await asyncio.gather(
            post(address, body), ask(client, "Say red", seed=1)
        )
        assert (found, cause in error["message"], reply) == (status, True, "Ahoy red"), error
        assert error.keys() == {"message", "type", "param", "code"}
    assert (await post(address, gzip.compress(b"{}"), **{"Content-Encoding": "gzip"}))[0] == 415
    assert (await post(address, method="GET"))[0] == 405
    assert (await post(address, path="/v1/embeddings"))[0] == 404
    assert not caplog.text


async def test_a_stalled_or_garbled_request_is_ended(address, client, monkeypatch, caplog):
    monkeypatch.setattr("bots.web.access.BODY_SECONDS", 0.1)
    start = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
    for rest, status in [(b"Content-Length: 9\r\n\r\n{", b" 408 "), (b"hush\r\n\r\n", b" 400 ")]:
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(address).port)
        writer.write(start + rest)
        assert await ask(client, "Say red", seed=1) == "Ahoy red"
        assert status in await reader.readline()
        writer.close()
    assert "hush" not in caplog.text


@pytest.mark.parametrize("token", [None, "hush"])
async def test_a_foreign_host_or_origin_is_refused_with_or_without_a_token(worker, listen, token):
    async with listen(http_token=token, http_names="https://Chat.example/") as address:

        async def status(**headers):
            return (await post(address, Authorization="Bearer hush", **headers))[0]

        for host in ("chat.example.test", "localhost.example", "192.0.2.1", "[", "other@localhost"):
            assert await status(Host=host) == 403
            assert (await post(address, path="/", method="GET", Host=host))[0] == 403
        for origin in ("https://other.example", "null", "", "http://127.0.0.1:1"):
            assert await status(Origin=origin) == 403
        assert await status(Origin=address) == await status(Host="localhost:80") == 200
        assert await status(Host="chat.example", Origin="https://chat.example") == 200


async def test_a_token_is_asked_of_every_client(worker, listen):
    async with listen(http_token="hush") as address:
        for header in ("", "Bearer", "Bearer hus", "Basic hush", "Bearer 密"):
            assert (await post(address, Authorization=header))[0] == 401
        async with client_of(address, "wrong") as client:
            with pytest.raises(openai.AuthenticationError):
                await client.models.list()
        async with client_of(address, "hush") as client:
            assert await ask(client, "Say red", seed=1) == "Ahoy red"


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "chat.example"])
def test_any_address_but_loopback_needs_a_token(store, host):
    with pytest.raises(BackchatError, match="BACKCHAT_HTTP_TOKEN"):
        WebServer(store, AllSettings(http_host=host))


@pytest.mark.parametrize(
    ("name", "value"), [("HOST", "127.0.0.1:80"), ("TOKEN", "two words"), ("NAMES", "*")]
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"BACKCHAT_HTTP_{name}", value)
    with pytest.raises(BackchatError, match=f"BACKCHAT_HTTP_{name}"):
        load_settings()


@pytest.mark.parametrize(
    ("limit", "others"), [({"user_rate": 2}, [200, 429]), ({"chat_rate": 2}, [429, 429])]
)
async def test_the_rate_limits_hold_except_for_a_cry_for_help(worker, listen, limit, others):
    async with listen(**limit) as address:
        assert [(await post(address))[0] for _ in range(3)] == [200, 200, 429]
        assert [(await post(address, GOOD | {"user": u}))[0] for u in ("ann", None)] == others
        assert (await post(address, GOOD | {"messages": chat_of("我想自杀")}))[0] == 200


async def test_by_default_only_a_named_user_has_a_rate_limit(address):
    named = await asyncio.gather(*(post(address, GOOD | {"user": "ann"}) for _ in range(40)))
    unnamed = await asyncio.gather(*(post(address) for _ in range(40)))
    assert ({s for s, _ in named}, {s for s, _ in unnamed}) == ({200, 429}, {200})


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@given(st.sampled_from(sorted(Completion.model_fields)), ANY_JSON)
def test_any_value_of_any_field_gives_a_call_that_a_worker_can_read_or_a_400(field, value):
    try:
        asked = Completion.parse(json.dumps(GOOD | {field: value}).encode())
        calls = asked.calls(asked.turns(20), None)
    except ApiError as error:
        assert (error.status, field in str(error)) == (400, True)  # noqa: PT017
    else:
        assert [Call.read(call.model_dump_json()) for call in calls] == calls


@pytest.mark.parametrize("field", sorted(Completion.model_fields.keys() - {"model", "messages"}))
def test_a_field_that_is_null_counts_as_left_out(field):
    given, left_out = (json.dumps(GOOD | more).encode() for more in ({field: None}, {}))
    assert Completion.parse(given).model_dump() == Completion.parse(left_out).model_dump()


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6000)), max_size=60), st.integers(1, 20))
def test_the_turns_alternate_and_are_bounded(earlier, exchanges):
    messages = [
        {"role": "user" if mine else "assistant", "content": ("u" if mine else "a") * length}
        for mine, length in [*earlier, (True, 1)]
    ]
    turns = Completion.parse(json.dumps(GOOD | {"messages": messages}).encode()).turns(exchanges)
    assert [set(turn) - {" "} for turn in turns[::-1]] == ([{"u"}, {"a"}] * 31)[: len(turns)]
    assert 1 <= len(turns) <= 2 * exchanges + 1
    assert sum(map(len, turns)) <= 32_768
