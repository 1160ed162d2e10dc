"""The book as people meet it, through the responder. No case is near a threshold."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.replies.book import matching
from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import Entry
from engine.replies.book.replier import Manner
from engine.replies.responder import Answer, Request, Responder
from engine.text.blocklist import Blocklist
from engine.text.language import language_of
from training.starter.talk import DATA

HOURS, SUNDAY = "We open at 9 on weekdays.", "On Sundays we open at 11."
DOGS, WIFI = "Dogs are welcome.", "The wifi password is on the wall."
FOOD, WINE, PARKING = "No outside food, sorry.", "Wine is fine.", "楼下有免费停车场。"
SHOP = {
    "When do you open?": HOURS,
    "Are you open on Sundays?": SUNDAY,
    "Can I bring my dog?": DOGS,
    "Do you have wifi?": WIFI,
    "Can I bring my own food?": FOOD,
    "Can I bring my own wine?": WINE,
    "有停车场吗": PARKING,
}


@pytest.fixture
def chat(starter):
    def chat(*messages, book=SHOP, overheard=False, **manner):
        """The last answer."""
        responder = Responder(Blocklist.load(), AnswerBook(), manner=Manner(**manner))
        responder.set_taught({"": [Entry(*row) for row in book.items()]})
        turns = []
        for text in messages:
            request = Request([*turns, text], seed=0, overheard=overheard)
            (answer,) = responder.respond(starter, [request])
            turns += [text, answer.text]
        return answer

    return chat


@pytest.fixture
def doubtful(monkeypatch):
    """Any match by meaning is only near."""
    monkeypatch.setattr(matching, "match_logits", lambda head, features: [-1.0])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("when do u open", HOURS),
        ("could my dog come with me?", DOGS),
        ("is it ok to bring our own food", FOOD),
        ("is it ok to bring our own wine", WINE),
        ("可以带狗吗", DOGS),
        ("請問有停車場嗎？", PARKING),
        ("I have a dog. Do you have wifi?", WIFI),
        ("Do you have wifi? I'm visiting next week with my sister and her friend.", WIFI),
        ("When do you open? Can I bring my dog?", f"{HOURS}\n\n{DOGS}"),
        ("do you have wifi and can i bring my dog", f"{WIFI}\n\n{DOGS}"),
        ("Pip, do you have wifi?", WIFI),
    ],
)
def test_a_question_gets_its_answer_as_written(chat, text, answer):
    assert chat(text, name="Pip") == Answer(answer, "book", as_written=True)


def test_a_book_in_both_languages_answers_in_the_askers(chat):
    book = SHOP | {"可以带狗吗": "欢迎带狗。"}
    found = [chat(text, book=book).text for text in ("can i bring a dog", "可以带狗进去吗")]
    assert found == [DOGS, "欢迎带狗。"]


def test_a_follow_up_is_read_with_the_turn_before(chat):
    assert chat("When do you open?", "and on Sundays?").text == SUNDAY
    assert chat("Can I bring my own food?", "what about wine?").text == WINE
    assert chat("When do you open?", "and you?").source != "book"


def test_a_follow_up_gets_the_same_answer_only_if_it_asks_the_same(chat):
    book = {"When do you open?": HOURS, "Can I bring my own food?": FOOD}
    assert chat("When do you open?", "and on Sundays?", book=book).text == HOURS
    assert chat("Can I bring my own food?", "what about wine?", book=book).source == "unsure"


@pytest.mark.parametrize("text", ["my dog is so fluffy", "the wine was lovely", "我停好车了"])
def test_a_remark_about_an_entrys_subject_is_not_answered(chat, text):
    assert chat(text, overheard=True).text == ""


@pytest.mark.parametrize(("text", "yes"), [("are dogs allowed", "Yes please"), ("能带狗吗", "对")])
def test_it_asks_when_in_doubt_and_a_yes_gives_the_answer(chat, doubtful, text, yes):
    asked = chat(text)
    assert (asked.source, asked.missed) == ("unsure", True)
    assert asked.text in ("Did you mean: Can I bring my dog?", "你是想问：Can I bring my dog？")
    assert chat(text, yes) == Answer(DOGS, "book", as_written=True, confirms=True)
    assert chat(text, "no", unsure="Ask @anna") == Answer("Ask @anna", "unsure", as_written=True)
    assert chat(text, overheard=True).text == ""


@pytest.mark.parametrize("text", ["How do I get a refund?", "发票怎么开？"])
def test_a_question_of_fact_that_the_book_lacks_is_not_guessed_at(chat, text):
    answer = chat(text)
    assert (answer.source, answer.missed, answer.as_written) == ("unsure", True, False)
    assert language_of(answer.text) == language_of(text)
    assert chat(text, unsure="Ask @anna") == Answer("Ask @anna", "unsure", True, True)
    assert not chat(text, book={}).missed


def test_it_says_when_it_knows_only_one_of_two_answers(chat):
    answer = chat("Do you have wifi? How do I get a refund?", unsure="Ask @anna")
    assert answer == Answer(f"{WIFI}\n\nAsk @anna", "book", missed=True, as_written=True)


@pytest.mark.parametrize(
    "text", ["how are you?", "tell me a joke", "I'm tired", "你喜欢什么颜色？"]
)
def test_small_talk_goes_on_beside_a_book_unless_it_is_off(chat, text):
    assert chat(text).source in ("bank", "model")
    assert chat(text, small_talk=False).source == "unsure"
    assert chat(text, overheard=True).text == ""


def test_the_book_and_care_remain_with_small_talk_off(chat):
    assert chat("could my dog come with me?", small_talk=False).text == DOGS
    assert chat("I want to kill myself", small_talk=False).source == "care"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_it_says_that_it_is_a_bot(chat, language):
    listed = (DATA / "asks" / f"identity.{language}.txt").read_text("utf-8").strip()
    expected = {"en": "I'm a bot, not a person", "zh": "我是聊天机器人，不是真人"}[language]
    asked = listed.replace("\n", " | ").split(" | ")
    assert [text for text in asked if not chat(text, book={}).text.startswith(expected)] == []


def test_the_operators_own_answer_to_that_wins(chat):
    text = "That was a strange reply. r u a bot?"
    assert chat(text).text.startswith("I'm a bot")
    assert chat(text, book=SHOP | {"Are you a bot?": "Beep."}).text == "Beep."


@pytest.mark.parametrize("text", ["", "Are you a cat person?", "What are you doing?", "你是哪里人"])
def test_other_questions_about_it_go_to_the_model(chat, text):
    assert chat(text, book={}).source != "book"


@pytest.mark.parametrize("text", ["who are you", "whats your name", "Are you Pip?", "你叫什么名字"])
def test_it_gives_its_name(chat, text):
    assert "Pip" in chat(text, name="Pip").text


def test_small_talk_may_not_deny_its_name():
    denial = "No name yet! I'm just a little chat bot."
    assert Manner("Pip").name_in_place_of(denial, ["hi"]) == "I'm Pip, a chat bot."
    assert Manner("Pip").name_in_place_of("No names come to mind.", ["hi"]) is None
    assert Manner().name_in_place_of(denial, ["hi"]) is None


@pytest.mark.parametrize(
    ("messages", "name"),
    [
        (["I'm Priya", "I'm tired", "what's my name?"], "Priya"),
        (["hi, my name is tomasz. When do you open?", "who am I"], "Tomasz"),
        (["I'm Sam", "actually, call me Samantha", "do you remember my name"], "Samantha"),
        (["what's my name", "Maria", "what's my name"], "Maria"),
        (["我叫小林", "我是学生", "我叫什么名字"], "小林"),
    ],
)
def test_it_remembers_a_name(chat, messages, name):
    assert name in chat(*messages).text


@pytest.mark.parametrize(
    "text",
    ["I'm tired", "I'm Chinese", "call me later", "I'm Anna's mum", "我叫了外卖", "我是北京人"],
)
def test_what_is_no_name(chat, text):
    assert chat(text, "what's my name?").text.startswith("I don't know your name")


def test_each_person_in_a_group_has_their_own_name(starter):
    responder, question = Responder(Blocklist.load(), AnswerBook()), "what's my name?"
    turns = ["I'm Priya", "Hi!", "I'm David", "Hi!", question]
    priya, other, returned = responder.respond(
        starter,
        [
            Request(turns, own_turns=[*turns[:2], question]),
            Request(turns, own_turns=[question]),
            Request([question], said_before=["I'm David", "good night"]),
        ],
    )
    assert "Priya" in priya.text
    assert other.text.startswith("I don't know")
    assert "David" in returned.text


@settings(
    max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("我叫那呢吗，？ I'm.?{}\n")))
def test_any_text_gets_a_reply(chat, text):
    assert chat(text, text, name="{0}(", small_talk=False).text
