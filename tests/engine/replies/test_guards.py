import pytest

from engine.replies.guards import Guard, least_lately
from engine.replies.unsure import lost_lines
from engine.text.blocklist import Blocklist

SAID = ["I like old westerns the most.", "What about music?"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "Half a \ufffd character",
        "An \x1b[31m escape",
        "I like it and I like it and I like it",
        "No no no no no no no",
        "Sooooooooooo good",
        "what about MUSIC",
        "I like old westerns the most!",
        "Well, I like old westerns the most.",
        "我喜欢听音乐。",
        "That is BullShit.",
        "I am (user 2's name).",
    ],
)
def test_unfit_replies_are_refused(text):
    assert not Guard(SAID, "en", Blocklist.load()).accepts(text)


@pytest.mark.parametrize(
    "text",
    [
        "I like jazz the most.",
        "Hahaha, no, no.",
        "Do you like films?",
        "It sold 100000000 copies.",
        "A classic bass cocktail in Scunthorpe.",
        "👩‍💻",
    ],
)
def test_fit_replies_pass(text):
    assert Guard(SAID, "en", Blocklist.load()).accepts(text)


def test_chinese_is_guarded_too():
    guard = Guard(["你喜欢什么？"], "zh", Blocklist.load())
    assert guard.accepts("哈哈哈，我喜欢看NBA。")
    unfit = ["你喜欢什么", "我喜欢我喜欢我喜欢", "你这个傻逼", "I like films."]
    assert not any(map(guard.accepts, unfit))


def test_the_operator_extends_the_block_list(tmp_path):
    file = tmp_path / "words.txt"
    file.write_bytes("# rivals\r\n\r\n Acme* \r\nc++\r\n竞争对手的产品\r\n".encode("utf-16"))
    blocklist = Blocklist.load(file)
    blocked = ["ACMEcorp!", "用ａｃｍｅ吧", "I like C++.", "试试竞争对手的产品", "shit"]
    assert all(map(blocklist.blocks, blocked))
    assert not any(map(blocklist.blocks, ["pacme", "rivals", "c"]))


@pytest.mark.parametrize("message", ["Hi", "你好"])
def test_fallback_lines_take_turns(message):
    turns = []
    for _ in lost_lines([message]):
        turns += ["?", least_lately(lost_lines([message]), turns, seed=0)]
    assert sorted(turns[1::2]) == sorted(lost_lines([message]))
