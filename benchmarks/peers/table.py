"""A row's results, as a record for JSON and as text."""

from dataclasses import asdict
from typing import Any

from benchmarks.peers.contenders import US
from benchmarks.peers.job import REPLY_TOKENS
from benchmarks.peers.race import Result

Record = dict[str, Any]


def record(results: dict[str, Result], parameters: dict[str, int], limit: float) -> Record:
    """Each contender's entry. Rates are pairs or replies a second."""
    entries: Record = {}
    for name, result in results.items():
        entries[name] = entry = {**asdict(result), "parameters": parameters[name]}
        if not result.error:
            entry |= {"rate": result.rate, "share_of_limit": result.rate / limit}
            if US in results and not results[US].error:
                entry["we_are_faster_by"] = results[US].rate / result.rate
    return entries


def _setting(setting: Record) -> str:
    return ", ".join(f"{key} {value}" for key, value in setting.items()) or "defaults"


def _last_line(error: str) -> str:
    return f"failed: {error.splitlines()[-1]}"


def text(row: Record) -> str:
    single = row["task"] == "decode" and row["batch"] == 1

    def figure(rate: float) -> str:
        return f"{1000 / rate:,.2f}" if single else f"{rate:,.0f}"

    title = {
        "train": f"Training at batch {row['batch']:,}, pairs/s",
        "decode": f"Replies/s at batch {row['batch']:,}",
    }[row["task"]]
    lines = [
        f"{f'One {REPLY_TOKENS}-token reply, ms' if single else title}. "
        f"The limit is {figure(row['limit'])}, set by {row['bound']}.",
        f"  {'':<13}{'median':>9}{'range':>20}{'we are':>8}{'of limit':>10}{'parameters':>12}",
    ]
    for name, entry in row["contenders"].items():
        if entry["error"]:
            lines.append(f"  {name:<13}{_last_line(entry['error'])}")
            continue
        low, *_, high = sorted(entry["rates"] * 2, reverse=single)
        ratio = f"{entry['we_are_faster_by']:.2f}x" if "we_are_faster_by" in entry else ""
        same = entry["agreement"]
        lines.append(
            f"  {name:<13}{figure(entry['rate']):>9}{f'{figure(low)} to {figure(high)}':>20}"
            f"{ratio:>8}{entry['share_of_limit']:>10.1%}{entry['parameters']:>12,}"
            f"  {_setting(entry['setting'])}"
            + ("" if same is None else f"; {same:.0%} of replies as in float32")
        )
    for name, entry in row["contenders"].items():
        for setting, found in entry["trials"]:
            outcome = _last_line(found) if isinstance(found, str) else figure(found)
            lines.append(f"    {name} tried {_setting(setting)}: {outcome}")
    return "\n".join(lines)
