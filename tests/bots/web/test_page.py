"""The page in Chromium, by keyboard alone, against a real server and worker."""

import asyncio

import pytest
from selenium.webdriver.common.keys import Keys

from engine.queue.taught import TaughtAnswers
from tests.support.browser import chromium

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'


@pytest.fixture(scope="module")
def page():
    with chromium() as opened:
        yield opened


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"decode": "beam"})


async def test_two_checkpoints_chat_side_by_side_and_a_reply_opens(page, address):
    def use():
        page.open(address)
        page.wait_for("#other option", 4)
        page.say("Say red")
        page.tab_to("#other")
        page.press("robot")
        page.say("I like green", replies=2)
        page.say("What do I like", replies=2)
        assert page.texts(".text")[3:] == ["Ahoy you like green", "Beep you like green"]
        left, right = (reply.rect for reply in page.all("article")[3:])
        assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)

        page.tab_to("section:last-child article:last-child summary")
        page.press(Keys.ENTER)
        page.wait_for(".attention")
        assert page.texts("[open] summary") == ["robot · Written by the decoder"]
        chosen, score, runner_up, *_ = page.texts(".candidates td")
        assert (chosen, score[-1]) == ("Beep you like green (chosen)", "%")
        assert runner_up not in ("", chosen)
        assert "".join(page.texts(".attention th[scope=row]")).count("green") == 1
        shades = {
            c.value_of_css_property("background-color") for c in page.all(".attention td")[:9]
        }
        assert len(shades) > 1

        page.tab_to("#model")
        page.press("robot")
        page.tab_to("#clear")
        page.press(Keys.ENTER)
        page.say("Say red", replies=2)
        assert page.texts(".text") == ["Beep red"] * 2
        fetched = page.driver.execute_script("return performance.getEntriesByType('resource')")
        assert {entry["name"].startswith(address) for entry in fetched} == {True}
        assert page.driver.get_log("browser") == []

    await asyncio.to_thread(use)


async def test_on_a_phone_in_chinese_text_stays_text(page, address, store):
    await TaughtAnswers(store).teach(MARKUP, MARKUP + "w" * 300)

    def use():
        page.open(address, width=320, height=600)
        page.wait_for("#other option", 4)
        page.tab_to("#language")
        page.press(Keys.ENTER)
        page.driver.refresh()
        page.wait_for("#other option", 4)
        page.tab_to("#other")
        page.press("starter")
        page.say(MARKUP, replies=2)
        page.say("我今天刚跑完步", replies=2)
        for summary in page.all("summary"):
            summary.send_keys(Keys.ENTER)
        page.wait_for(".attention", 4)
        assert page.texts(".said")[0] == MARKUP
        assert page.texts(".text")[0] == MARKUP + "w" * 300
        assert (page.all("img, .text *, .said *"), page.driver.title) == ([], "backchat")
        assert page.texts("#composer button, summary")[0] == "sailor · 来自问答库"
        for part in page.all("html, header, main, footer"):
            assert part.get_property("scrollWidth") <= 320

    await asyncio.to_thread(use)


async def test_it_asks_for_the_token_and_keeps_a_message_that_failed(page, worker, listen):
    def log_in(address):
        page.open(address)
        page.wait_for("#token:focus")
        page.press("wrong", Keys.ENTER)
        page.wait_for("#problem span")
        page.press("hush", Keys.ENTER)
        page.wait_for("#message:focus")
        page.say("Say blue")
        assert page.texts(".text, #problem") == ["Ahoy blue", ""]

    def write_again():
        page.press("Say red", Keys.ENTER)
        assert page.wait_for(".failed")[0].text == "The server cannot be reached."
        assert page.all("#message")[0].get_property("value") == "Say red"
        page.driver.get_log("browser")  # so that no other test sees these errors

    async with listen(http_token="hush") as address:
        await asyncio.to_thread(log_in, address)
    await asyncio.to_thread(write_again)
