import pytest

from engine.model.config import DecodeOptions
from engine.replies.choosing import Chooser
from engine.replies.decoding.decoder import Task
from engine.replies.responder import Request, Responder, bare_replies
from engine.replies.unsure import neutral_lines
from engine.text.blocklist import Blocklist
from engine.text.language import language_of, words

RESPONDER = Responder(Blocklist.load())


def shortlist(starter, *turns, accepts=bool, **options):
    task = Task(turns, DecodeOptions(), 0, accepts)
    return Chooser(starter, starter.checkpoint.bank).shortlists([task], **options)[0]


@pytest.mark.parametrize(
    ("message", "subject"),
    [
        ("spent the afternoon weeding", {"garden", "gardening", "weeds", "weeding", "growing"}),
        ("WHAT SORT OF MUSIC ARE YOU INTO", {"jazz", "music"}),
        ("你平時都喜歡聽什麼音樂", set("爵乐歌听")),
    ],
)
def test_the_reply_is_on_the_subject(starter, message, subject):
    assert subject & set(words(shortlist(starter, message)[0].text))


def test_a_short_answer_is_read_with_the_question_before_it(starter):
    about = [
        shortlist(starter, "hey", question, "no")[0].text
        for question in ("Do you have any pets?", "Have you eaten yet?")
    ]
    assert {"pet", "pets", "animal", "animals", "fur"} & set(words(about[0]))
    assert not {"pet", "pets", "animal", "animals", "fur"} & set(words(about[1]))


def test_both_propose_and_each_candidate_names_its_true_source(starter):
    stored = starter.checkpoint.bank.sections["en"].replies
    # The decoder often writes what the bank holds too, so one message may show nothing new.
    messages = [
        "our gargoyle has started leaning",
        "my kettle is making a noise",
        "why is tin grey",
    ]
    found = [each for text in messages for each in shortlist(starter, text, sure=2, scored=20)]
    assert {each.source for each in found} == {"bank", "model", "unsure"}
    assert all((each.text in stored) == (each.source != "model") for each in found)
    assert all(0 <= each.specific <= each.sensible <= 1 for each in found)


def test_the_decoder_writes_nothing_when_the_bank_is_sure(starter, monkeypatch):
    monkeypatch.setattr("engine.replies.choosing.best_first", None)
    assert shortlist(starter, "how are you doing today?")[0].source == "bank"


def test_the_decoder_answers_when_the_guards_refuse_the_whole_bank(starter):
    stored = starter.checkpoint.bank.sections["en"].replies
    found = shortlist(starter, "my kettle is making a noise", accepts=lambda t: t not in stored)
    assert {each.source for each in found} == {"model"}


@pytest.mark.parametrize("method", ["greedy", "beam", "sample", "rank"])
def test_the_bare_decoder_starts_in_the_users_language(starter, method):
    texts = ["你好，你今天怎么样？", "Hello, how are you today?", "我们聊聊电影吧"]
    requests = [Request([text], DecodeOptions(decode=method), 0) for text in texts]
    assert [language_of(reply[:1]) for reply in bare_replies(starter, requests)] == [
        "zh",
        "en",
        "zh",
    ]


def test_a_doubtful_reply_gives_way_to_a_neutral_one_that_suits_the_form(starter, monkeypatch):
    monkeypatch.setattr("engine.replies.small_talk._GOOD_ENOUGH", 2)
    contexts = [["hi", "What did you eat?", "soup"], ["hi", "Hello!", "what is soup made of"]]
    answers = RESPONDER.respond(starter, [Request(turns, seed=0) for turns in contexts])
    answered, asked = map(neutral_lines, contexts)
    assert [answer.source for answer in answers] == ["unsure"] * 2
    assert answers[0].text in set(answered) - set(asked)
    assert answers[1].text in set(asked) - set(answered)


def test_the_block_list_covers_the_bank(starter):
    request = Request(["what music do you like?"], seed=0)
    (usual,) = RESPONDER.respond(starter, [request])
    (other,) = Responder(Blocklist([usual.text])).respond(starter, [request])
    assert usual.source == "bank"
    assert other.text != usual.text


def test_a_batch_of_both_languages_gets_the_replies_that_each_gets_alone(starter):
    contexts = [["i burnt the toast"], ["今天加班到十点"], ["hi", "Hello!", "再见"], ["7 ducks?"]]
    requests = [Request(turns, seed=seed) for seed, turns in enumerate(contexts)]
    together = RESPONDER.respond(starter, requests)
    assert together == [RESPONDER.respond(starter, [request])[0] for request in requests]
    assert [language_of(answer.text) for answer in together] == ["en", "zh", "zh", "en"]


def test_the_decoder_scores_only_where_no_candidate_clearly_leads(starter, monkeypatch):
    scored, score = [], Chooser.score

    def noting(self, searches, candidates):
        scored.extend(searches)
        return score(self, searches, candidates)

    monkeypatch.setattr(Chooser, "score", noting)
    messages = starter.checkpoint.bank.sections["en"].messages
    for place in range(0, 4000, 100):
        shortlist(starter, messages[place], sure=0)
    assert 0 < len(scored) < 40


def test_a_question_after_a_reaction_is_found_by_itself(starter):
    turns = "i ran a marathon", "Well done!", "Thanks, my legs are ruined. What music do you like?"
    found = shortlist(starter, *turns, scored=20)
    assert any({"jazz", "music"} & set(words(each.text)) for each in found)


@pytest.mark.parametrize(
    ("message", "leaves"),
    [
        ("gonna crash too. night", True),
        ("我去遛弯了，再见。", True),
        ("it rained all night", False),
        ("how do you say goodbye in French?", False),
        ("i see you like tea", False),
        ("I never got to say goodbye", False),
        ("I've got to go to the hospital", False),
        ("I had a good night", False),
        ("好想再见到妈妈", False),
    ],
)
def test_only_a_goodbye_gets_a_neutral_goodbye(message, leaves):
    goodbyes = neutral_lines(["hi", "Hello!", "bye" if message.isascii() else "再见"])
    assert (neutral_lines(["hi", "Hello!", message]) == goodbyes) == leaves
