"""Puts scores into words and tables."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from training.scoring.evaluate import Evaluation, ReplyScores
from training.scoring.shortfalls import COLLAPSED, LIKE_A_UNIGRAM

_COLUMNS = {
    "bits_per_byte": ("bits per byte", "{:.3f}"),
    "bits_per_byte_en": ("  English", "{:.3f}"),
    "bits_per_byte_zh": ("  Chinese", "{:.3f}"),
    "perplexity": ("perplexity", "{:.1f}"),
    "hits_at_1": ("hits@1 of 20", "{:.1%}"),
    "distinct_2": ("distinct-2", "{:.3f}"),
    "top10_share": ("ten commonest", "{:.1%}"),
    "dull_share": ('"I don\'t know"', "{:.1%}"),
    "fallback_share": ("  fallback lines", "{:.1%}"),
    "relevance": ("relevance", "{:.2f}"),
}


def describe(scores: dict[str, float]) -> str:
    def one(key: str, value: float) -> str:
        label, form = _COLUMNS.get(key, (key.replace("_", " "), "{:.1f}"))
        return f"{label.strip()} {form.format(value)}"

    return ", ".join(one(key, value) for key, value in scores.items())


def show_reports(reports: Sequence[Evaluation]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    first = reports[0]
    sides: list[tuple[str, ReplyScores]] = [(r.model, r) for r in reports] + list(
        first.baselines.items()
    )
    table = Table("", *(name for name, _ in sides), box=box.SIMPLE_HEAD)
    for key, (label, form) in _COLUMNS.items():
        values = [getattr(scores, key, None) for _, scores in sides]
        if any(value is not None for value in values):
            table.add_row(label, *("" if value is None else form.format(value) for value in values))
    console.print(table)
    lines = [f"{first.replies_scored:,} replies scored; {first.prompts:,} prompts answered."]
    if first.perplexity is None:
        lines.append("The tokenizers differ, so only bits per byte can compare their predictions.")
    for report in reports:
        lines.append(f"{report.model}: {report.decode} decoding, hits@1 by {report.ranked_by}.")
        if report.collapsed:
            lines.append(COLLAPSED.format(report.model))
        if report.like_a_unigram:
            lines.append(LIKE_A_UNIGRAM.format(report.model))
    for samples in zip(*(report.samples for report in reports), strict=True):
        lines += ["", f"> {samples[0].turns[-1]!r}", f"  human: {samples[0].human!r}"]
        lines += [f"  {r.model}: {s.reply!r}" for r, s in zip(reports, samples, strict=True)]
    console.print("\n".join(lines), soft_wrap=True)
