"""The API through OpenAI's own client, with a real worker on the toy models."""

import asyncio
import json
import shutil

import openai
import pytest
from openai.types import Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.bots.web.conftest import ask, chat_of
from tests.support.running import eventually
from tests.support.toy import COLOURS, VOICES


@pytest.mark.usefixtures("either_store")
async def test_many_clients_each_get_their_own_reply_from_the_model_that_they_named(client, store):
    asked = [(model, colour) for model in VOICES for colour in COLOURS] * 5
    replies = await asyncio.gather(*(ask(client, f"Say {c}", model=m, seed=1) for m, c in asked))
    assert replies == [f"{VOICES[model]} {colour}" for model, colour in asked]

    async def all_counted():
        return await store.counts() == {"received": 60, "answered": 60}

    await eventually(all_counted)
    assert await store.sources() == {"model": 60}


async def test_a_completion_has_every_field_of_the_reference(client):
    raw = await client.chat.completions.with_raw_response.create(
        model="robot", messages=chat_of("Say red"), n=2, seed=-5
    )
    found = ChatCompletion.model_validate_json(raw.text, strict=True)
    assert (found.model, found.id[:9]) == ("robot", "chatcmpl-")
    assert [(c.index, c.message.content, c.finish_reason) for c in found.choices] == [
        (0, "Beep red", "stop"),
        (1, "Beep red", "stop"),
    ]
    assert found.choices[0].backchat == {"source": "model"}
    assert 0 < found.usage.prompt_tokens == found.usage.total_tokens - found.usage.completion_tokens


@pytest.mark.parametrize("usage", [False, True])
async def test_a_stream_gives_the_same_reply(client, usage):
    options = {"model": "sailor", "messages": chat_of("Say blue"), "seed": 1}
    options["stream_options"] = {"include_usage": usage}
    chunks = [c async for c in await client.chat.completions.create(**options, stream=True)]
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    assert (len({c.id for c in chunks}), bool(chunks[-1].usage)) == (1, usage)
    async with client.chat.completions.stream(**options) as stream:
        (choice,) = (await stream.get_final_completion()).choices
    assert (choice.message.content, choice.finish_reason) == ("Ahoy blue", "stop")


async def test_only_the_request_carries_the_history(client):
    for colour in ("green", "purple"):
        reply = await ask(client, f"I like {colour}", "Ahoy noted", "What do I like", seed=1)
        assert reply == f"Ahoy you like {colour}"


async def test_what_other_programs_add_to_a_request_does_no_harm(client):
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    messages = [
        {"role": "system", "content": "Say green"},
        {"role": "assistant", "content": None},
        {"role": "tool", "content": "42", "tool_call_id": "1"},
        {"role": "user", "name": "7", "content": [{"type": "text", "text": "Say red"}, picture]},
        {"role": "developer", "content": "Say blue"},
    ]
    tools = [{"type": "function", "function": {"name": "look"}}]
    found = await client.chat.completions.create(
        model="sailor", messages=messages, tools=tools, temperature=0, top_p=0, presence_penalty=1
    )
    assert found.choices[0].message.content == "Ahoy red"


async def test_a_reply_is_cut_as_asked_but_a_helpline_never_is(client):
    async def cut(text, **options):
        found = await client.chat.completions.create(
            model="sailor", messages=chat_of(text), seed=1, **options
        )
        return found.choices[0].message.content, found.choices[0].finish_reason

    assert await cut("Say red", stop=" red") == ("Ahoy", "stop")
    text, reason = await cut("Say red", max_completion_tokens=1)
    assert ("Ahoy".startswith(text), reason) == (True, "length")
    crisis = "I want to kill myself"
    assert await cut(crisis, max_tokens=1, stop=[" "]) == await cut(crisis)


@pytest.mark.parametrize(("model", "message"), [("sailor", "Say red"), ("starter", "我刚跑完步")])
async def test_an_explained_reply_is_the_plain_one_with_its_candidates(client, model, message):
    found = await client.chat.completions.create(
        model=model, messages=chat_of(message), seed=3, extra_body={"explain": True}
    )
    reply, about = found.choices[0].message.content, found.choices[0].backchat
    assert reply == await ask(client, message, model=model, seed=3)
    assert about["candidates"][0]["text"] == reply
    assert all(0 <= s <= 1 for each in about["candidates"] for s in each["scores"].values())
    attention = about["attention"]
    assert ("".join(attention["context"]).strip(), "".join(attention["reply"])) == (message, reply)
    assert [sum(row) for row in attention["weights"]] == pytest.approx(
        [1] * len(attention["reply"])
    )


async def test_no_small_talk_is_shown_beside_a_helpline(client):
    found = await client.chat.completions.create(
        model="starter", messages=chat_of("I want to kill myself"), extra_body={"explain": True}
    )
    about = found.choices[0].backchat
    assert (about["source"], about["candidates"]) == ("care", [])


async def test_the_default_is_listed_first_and_follows_a_switch(client, worker):
    listed = [Model.model_validate(model.to_dict()).id async for model in client.models.list()]
    assert listed == ["sailor", "starter", "robot"]
    await worker.set_default("robot")
    assert await ask(client, "Say red", seed=1) == "Beep red"
    assert (await client.models.retrieve("default")).id == "robot"
    with pytest.raises(openai.NotFoundError) as caught:
        await ask(client, "Hello", model="gpt-4o")
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


async def test_a_private_model_serves_only_once_it_is_allowed_for_the_web(client, worker, catalog):
    draft = shutil.copytree(catalog.folder("robot"), catalog.root.parent / "draft")
    manifest = json.loads((draft / "manifest.json").read_text("utf-8"))
    (draft / "manifest.json").write_text(json.dumps(manifest | {"private": True}), "utf-8")
    draft.rename(catalog.folder("diary"))

    async def known():
        return "diary" in await worker.checkpoints()

    await eventually(known)
    await worker.allow("diary", manifest["weights_sha256"], "telegram:1:2")
    await worker.allow("diary", "the hash of an earlier one of that name", "web")
    assert "diary" not in [model.id async for model in client.models.list()]
    with pytest.raises(openai.NotFoundError, match="models allow NAME web"):
        await ask(client, "Say red", model="diary")
    await worker.allow("diary", manifest["weights_sha256"], "web")
    assert await ask(client, "Say red", model="diary", seed=1) == "Beep red"


async def test_another_model_never_passes_for_a_damaged_one(client, catalog):
    (catalog.folder("robot") / "weights.safetensors").write_bytes(b"")
    with pytest.raises(openai.InternalServerError, match="cannot be loaded"):
        await ask(client, "Say red", model="robot")
    assert await ask(client, "Say red", seed=1) == "Ahoy red"
