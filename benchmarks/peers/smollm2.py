"""A small general chat model on the first contexts of `benchmarks.replies`, text to text.

python -m benchmarks.peers.smollm2 DIALOGUES [CONTEXTS]
"""

import statistics
import sys
import time
from pathlib import Path

import torch

from benchmarks.peers.job import SCRATCH
from engine.backends.device import training_dtype
from training.data.dialogues import read_dialogues

_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MOST_TOKENS = 40  # the starter's replies have the same limit


def main(dialogues: str, contexts: str = "30") -> None:
    sys.path.insert(0, str(SCRATCH / "transformers"))
    from transformers import AutoModelForCausalLM, AutoTokenizer

    dtype, tokenizer = training_dtype(torch.device("cpu")), AutoTokenizer.from_pretrained(_NAME)
    model, times, lengths = AutoModelForCausalLM.from_pretrained(_NAME, dtype=dtype), [], []
    for index, dialogue in enumerate(read_dialogues(Path(dialogues))[: 1 + int(contexts)]):
        turns, roles = dialogue.turns[: 1 + 2 * (index % 2)], ("user", "assistant")
        chat = [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(turns)]
        started = time.perf_counter()
        given = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        (ids,) = model.generate(**given, max_new_tokens=_MOST_TOKENS, do_sample=False)
        tokenizer.decode(written := ids[given["input_ids"].shape[1] :])
        times.append(1000 * (time.perf_counter() - started))
        lengths.append(len(written))
    median, tokens = statistics.median(times[1:]), statistics.median(lengths[1:])
    print(f"{_NAME} in {dtype}: one reply, median {median:.0f} ms and {tokens:.0f} tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
