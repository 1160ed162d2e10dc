"""An LSTM that reads word vectors and predicts the next one: writing with it, and its files."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.functional import normalize

from engine.backends.draws import Draw, sampling_table
from engine.backends.pytorch.sampling import top
from engine.checkpoints.catalog import Catalog, check_name
from engine.checkpoints.folder import write_atomically
from engine.checkpoints.manifest import MANIFEST, WEIGHTS
from engine.checkpoints.publishing import storable
from engine.errors import BackchatError
from engine.model.layers import Recurrent
from engine.model.sampling import choose
from engine.text.split import join_words, split_words

CONTEXT = 20
"""How many words a prediction depends on."""
BREAK = "\n"
"""The word that ends a paragraph."""
_NEAREST = 40
_RUN = 3  # a run of this many words is not continued in the same way twice
_PENALTY = 1e4  # finite, so that a word can still be chosen when all have been used
FORMAT = 1


class Writer(nn.Module):
    """The word vectors have unit length and stay fixed; only the LSTM and its head learn."""

    vectors: Tensor

    def __init__(self, words: Sequence[str], vectors: Tensor, width: int) -> None:
        super().__init__()
        self.words, self.width = list(words), width
        self._ids = {word: place for place, word in enumerate(words)}
        self.register_buffer("vectors", vectors)
        self.lstm = Recurrent("lstm", vectors.shape[1], width)
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(width, vectors.shape[1])
        # Cosines lie within ±1, which a softmax over thousands of words could hardly tell apart.
        self.log_scale = nn.Parameter(torch.tensor(3.0))

    @property
    def unknown(self) -> int:
        """The id of every other word, which reads as a zero vector and is never predicted."""
        return len(self.words)

    def encode(self, words: Iterable[str]) -> Tensor:
        ids = [self._ids.get(word, self.unknown) for word in words]
        return torch.tensor(ids, device=self.vectors.device)

    def forward(self, ids: Tensor) -> Tensor:
        """The vector expected after each word, scaled: [B, T] to [B, T, vector]."""
        read = self.vectors[ids.clamp(max=self.unknown - 1)] * (ids != self.unknown)[..., None]
        # The LSTM's initial weights suit inputs of unit variance.
        hidden, _ = self.lstm(self.dropout(read * read.shape[-1] ** 0.5))
        return normalize(self.head(self.dropout(hidden)), dim=-1) * self.log_scale.exp()

    def next_scores(self, contexts: Tensor) -> Tensor:
        """Logits, [B, V], for the word after each row: cosine similarities, scaled."""
        return self.forward(contexts[:, -CONTEXT:])[:, -1] @ self.vectors.T


def paragraphs_of(words: Iterable[str]) -> list[list[str]]:
    return [list(run) for is_break, run in groupby(words, BREAK.__eq__) if not is_break]


@torch.no_grad()
def next_words(
    writer: Writer, words: list[str], count: int, temperature: float, seed: int | None
) -> list[str]:
    """`count` words, each drawn from those nearest to the predicted vector."""
    draw = Draw(temperature=temperature, top_k=_NEAREST, seed=seed) if temperature else Draw()
    table = torch.from_numpy(sampling_table([draw], 1, count, count)).to(writer.vectors.device)
    text = [BREAK, *words]
    used: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position in range(count):
        scores = writer.next_scores(writer.encode(text[-CONTEXT:])[None])
        followers = used[tuple(text[-_RUN:])]
        scores[0, followers] -= _PENALTY
        chosen = int(choose(*top(scores, draw.top_k), table[:, position]))
        followers.append(chosen)
        text.append(writer.words[chosen])
    return text[-count:]


def continue_text(
    writer: Writer, prompt: str, count: int, temperature: float, seed: int | None
) -> str:
    """The prompt and its continuation, one paragraph a line."""
    words = split_words(prompt)
    words += next_words(writer, words, count, temperature, seed)
    return "\n".join(map(join_words, paragraphs_of(words)))


class WriterManifest(BaseModel):
    format: int
    scores: dict[str, float]
    width: int
    words: list[str]


def publish(root: Path, name: str, writer: Writer, scores: dict[str, float]) -> None:
    Catalog(root).check_can_publish(name)
    manifest = WriterManifest(format=FORMAT, scores=scores, width=writer.width, words=writer.words)
    state = storable(writer)
    files = {WEIGHTS: safetensors.torch.save(state), MANIFEST: manifest.model_dump_json().encode()}
    try:
        write_atomically(root / name, files)
    except OSError as error:
        raise Catalog(root).unwritable(error) from None


def load(root: Path, name: str) -> Writer:
    """On the CPU, which writes a word at a time as fast as anyone reads."""
    check_name(name)
    folder = root / name
    if not folder.is_dir():
        others = ", ".join(sorted(path.parent.name for path in root.glob(f"*/{MANIFEST}")))
        advice = f"choose one of: {others}" if others else "make one with backchat writer train"
        raise BackchatError(f"There is no writer named {name!r}; {advice}")
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise BackchatError(f"Writer {name!r} was made by a newer backchat; upgrade to use it")
        manifest = WriterManifest.model_validate(fields)
        state = safetensors.torch.load((folder / WEIGHTS).read_bytes())
        # Built without storage, so that a manifest cannot ask for more memory than its weights.
        with torch.device("meta"):
            vectors = torch.empty(len(manifest.words), state["vectors"].shape[-1])
            writer = Writer(manifest.words, vectors, manifest.width)
        writer.load_state_dict(state, assign=True)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError):
        raise BackchatError(
            f"Writer {name!r} is damaged; delete {folder} and train it again"
        ) from None
    return writer.eval()
