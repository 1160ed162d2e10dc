from collections import Counter

from training.data.dialogues import Dialogue
from training.starter.mix import REPLY_CAP, mix


def test_the_mix_caps_replies_drops_introductions_and_repeats_only_training_data():
    replies = ["Sure!", "sure"] * REPLY_CAP + ["My name is Al"] + [f"no {i}" for i in range(80)]
    dialogues = [Dialogue.of([f"q{i}", reply]) for i, reply in enumerate(replies)]
    train, valid = mix({"en/chatterbot": dialogues})
    assert set(Counter(train).values()) == {2}
    assert len(valid) == 2
    assert not set(train) & set(valid)
    kinds = Counter(d.turns[1][:2].lower() for d in {*train, *valid})
    assert kinds == {"su": REPLY_CAP, "no": 80}
