import torch

from engine.model.layers import pad
from engine.model.sentence_encoder import encode_turns
from engine.text.tokenizer import NO_CONTEXT
from tests.support.architectures import SENTENCES, rows, untrained


def test_a_turn_has_the_same_states_whatever_shares_its_row():
    encoder = untrained(SENTENCES).sentence_encoder
    turns = [*rows(0, [2, 3, 4, 5] * 6), NO_CONTEXT]
    for turn, states in zip(turns, encode_turns(encoder, turns), strict=True):
        torch.testing.assert_close(states, encoder(pad([turn]))[0])
