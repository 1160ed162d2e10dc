"""eole, through its own training entry point and its own predictor."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from eole import train_single
from eole.config.run import PredictConfig, TrainConfig
from eole.inference_engine import InferenceEnginePY
from eole.trainer import Trainer

from benchmarks.peers.job import CLIP, DROPOUT, RATE, REPLY_TOKENS, Decode, Ids, Job, Setting, Tick

_SPECIALS = ["<blank>", "<unk>", "<s>", "</s>"]
_PAD, _MARKS = 0, 4
_scratch = tempfile.TemporaryDirectory()
_FOLDER = Path(_scratch.name)
logging.disable(logging.WARNING)


def choices(job: Job, task: str) -> dict[str, list[object]]:
    """The first of each is the likeliest to win. Emulated 16-bit types never do."""
    half = ["bf16"] if "bfloat16" in job.native else []
    half += ["fp16"] if job.device == "cuda" else []
    threads = job.thread_counts() if job.device == "cpu" else [job.threads]
    if task == "train":
        # eole's autocast on CUDA is float16 whichever type is named, so "mixed" is tried once.
        dtypes = [*(f"{name} mixed" for name in half[-1:]), *({"bf16"} & {*half}), "fp32"]
        # Four workers fill their queues while the others run, so a GPU hardly waits for a batch.
        workers = [0, 1] if job.device == "cpu" else [4]
        return {"dtype": dtypes, "threads": threads, "workers": workers}
    return {"dtype": [*half, "fp32"], "threads": threads}


def _write_corpus(job: Job) -> None:
    """Each id as a word. eole closes replies itself, and sources not at all."""
    words = [*_SPECIALS, *(f"w{i}" for i in range(_MARKS, job.vocabulary))]
    (_FOLDER / "vocabulary").write_text("\n".join(words) + "\n")
    sources, replies = zip(*job.pairs(), strict=True)
    for name, rows in ("src", sources), ("tgt", [reply[:-1] for reply in replies]):
        lines = (" ".join(words[i] for i in row) + "\n" for row in rows)
        (_FOLDER / name).write_text("".join(lines))


def _placement(job: Job) -> dict[str, Any]:
    return {"world_size": 1, "gpu_ranks": [0] if job.device == "cuda" else []}


def _fit(job: Job, **training: Any) -> None:
    if not (_FOLDER / "tgt").exists():
        _write_corpus(job)
    stack = {"rnn_type": "GRU", "layers": job.layers, "hidden_size": job.width}
    config = TrainConfig(
        data={"pairs": {"path_src": str(_FOLDER / "src"), "path_tgt": str(_FOLDER / "tgt")}},
        src_vocab=str(_FOLDER / "vocabulary"),
        src_vocab_size=job.vocabulary,
        share_vocab=True,
        seed=1,
        # `architecture: rnn` would silently make the encoder one-way.
        model={
            "hidden_size": job.width,
            "encoder": {"encoder_type": "brnn", **stack},
            "decoder": {"decoder_type": "rnn", "global_attention": "general", **stack},
            "embeddings": {"word_vec_size": job.width, "position_encoding_type": None},
            "input_feed": 0,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
        },
        training={
            "model_path": str(_FOLDER / "model"),
            "optim": "adam",
            "learning_rate": RATE,
            "max_grad_norm": CLIP,
            "dropout": [DROPOUT],
            "batch_size": job.batch,
            "normalization": "tokens",
            "log_attention_entropy": False,
            **_placement(job),
            **training,
        },
    )
    train_single.main(config, device_id=0 if job.device == "cuda" else -1)


def train(job: Job, setting: Setting, tick: Tick) -> None:
    step = Trainer._train_step

    def timed(trainer: Trainer, batches: Any, count: int, total: Any, *rest: Any, **more: Any):
        # Read from eole's own statistics, which spares it a wait for the GPU.
        before = total.n_src_tokens + total.n_tokens
        step(trainer, batches, count, total, *rest, **more)
        tick(total.n_src_tokens + total.n_tokens - before)

    torch.set_num_threads(setting["threads"])
    dtype, _, mixed = setting["dtype"].partition(" ")
    with patch.object(Trainer, "_train_step", timed):
        _fit(
            job,
            compute_dtype=dtype,
            use_amp=bool(mixed) or dtype == "fp32",
            num_workers=setting["workers"],
            # Large enough to leave little padding; the default takes seconds to fill.
            bucket_size=max(32_768, 64 * job.batch),
            prefetch_factor=25,  # the default can exhaust a container's shared memory
            save_checkpoint_steps=0,
        )


def _predictor(job: Job, dtype: str) -> Any:
    if not (_FOLDER / "model" / "config.json").exists():
        _fit(replace(job, batch=1), train_steps=1, num_workers=0, bucket_size=8)
    config = PredictConfig(
        model_path=str(_FOLDER / "model"),
        src=str(_FOLDER / "src"),
        compute_dtype="fp32" if dtype == "int8" else dtype,
        beam_size=1,
        top_k=1,
        min_length=REPLY_TOKENS,
        max_length=REPLY_TOKENS,
        max_length_ratio=0,
        **_placement(job),
    )
    predictor = InferenceEnginePY(config).predictor
    if dtype == "int8":
        # As shipped, int8 crashes twice: in its settings check, and by taking the quantised GRU
        # for an LSTM. This is the call that it would make, with the second fault mended.
        torch.quantization.quantize_dynamic(predictor.model, dtype=torch.qint8, inplace=True)
        predictor.model.decoder.rnn.register_forward_pre_hook(
            lambda _, inputs: (inputs[0], inputs[1][0])
        )
    if job.device == "cuda":
        # eole hands its GRU a transposed state, which cuDNN rejects.
        predictor.model.decoder.rnn.register_forward_pre_hook(
            lambda _, inputs: (inputs[0], inputs[1].contiguous())
        )
    return predictor


def parameters(job: Job) -> int:
    weights = _predictor(job, "fp32").model.parameters()
    return sum({weight.data_ptr(): weight.numel() for weight in weights}.values())


def decoder(job: Job, setting: Setting) -> Decode:
    predictor = _predictor(job, setting["dtype"])
    torch.set_num_threads(setting["threads"])

    @torch.inference_mode()
    def decode(sources: list[Ids]) -> list[Ids]:
        lengths = [len(source) for source in sources]
        padded = [source + [_PAD] * (max(lengths) - len(source)) for source in sources]
        batch = {
            "src": torch.tensor(padded, device=job.device),
            "srclen": torch.tensor(lengths, device=job.device),
        }
        found = predictor.predict_batch(batch, attn_debug=False)["predictions"]
        return torch.stack([reply for (reply,) in found]).tolist()

    return decode
