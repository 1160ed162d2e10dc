"""/teach, /unteach, /missed and /faq."""

import math
import re
import time
from collections import Counter
from collections.abc import Sequence

from bots.commands.handlers import CommandCall, Response
from bots.platform import Incoming
from bots.state.bot import Bot
from engine.queue import taught
from engine.queue.faq import BookQuestions
from engine.queue.messages import Exchange
from engine.queue.store.base import ACCOUNTS
from engine.queue.taught import EVERYWHERE, TaughtAnswers, holding_in, question_key
from engine.replies.self_harm import speaks_of_self_harm
from engine.text.language import fold

_ARROW = re.compile("[=＝][>＞》]|⇒")  # a Chinese keyboard types 》 for >
_PAGE_NUMBER = re.compile(r"(?:^|\s)(\d{1,4})$")
_ON_A_PAGE, _MOST_MISSED = 25, 15
_SHOWN_CHARACTERS = 120
_LONGEST_SEARCH = 50
_BUTTON_BYTES = 64


def _one_line(text: str, longest: int = taught.LONGEST_QUESTION) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _scope(room: str, direct: bool) -> str:
    return EVERYWHERE if direct else room


async def teach(call: CommandCall) -> Response:
    text, room = call.message.text, _scope(call.message.chat.room, call.direct)
    if arrow := _ARROW.search(text):
        question, answer = text[: arrow.start()], text[arrow.end() :]
    elif text and call.quoted is None:
        return call.respond("teach_withheld")
    elif text and call.quoted:
        question, answer = call.quoted, text
    else:
        return call.respond("teach_usage")
    question = " ".join(question.split())
    result = await TaughtAnswers(call.bot.store).teach(question, answer, room)
    if result not in ("added", "replaced"):
        return call.respond(
            f"teach_{result}",
            question=taught.LONGEST_QUESTION,
            answer=taught.LONGEST_ANSWER,
            most=taught.MOST_ANSWERS,
        )
    where = "for_now" if call.bot.platform.is_temporary else "here" if room else "everywhere"
    return call.respond(f"teach_{result}", asked=question, where=call.say(f"taught_{where}"))


async def _taught_in(bot: Bot, room: str) -> list[str]:
    return [each.question for each in await TaughtAnswers(bot.store).read() if each.room == room]


async def unteach_choices(bot: Bot, incoming: Incoming) -> list[str]:
    return await _taught_in(bot, _scope(incoming.chat.room, incoming.direct))


async def unteach(call: CommandCall) -> Response:
    answers, room = TaughtAnswers(call.bot.store), _scope(call.message.chat.room, call.direct)
    if not (question := _ARROW.split(call.message.text)[0].strip() or call.quoted):
        return call.respond("unteach_usage")
    if await answers.unteach(question, room):
        return call.respond("untaught", asked=_one_line(question))
    key = question_key(question)
    rooms = {each.room for each in await answers.read() if question_key(each.question) == key}
    if EVERYWHERE in rooms:
        return call.respond("unteach_everywhere")
    if rooms and call.direct:
        return call.respond("unteach_in_group", room=min(rooms))
    if key in map(question_key, await BookQuestions(call.bot.store).read()):
        return call.respond("unteach_in_book")
    return call.respond("unteach_unknown")


async def _known_questions(call: CommandCall) -> dict[str, str]:
    """Those that have an answer in this chat, by their keys: the book's, then the taught ones."""
    questions = await BookQuestions(call.bot.store).read()
    for each in holding_in(await TaughtAnswers(call.bot.store).read(), call.message.chat.room):
        if not speaks_of_self_harm(each.question):
            questions.append(each.question)
    return {question_key(question): question for question in questions}


async def faq(call: CommandCall) -> Response:
    if not (known := await _known_questions(call)):
        return call.respond("faq_empty")
    search, page = fold(call.message.text)[:_LONGEST_SEARCH], 1
    if number := _PAGE_NUMBER.search(search):
        search, page = search[: number.start()], int(number[1])
    wanted = question_key(search).split()
    found = [question for key, question in known.items() if all(word in key for word in wanted)]
    return _page(call, found, search, page) if found else call.respond("faq_no_match")


def _page(call: CommandCall, questions: Sequence[str], search: str, page: int) -> Response:
    pages = math.ceil(len(questions) / _ON_A_PAGE)
    page = min(max(page, 1), pages)
    shown = questions[(page - 1) * _ON_A_PAGE : page * _ON_A_PAGE]
    lines, buttons = [call.say("faq"), *(f"• {_one_line(question)}" for question in shown)], {}
    if page < pages:
        more = " ".join(["/faq", *search.split(), str(page + 1)])
        lines.append(call.say("faq_more", page=page, pages=pages, more=more))
        if len(more.encode()) <= _BUTTON_BYTES:
            buttons[call.say("faq_next")] = more
    return Response("\n".join(lines), buttons)


async def _missed_exchanges(call: CommandCall) -> list[Exchange]:
    """Without what has been taught since. A group is shown only what was asked in it."""
    store, here = call.bot.store, call.message.chat.room
    scopes = list(await store.read(ACCOUNTS)) if call.direct else [here]
    since = time.time() - store.limits.history_seconds  # the next sweep may be minutes away
    known = set(map(question_key, await BookQuestions(store).read()))
    for each in await TaughtAnswers(store).read():
        if call.direct or each.room in (EVERYWHERE, here):
            known.add(question_key(each.question))
    found = [e for scope in scopes for e in await store.missed(scope) if e.at > since]
    return [exchange for exchange in found if question_key(exchange.said) not in known]


async def missed(call: CommandCall) -> Response:
    counts, wordings = Counter[str](), {}
    # The latest first, which decides between questions that were asked equally often.
    for exchange in sorted(await _missed_exchanges(call), key=lambda e: -e.at):
        counts[key := question_key(exchange.said)] += 1
        wordings[key] = _one_line(exchange.said, _SHOWN_CHARACTERS)
    if not counts:
        return call.respond("missed_none")
    lines = [f"{count}× {wordings[key]}" for key, count in counts.most_common(_MOST_MISSED)]
    title = call.say("missed_everywhere" if call.direct else "missed_here")
    return Response("\n".join([title, *lines, call.say("missed_advice")]))
