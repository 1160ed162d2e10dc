import pytest

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.replies.attention import attention_map


@pytest.mark.parametrize("reply", ["Rain again? Take a coat.", "龘是什么字？🦄"])
def test_the_map_covers_the_whole_reply(starter, reply):
    found = attention_map(starter, ["hello", "hi", "it is raining"], reply)
    assert "".join(found.reply) == reply
    assert "".join(found.context).endswith("it is raining")
    assert [len(row) for row in found.weights] == [len(found.context)] * len(found.reply)
    assert [sum(row) for row in found.weights] == pytest.approx([1] * len(found.reply))


def test_a_model_with_a_recurrent_encoder_has_one_too(catalog):
    model = LoadedModel.of(load(catalog, "sailor"))
    assert "".join(attention_map(model, ["Say red"], "Ahoy red").context) == "Say red"
    assert attention_map(model, ["Say red"], "") is None
