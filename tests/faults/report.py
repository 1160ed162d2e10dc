"""What a run came to."""

from collections import Counter
from dataclasses import dataclass, field

from tests.faults.checker import KINDS, REPEATS, Findings
from tests.faults.crowd import Crowd


@dataclass
class Report:
    crowd: Crowd
    found: Findings
    stored: Counter
    """The store's own counts."""
    happened: Counter
    figures: dict[str, object] = field(default_factory=dict)

    @property
    def faults(self):
        return {kind: lines for kind, lines in self.found.faults.items() if lines}

    def __str__(self):
        said = self.crowd.log.said
        messages = {"chats": len(self.crowd.chats), "seconds": round(said[-1].at - said[0].at)}
        messages |= {"said": len(said), "answered": len(self.found.waits), REPEATS: 0}
        messages["said on Discord"] = sum(message.sessions is not None for message in said)
        messages["said by strangers"] = sum(message.stranger for message in said)
        sections = {
            "Messages": {**messages, **self.found.counts},
            "The store's counts": self.stored,
            "What happened": dict(sorted(self.happened.items())),
            "Figures": self.figures,
            "Faults": dict.fromkeys(KINDS, 0) | {k: len(v) for k, v in self.faults.items()},
        }
        lines = []
        for title, rows in sections.items():
            if rows:
                lines += [title, *(f"{value!s:>10}  {name}" for name, value in rows.items())]
        lines += [f"{kind}: {line}" for kind, some in self.faults.items() for line in some[:5]]
        return "\n".join(lines)
