import pytest

from engine.errors import BackchatError
from tests.support.corpora import dumps, pairs, read, turns, write


def said(number, minute, author, text, **more):
    row = {"id": number, "type": "message", "date_unixtime": str(60 * minute), "from": author}
    return {**row, "text": text, **more}


CHAT = [
    said(1, 0, "Ann", "Lunch"),
    said(2, 1, "Ann", ["at ", {"type": "bold", "text": "one?"}]),
    {"id": 3, "type": "service", "action": "pin_message", "text": ""},
    said(4, 2, "Bo", "Yes"),
    said(5, 3, "Cy", "", photo="photo.jpg"),
    said(6, 4, "Ann", "Nice cat"),
    said(7, 5, "Cy", "Too early", reply_to_message_id=1),
    said(8, 6, "Bo", "News of the day", forwarded_from="A channel"),
    said(9, 600, "Ann", "Home?"),
    said(10, 601, "Bo", "Soon"),
]
PAIRS = [("Lunch at one?", "Yes"), ("Lunch at one?", "Too early"), ("Home?", "Soon")]


@pytest.mark.parametrize("layout", [{"messages": CHAT}, {"chats": {"list": [{"messages": CHAT}]}}])
def test_telegram_merges_bursts_follows_replies_and_splits_at_silences(layout):
    write({"result.json": dumps(layout)})
    assert pairs("result.json") == PAIRS
    report = read("result.json")[1]
    assert report.private
    assert report.skipped["service lines"] == 1
    assert report.skipped["media and forwarded messages"] == 2


def test_chats_and_topics_of_an_account_stay_apart():
    opened = {"id": 1, "type": "service", "action": "topic_created"}
    forum = [
        opened,
        said(2, 0, "Ann", "In the topic", reply_to_message_id=1),
        said(3, 1, "Bo", "In general"),
        said(4, 2, "Cy", "Also in the topic", reply_to_message_id=1),
    ]
    chats = [{"messages": forum}, {"messages": [said(5, 3, "Ann", "Elsewhere"), 7]}]
    write({"result.json": dumps({"chats": {"list": chats}})})
    assert turns("result.json") == [["In the topic", "Also in the topic"]]
    assert read("result.json")[1].broken[0].place == "message 2 of chat 2"


def test_one_speaker_is_learned_and_a_wrong_name_lists_the_right_ones():
    write({"result.json": dumps({"messages": CHAT})})
    assert pairs("result.json", speaker="bo") == [PAIRS[0], PAIRS[2]]
    assert read("result.json", speaker="bo")[1].dropped["another speaker"] == 1
    with pytest.raises(BackchatError, match="no replies by 'Di'; choose one of 'Bo', 'Cy'"):
        read("result.json", speaker="Di")


@pytest.mark.parametrize(
    "stamps",
    [
        ("01/02/24, 23:58 - ", "02/02/24, 00:01 - ", "02/02/24, 12:01 - "),
        ("2/1/24, 11:58\u202fPM - ", "2/2/24, 12:01\u202fAM - ", "2/2/24, 12:01\u202fPM - "),
        ("[01.02.24, 23:58:00] ", "[02.02.24, 00:01:00] ", "[02.02.24, 12:01:00] "),
        ("2024/2/1 晚上11:58 - ", "2024/2/2 凌晨12:01 - ", "2024/2/2 中午12:01 - "),
    ],
)
def test_whatsapp_reads_each_phones_dates(stamps):
    night, midnight, noon = stamps
    lines = [
        f'{night}Ann changed the subject to "Plan: cake"',
        f"{night}Ann: Still up?\nNote: cake",
        f"{midnight}+1 202 555 0143: Yes <This message was edited>",
        f"{noon}Ann: Look",
        f"{noon}Bo: <Media omitted>",
        f"{noon}Cy: \u200eimage omitted",
        f"{noon}Ann: Thanks",
        f"{noon}Bo: <3",
    ]
    dialogues, report = read(*write({"chat.txt": "\n".join(lines)}))
    assert [d.turns for d in dialogues] == [("Still up? Note: cake", "Yes"), ("Thanks", "<3")]
    assert dialogues[0].speakers == ("Ann", "")
    assert report.private
    assert read("chat.txt", format="text")[1].private


def test_people_who_always_answer_days_later_are_still_in_conversation():
    lines = ["01/03/24, 10:00 - Ann: a", "03/03/24, 10:00 - Bo: b", "28/05/24, 10:00 - Ann: c"]
    assert turns(*write({"chat.txt": "\n".join(lines)})) == [["a", "b"]]
