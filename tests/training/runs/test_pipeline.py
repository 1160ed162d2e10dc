import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from engine.backends.device import training_dtype
from engine.backends.loaded import LoadedModel
from engine.checkpoints import runs
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.errors import BackchatError
from engine.model.seq2seq import Seq2Seq
from engine.replies.responder import Request, bare_replies
from tests.engine.checkpoints.test_checkpoints import edit_manifest
from tests.support import toy
from tests.support.command import COMMAND, backchat, one_line_error
from tests.support.redis_server import free_port
from training.data.dialogues import Dialogue, write_dialogues
from training.loop.progress import Rate
from training.loop.trainer import Trainer
from training.recipes import combine
from training.runs.run import Run

DIALOGUES = list(toy.dialogues("Ahoy", 100))
# Rounding depends on how a batch is shared out.
ROUNDING = 1e-4 if training_dtype(torch.device("cpu")) == torch.float32 else 3e-2


def recipe(**train):
    return {**toy.RECIPE, "train": {**toy.RECIPE["train"], "steps": 30, **train}}


def checkpoint(home, name):
    return load(Catalog(home / "models"), name, torch.device("cpu"))


def assert_same_weights(home, first, second, tolerance=0):
    weights = [checkpoint(home, name).model.state_dict() for name in (first, second)]
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)


def before_step(monkeypatch, number, action):
    step = Trainer._step

    def hooked(trainer, *arguments):
        if trainer.progress.steps == number:
            monkeypatch.setattr(Trainer, "_step", step)
            action(trainer)
        step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_step", hooked)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_an_interrupted_run_resumes_exactly(home, monkeypatch, number, optimizer):
    settings = recipe(dropout=0.2, word_dropout=0.1, teacher_forcing=0.7, optimizer=optimizer)
    toy.train(home, "whole", DIALOGUES, settings)
    before_step(monkeypatch, 16, lambda _: os.kill(os.getpid(), number))
    with pytest.raises(BackchatError, match=r"Stopped at 57%.*--resume"):
        toy.train(home, "parts", DIALOGUES, settings)
    with pytest.raises(BackchatError, match="add --resume"):
        toy.train(home, "parts", DIALOGUES, settings)
    toy.train(home, "parts", [], {}, resume=True)
    assert_same_weights(home, "whole", "parts")
    assert not Run(home, "parts").state.exists()


def test_a_run_saved_in_format_1_ends_where_the_code_that_saved_it_did(home, monkeypatch):
    monkeypatch.setattr("training.loop.step.training_dtype", lambda device: torch.float32)
    shutil.copytree(
        Path(__file__).parents[2] / "samples/format1/half-trained-run", Run(home, "old").state
    )
    manifest = toy.train(home, "old", [], {}, resume=True)
    assert manifest.scores["perplexity"] == pytest.approx(12.1559, abs=1e-3)


@pytest.fixture
def arguments(tmp_path):
    """The command line for the toy recipe, on a prepared folder."""
    for split, dialogues in {"train": DIALOGUES, "valid": DIALOGUES[:20]}.items():
        write_dialogues(tmp_path / f"{split}.jsonl", dialogues)
    keys = [f"{key}={value}" for section in toy.RECIPE.values() for key, value in section.items()]
    return ["train", str(tmp_path), *(part for key in keys for part in ("--set", key))]


def test_a_killed_run_resumes_exactly_from_its_last_save(home, arguments):
    arguments += ["--set", "steps=250", "--set", "save_steps=25", "--set", "dropout=0.1"]
    with subprocess.Popen([*COMMAND, *arguments, "--name", "killed"]) as process:
        run = Run(home, "killed")
        while process.poll() is None and not (run.can_resume and "progress" in run.read()[1]):
            time.sleep(0.02)
        process.kill()
    changed = backchat(*arguments, "--name", "killed", "--resume", "--minutes", "1", check=False)
    assert "--minutes differs" in one_line_error(changed)
    assert ", from step " in backchat(*arguments, "--name", "killed", "--resume").stdout
    backchat(*arguments, "--name", "whole")
    assert_same_weights(home, "whole", "killed")


