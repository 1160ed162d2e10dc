"""A GPU host may have little else than torch."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support import toy
from training.data.dialogues import write_dialogues

ABSENT = "aiohttp discord gensim ijson jieba matplotlib pysubs2 telegram tensorboard yaml"


def bare(*arguments, status=0):
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))"
    command = [sys.executable, "-c", f"{hide}; from backchat.cli import main; main()", *arguments]
    result = subprocess.run(command, input='["你好"]', capture_output=True, encoding="utf-8")
    assert result.returncode == status, result.stderr
    return result


def test_train_eval_and_reply_need_none_of_the_optional_libraries():
    write_dialogues(Path("chat.jsonl"), toy.dialogues("Ahoy", 30))
    bare("train", "chat.jsonl", "--name", "mine", "--set", "width=16", "--set", "steps=2")
    assert json.loads(bare("eval", "mine", "chat.jsonl", "--prompts", "2", "--json").stdout)
    replied = bare("reply", "--model", "mine")
    assert json.loads(replied.stdout)["reply"]


def test_a_model_that_needs_jieba_says_how_to_install_it(home):
    recipe = toy.RECIPE | {"text": {"tokenizer": "word"}, "train": {"steps": 2}}
    toy.train(home, "wordy", toy.dialogues("Ahoy", 30), recipe)
    assert '".[words]"' in bare("chat", "--model", "wordy", status=1).stderr
