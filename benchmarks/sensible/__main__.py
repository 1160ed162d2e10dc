"""Judges the default decoding against greedy, blind.

    python -m benchmarks.sensible sheet MODEL > sheet.jsonl
    python -m benchmarks.sensible score MODEL sheet.jsonl

Between the two, a judge adds `"sensible": true` or `false` to each row: would a person take this
reply as a fluent, fitting answer to the prompt? The sheet is shuffled and names no method; `score`
finds out which wrote what by decoding again.
"""

import json
import random
from pathlib import Path
from statistics import fmean

import torch
import typer

from backchat.settings import load_settings
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.model.config import DecodeOptions
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist

app = typer.Typer()
METHODS = {"default": DecodeOptions(), "greedy": DecodeOptions(decode="greedy")}


def exchanges(model: str) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """Each language's and method's (prompt, reply) pairs, under the guards but with no book."""
    checkpoint = load(Catalog(load_settings().models), model, torch.device("cpu"))
    loaded = LoadedModel.of(checkpoint)
    responder, found = Responder(Blocklist.load()), {}
    for language in ("en", "zh"):
        prompts = (
            Path(__file__).with_name(f"prompts.{language}.txt").read_text("utf-8").splitlines()
        )
        for method, options in METHODS.items():
            requests = [Request([prompt], options, seed) for seed, prompt in enumerate(prompts)]
            replies = [answer.text for answer in responder.respond(loaded, requests)]
            found[language, method] = list(zip(prompts, replies, strict=True))
    return found


@app.command()
def sheet(model: str) -> None:
    rows = sorted({pair for pairs in exchanges(model).values() for pair in pairs})
    random.Random(0).shuffle(rows)
    for prompt, reply in rows:
        print(json.dumps({"prompt": prompt, "reply": reply}, ensure_ascii=False))


@app.command()
def score(model: str, labelled: Path) -> None:
    rows = map(json.loads, labelled.read_text("utf-8").splitlines())
    labels = {(row["prompt"], row["reply"]): row["sensible"] for row in rows}
    for (language, method), pairs in exchanges(model).items():
        if missing := [pair for pair in pairs if pair not in labels]:
            raise SystemExit(f"{len(missing)} replies have no label; judge a new sheet")
        print(f"{language} {method}: {fmean(labels[pair] for pair in pairs):.0%} of {len(pairs)}")


app()
