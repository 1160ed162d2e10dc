"""The checker finds each kind of fault in a made-up log, and finds none in a sound one."""

import pytest

from bots.locales import say
from tests.faults import checker
from tests.faults.checker import Heard, Log, Said, Switch, check
from tests.faults.trace import Trace, tags

KEPT = 2


def reply(question, *history, model="sailor", stamp="1"):
    return str(Trace.of(model, stamp, [*history, question]))


FIRST = reply("t1x0.")
SECOND = reply("t1x1 t1x2.", "t1x0.", FIRST)
THIRD = reply("t1x3.", "t1x0.", FIRST, "t1x1 t1x2.", SECOND)
FOURTH = reply("t1x4.", "t1x1 t1x2.", SECOND, "t1x3.", THIRD)


def judged(said, *heard, switches=()):
    """Each message is said at 10 and each reply heard at 20, in chat t1 unless it is a Heard."""
    log = Log(
        [Said(tag, 10) for tag in tags(said)],
        [one if isinstance(one, Heard) else Heard("t1", one, 20) for one in heard],
        [Switch("sailor", 0, 0), *switches],
    )
    return check(log, KEPT)


def test_a_sound_chat_has_no_faults_though_its_history_is_cut_and_sends_repeat():
    away = say("en", "away")
    found = judged("t1x0 t1x1 t1x2 t1x3 t1x4", FIRST, away, SECOND, SECOND, THIRD, FIRST, FOURTH)
    assert not found.faults
    assert found.counts == {checker.REPEATS: 2, "away notices": 1}
    assert list(found.waits.values()) == [10] * 5


@pytest.mark.parametrize(
    ("kinds", "said", "heard"),
    [
        ([checker.UNANSWERED], "t1x0 t1x1", [FIRST]),
        ([checker.TWICE], "t1x0", [FIRST, reply("t1x0.", "t1x0.", FIRST, stamp="2")]),
        ([checker.DOUBLED], "t1x0 t1x1", [FIRST, reply("t1x1.", *["t1x0.", FIRST] * 2)]),
        ([checker.DISORDER], "t1x0 t1x1", [late := reply("t1x1."), reply("t1x0.", "t1x1.", late)]),
        ([checker.DISORDER], "t1x0 t1x1", [reply("t1x1 t1x0.")]),
        (
            [checker.DISORDER],
            "t1x0 t1x1 t1x2 t1x3",
            [FIRST, SECOND, reply("t1x3.", "t1x1 t1x2.", SECOND, "t1x0.", FIRST)],
        ),
        ([checker.WRONG_CHAT], "t1x0", [FIRST, Heard("t2", FIRST)]),
        ([checker.WRONG_CHAT, checker.UNANSWERED], "t1x0", [Heard("d1", FIRST)]),
        ([checker.WRONG_CHAT], "t1x0", [reply("t1x0.", "t2x0.", "Someone else's")]),
        ([checker.WRONG_HISTORY], "t1x0 t1x1", [FIRST, reply("t1x1.")]),
        ([checker.WRONG_HISTORY], "t1x0 t1x1", [FIRST, reply("t1x1.", "t1x0.", "Never sent")]),
        ([checker.WRONG_MODEL], "t1x0", [reply("t1x0.", model="starter")]),
        ([checker.STRAY], "t1x0", [FIRST, "Hello"]),
        ([checker.STRAY], "t1x0", [FIRST, reply("t1x9.")]),
        *(
            ([checker.STRAY, checker.UNANSWERED], "t1x0", [say("en", notice)])
            for notice in ("busy", "expired", "failed")
        ),
    ],
)
def test_a_fault_is_found(kinds, said, heard):
    assert list(judged(said, *heard).faults) == kinds


@pytest.mark.parametrize(
    ("asked", "confirmed", "allowed"),
    [
        (1, 9, {"robot"}),
        (9, 11, {"sailor", "robot"}),
        (19, 25, {"sailor", "robot"}),
        (21, 22, {"sailor"}),
    ],
)
def test_either_checkpoint_may_answer_only_while_a_switch_is_under_way(asked, confirmed, allowed):
    switches = [Switch("robot", asked, confirmed)]
    for model in ("sailor", "robot"):
        found = judged("t1x0", reply("t1x0.", model=model), switches=switches)
        assert list(found.faults) == ([] if model in allowed else [checker.WRONG_MODEL])


@pytest.mark.parametrize(
    ("sessions", "stranger", "next_sessions", "verdict"),
    [
        ("", True, "b", checker.UNLISTED),
        ("a", True, "b", checker.UNLISTED),
        ("a", True, "ab", checker.UNLISTED),
        ("a", True, "a", checker.UNANSWERED),  # the session went on
        ("ab", True, "b", checker.UNANSWERED),
        ("z", True, "b", checker.UNANSWERED),  # the session never ended
        ("", False, "b", checker.UNANSWERED),  # its chat's history could be read
        ("a", False, "b", checker.UNANSWERED),
    ],
)
def test_discord_excuses_only_a_stranger_at_the_tail_of_a_session_that_ended(
    sessions, stranger, next_sessions, verdict
):
    lost, answered = tags("d1x0 d2x0")
    said = [
        Said(lost, 0, tuple(sessions), stranger=stranger),
        Said(answered, 0, tuple(next_sessions), stranger=True),
    ]
    log = Log(said, [Heard("d2", reply("d2x0."))], [Switch("sailor", 0, 0)], open_sessions={"z"})
    found = check(log, KEPT)
    assert [*found.faults, *found.counts] == [verdict]


@pytest.mark.parametrize(
    ("authors", "waited", "verdict"),
    [("aba", 40, checker.REGROUPED), ("aba", 5, checker.DISORDER), ("aaa", 40, checker.DISORDER)],
)
def test_only_a_backlog_may_be_answered_person_by_person(authors, waited, verdict):
    said = [Said(t, author=a) for t, a in zip(tags("t1x0 t1x1 t1x2"), authors, strict=True)]
    texts = [first := reply("t1x0 t1x2."), reply("t1x1.", "t1x0 t1x2.", first)]
    heard = [Heard("t1", text, waited) for text in texts]
    found = check(Log(said, heard, [Switch("sailor", 0, 0)]), KEPT)
    assert [*found.faults, *found.counts] == [verdict]


def test_a_send_must_not_repeat_on_discord():
    (tag,), heard = tags("d1x0"), Heard("d1", reply("d1x0."))
    log = Log([Said(tag, 0, ("a",))], [heard, heard], [Switch("sailor", 0, 0)])
    assert list(check(log, KEPT).faults) == [checker.RESENT]
