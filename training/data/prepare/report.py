"""What was read, dropped and kept. In pairs, `read` is `kept` plus everything `dropped`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from training.data.readers.source import Broken

CONSENT = (
    "This holds a chat export: everyone in the chat must agree before you train on it. "
    "A model made from it is private."
)
_LOCATED, _SHOWN = 100, 5


@dataclass
class Input:
    files: list[str]
    format: str
    encoding: str
    pairs: int


def _pairs(count: int) -> str:
    return f"{count:,} pair{'s' * (count != 1)}"


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts if count)


def _some(items: list[str], total: int, separator: str = ", ") -> str:
    more = f" and {total - _SHOWN:,} more" if total > _SHOWN else ""
    return separator.join(items[:_SHOWN]) + more


@dataclass
class Report:
    inputs: list[Input] = field(default_factory=list)
    ignored_files: list[str] = field(default_factory=list)
    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    pairs: dict[str, int] = field(default_factory=dict)
    """Those kept, by split."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What never made a pair."""
    removed: Counter[str] = field(default_factory=Counter)
    """Pieces taken out of turns."""
    broken_rows: int = 0
    broken: list[Broken] = field(default_factory=list)
    """The first of them."""
    reply_cap: int = 0
    capped: dict[str, int] = field(default_factory=dict)
    """The commonest replies over the cap, and how often each came."""
    private: bool = False

    @property
    def kept(self) -> int:
        return sum(self.pairs.values())

    @property
    def sources(self) -> list[str]:
        return [name for one in self.inputs for name in one.files]

    def add_broken(self, row: Broken) -> None:
        self.broken_rows += 1
        if len(self.broken) < _LOCATED:
            self.broken.append(row)

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "inputs": [asdict(one) for one in self.inputs],
            "broken": [asdict(row) for row in self.broken],
            "dropped": +self.dropped,
            "kept": self.kept,
            "warning": CONSENT if self.private else None,
        }

    def losses(self) -> list[str]:
        places = [f"{row.file}, {row.place}: {row.problem}" for row in self.broken]
        details = {
            "Files not read": _some(self.ignored_files, len(self.ignored_files)),
            f"Broken rows ({self.broken_rows:,})": _some(places, self.broken_rows, "; "),
            "Skipped": _listed(self.skipped.most_common()),
            "Removed from the text": _listed(self.removed.most_common()),
            f"Pairs dropped ({self.dropped.total():,})": _listed(self.dropped.most_common()),
            f"Replies capped at {self.reply_cap:,}": _listed(
                (repr(reply[:30]), count) for reply, count in self.capped.items()
            ),
        }
        return [f"{title}: {detail}." for title, detail in details.items() if detail]

    def lines(self) -> list[str]:
        inputs = [f"{' + '.join(i.files)} ({i.format}, {i.encoding})" for i in self.inputs]
        return [
            f"Read {_pairs(self.read)} from {_some(inputs, len(inputs))}.",
            *self.losses(),
            f"Kept {_pairs(self.kept)}: {_listed(self.pairs.items())}.",
        ]