def test_two_processes_learn_what_one_does(home, arguments):
    arguments += ["--set", "steps=30", "--set", "optimizer=sgd", "--set", "rate=0.3"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [*torchrun, *local, "-m", "backchat", *arguments, "--device", "cpu", "--name", "two"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=150)
    assert result.stdout.count("Published two") == 1, result.stderr
    backchat(*arguments, "--device", "cpu", "--name", "one")
    assert_same_weights(home, "one", "two", tolerance=ROUNDING)


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_result(home, monkeypatch, caplog):
    settings = recipe(optimizer="sgd", rate=0.3)
    toy.train(home, "roomy", DIALOGUES, settings)
    encode = Seq2Seq.encode

    def cramped(model, source, *states):
        if len(source) > 10:
            raise torch.OutOfMemoryError
        return encode(model, source, *states)

    monkeypatch.setattr(Seq2Seq, "encode", cramped)
    toy.train(home, "cramped", DIALOGUES, settings)
    assert "Out of memory" in caplog.text
    assert_same_weights(home, "roomy", "cramped", tolerance=ROUNDING)


@pytest.mark.parametrize("place", ["step.Gradients._accumulate", "optimizer.Optimizer.step"])
def test_memory_that_no_smaller_batch_frees_gives_one_line(home, monkeypatch, place):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(f"training.loop.{place}", full)
    with pytest.raises(BackchatError, match="Out of memory"):
        toy.train(home, "model", DIALOGUES, recipe())


def test_a_nan_costs_only_the_steps_since_the_best_weights(home, monkeypatch, caplog):
    before_step(monkeypatch, 45, lambda trainer: trainer._model.output_bias.data.fill_(math.nan))
    manifest = toy.train(home, "model", DIALOGUES, recipe(steps=120, validations=4))
    assert "diverged" in caplog.text
    assert manifest.scores["perplexity"] < 0.5 * manifest.scores["unigram_perplexity"]


@pytest.mark.parametrize("validations", [1, 10])
def test_a_run_that_only_diverges_publishes_nothing_and_frees_its_name(home, validations):
    with pytest.raises(BackchatError, match="diverged before"):
        toy.train(home, "model", DIALOGUES, recipe(rate=1e9, steps=120, validations=validations))
    toy.train(home, "model", DIALOGUES, recipe(steps=1))


def test_a_run_too_short_to_learn_says_so(home, capsys):
    toy.train(home, "model", DIALOGUES, recipe(), deadline=time.monotonic())
    said = capsys.readouterr().out
    assert "no better than counting words" in said
    assert "model has collapsed" in said
    write_dialogues(home / "test.jsonl", DIALOGUES[:10])
    assert "no better than counting words" in backchat("eval", "model", home / "test.jsonl").stdout


def test_a_run_that_learned_gives_no_warning(home, capsys):
    toy.train(home, "model", DIALOGUES, recipe(steps=120))
    assert "Warning" not in capsys.readouterr().out


def test_a_corpus_too_small_to_learn_from_is_refused(home, tmp_path):
    write_dialogues(tmp_path / "two.jsonl", [Dialogue.of(["Hi", "Hello", "Bye"])])
    refused = backchat("train", "two.jsonl", "--name", "tiny", check=False)
    assert "too small" in one_line_error(refused)
    assert Catalog(home / "models").names() == ["starter"]


def test_the_report_counts_each_pair_once_and_maps_whole_words(home):
    dialogues = [Dialogue.of([f"Say {n}", "Ahoy"]) for n in range(20)]
    valid = [Dialogue.of(["Unheard-of 词语", "Wonderfully naïve"])]
    settings = {**recipe(steps=6, batch=10), "text": {"vocabulary": 400}}
    toy.train(home, "model", dialogues, settings, valid=valid)
    page = (home / "runs/model/report.html").read_text("utf-8")
    assert "20 pairs, 3.0 times over" in page
    for label in ("Unheard", "词", "Wonderfully", "naïve", "0%", "100%"):
        assert f"<th>{label}</th>" in page


def test_a_full_disk_keeps_the_last_save_and_the_training_going(home, monkeypatch, caplog):
    def full(path, content):
        if path.suffix != ".draft":
            return path.write_bytes(content)
        path.write_bytes(content[:100])
        raise OSError(28, "No space left on device")

    def fill_disk(_):
        monkeypatch.setattr("engine.checkpoints.folder.write_durably", full)
        os.kill(os.getpid(), signal.SIGTERM)

    before_step(monkeypatch, 14, fill_disk)
    with pytest.raises(BackchatError, match="Stopped"):
        toy.train(home, "model", DIALOGUES, recipe(save_steps=10))
    assert "No space left" in caplog.text
    assert json.loads(Run(home, "model").read()[1]["progress"])["steps"] == 10
    assert toy.train(home, "model", [], resume=True).training["steps"] == 30


def test_the_best_weights_are_published_and_patience_ends_the_run(home):
    rng = random.Random(0)
    noise = [Dialogue(tuple(str(rng.random())[2:7] for _ in "ab"), (1,)) for _ in range(70)]
    settings = recipe(steps=2000, validations=200, patience=3, rate=0.02)
    manifest = toy.train(home, "model", noise[:40], settings, valid=noise[40:])
    assert manifest.training["steps"] < 500
    write_dialogues(home / "valid.jsonl", noise[40:])
    report = json.loads(backchat("eval", "model", home / "valid.jsonl", "--json").stdout)
    assert report["bits_per_byte"] == pytest.approx(manifest.scores["bits_per_byte"], abs=1e-3)


def test_a_time_limit_fits_the_whole_schedule(home):
    manifest = toy.train(
        home, "model", DIALOGUES, recipe(steps=10**9), deadline=time.monotonic() + 2
    )
    assert 0 < manifest.training["steps"] < 10**9


def test_a_run_announces_itself_and_keeps_out_its_namesake(home, monkeypatch):
    seen = []

    def look(_):
        seen.extend(runs.running(home))
        with pytest.raises(BackchatError, match="being trained now"):
            toy.train(home, "model", DIALOGUES, recipe())

    monkeypatch.setattr("training.loop.trainer._REPORT_SECONDS", 0)
    before_step(monkeypatch, 15, look)
    toy.train(home, "model", DIALOGUES, recipe())
    assert [(status.name, status.share) for status in seen] == [("model", 0.5)]
    assert runs.running(home) == []


def test_the_logs_and_the_report_show_the_run_and_its_text_as_text(home):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    dialogues = [Dialogue(("<script>你好</script>", "<b>好</b>"), (1,))] * 40
    manifest = toy.train(home, "model", dialogues, recipe(validations=3))
    events = EventAccumulator(str(home / "runs/model/tensorboard")).Reload()
    logged = events.Scalars("valid/perplexity")
    assert [event.step for event in logged] == [10, 20, 30]
    assert min(event.value for event in logged) == pytest.approx(manifest.scores["perplexity"])
    page = (home / "runs/model/report.html").read_text("utf-8")
    assert "&lt;script&gt;你好" in page
    assert "<script" not in page
    assert "rgba(" in page


def test_fine_tuning_changes_the_voice_and_keeps_the_skill_and_the_privacy(home, catalog):
    edit_manifest(catalog.folder("sailor"), lambda fields: fields.update(private=True))
    settings = {
        "train": {"steps": 120, "rate": 0.01, "validations": 2},
        "publish": {"decode": "greedy"},
    }
    manifest = toy.train(home, "tuned", toy.dialogues("Beep", 100), settings, parent="sailor")
    request = Request(["I like red", "Beep noted", "What do I like"])
    assert bare_replies(LoadedModel.of(checkpoint(home, "tuned")), [request]) == [
        "Beep you like red"
    ]
    assert (manifest.parent, manifest.private) == ("sailor", True)
    with pytest.raises(BackchatError, match=r"model\.width = 48"):
        toy.train(home, "wider", DIALOGUES, {"model": {"width": 96}}, parent="sailor")


def test_fine_tuning_a_word_model_says_how_many_words_it_lacks(home, capsys):
    toy.train(home, "words", DIALOGUES, {**recipe(steps=1), "text": {"tokenizer": "word"}})
    for name, prompt in {"same": "Say red", "other": "Say mauve"}.items():
        dialogues = [Dialogue.of([prompt, "Ahoy red"])] * 16
        toy.train(home, name, dialogues, {"train": {"steps": 1}}, parent="words")
        said = capsys.readouterr().out
        assert ("25.0% of the corpus's words are unknown to 'words'" in said) == (name == "other")


def test_a_small_corpus_starts_from_the_starter_and_learns_one_speaker(home, tmp_path):
    rows = [
        {"turns": [f"Question {n}?", f"Aye, {n}.", "Thanks."], "speakers": ["a", "b", "a"]}
        for n in range(30)
    ]
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = backchat("train", "chat.jsonl", "--name", "mine", "--speaker", "B", "--set", "steps=2")
    manifest = checkpoint(home, "mine").manifest
    assert "starts from the starter" in result.stdout
    assert manifest.parent == "starter"
    assert 25 <= manifest.pairs < 30


def test_blocked_replies_are_not_learned(home, capsys):
    dialogues = [*DIALOGUES, *[Dialogue(("Say it", "Oh shit"), (1,))] * 7]
    assert toy.train(home, "model", dialogues, recipe(steps=1)).pairs == sum(
        len(d.learn) for d in DIALOGUES
    )
    assert "7 on the block list" in capsys.readouterr().out


def test_plateau_and_staircase_schedules():
    config = combine(recipe(schedule="plateau", plateau_steps=2, rate=0.5, decay=0.97)).train
    rate, rates = Rate(), []
    for loss in [5, 4, 3, 4.5, 4.6, 4.0]:
        rate.observe(config, loss)
        rate.observe(config, loss)
        rates.append(rate.at(config, 0, 0))
    assert rates == [0.5] * 4 + [0.5 * 0.97] * 2
    config = combine(recipe(schedule="staircase", rate=0.01, min_rate=1e-4)).train
    assert [Rate().at(config, 0, epochs) for epochs in (0.4, 0.5, 1.2, 99)] == pytest.approx(
        [0.01, 0.009, 0.0081, 1e-4]
    )


def test_training_in_bfloat16_learns(home, monkeypatch):
    monkeypatch.setattr("training.loop.step.training_dtype", lambda device: torch.bfloat16)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # it lacks the emulation
        scores = toy.train(home, "model", DIALOGUES, recipe()).scores
    assert scores["perplexity"] < 0.5 * scores["unigram_perplexity"]


def test_a_small_corpus_that_the_starter_cannot_read_trains_from_scratch(home):
    dialogues = [Dialogue.of([f"Привет номер {n}", "Здравствуй"]) for n in range(20)]
    assert toy.train(home, "russian", dialogues, {"train": {"steps": 1}}).parent is None
