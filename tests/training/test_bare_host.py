"""A GPU host may have little else than torch."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support import toy
from training.data.dialogues import write_dialogues

ABSENT = "aiohttp discord gensim ijson jieba matplotlib pysubs2 telegram tensorboard yaml"


def bare(*arguments):
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))"
    command = [sys.executable, "-c", f"{hide}; from backchat.cli import main; main()", *arguments]
    result = subprocess.run(command, input='["你好"]', capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result


def test_train_eval_and_reply_need_none_of_the_optional_libraries():
    write_dialogues(Path("chat.jsonl"), toy.dialogues("Ahoy", 30))
    bare("train", "chat.jsonl", "--name", "mine", "--set", "width=16", "--set", "steps=2")
    assert json.loads(bare("eval", "mine", "chat.jsonl", "--prompts", "2", "--json").stdout)
    replied = bare("reply", "--model", "mine")
    assert json.loads(replied.stdout)["reply"]
