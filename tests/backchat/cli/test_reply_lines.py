"""`backchat reply`'s batches."""

from backchat.cli.reply_lines import reply_lines
from engine.model.config import DecodeOptions
from training.data.dialogues import dialogue_from


def test_only_the_end_of_a_huge_line_reaches_the_model():
    seen = []
    huge = [dialogue_from(["a" * 10**7 + "end"]), dialogue_from(["Hi"] * 10**6 + ["end"])]
    list(reply_lines([huge], lambda requests: seen.extend(requests) or [], DecodeOptions(), None))
    assert [(len(r.turns), len(r.turns[-1])) for r in seen] == [(1, 4096), (201, 3)]
    assert all(request.turns[-1].endswith("end") for request in seen)
