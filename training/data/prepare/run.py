"""Prepares a folder in two passes: clean and spool; then thin out, split and write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.errors import BackchatError
from training.data.dialogues import no_replies_by
from training.data.prepare.choose import TEST, TRAIN, VALID, split, thin
from training.data.prepare.collect import Collector, Options
from training.data.prepare.folder import SPLITS, Meta, publish, staging
from training.data.prepare.report import Report
from training.data.prepare.spool import Spool
from training.data.readers.formats import plan
from training.data.readers.inputs import Group, opened

_FILES = dict(zip((TRAIN, VALID, TEST), SPLITS, strict=True))


def _without_outputs(group: Group, out: Path) -> Group:
    """An earlier run's output may lie inside an input folder."""
    outputs = {str((out / name).resolve()) for name in SPLITS}
    sources = [source for source in group.sources if source.identity not in outputs]
    if not sources:
        raise BackchatError(f"This would overwrite {group.sources[0]}; choose another --out")
    return replace(group, sources=sources)


def _nothing_left(report: Report) -> BackchatError:
    formats = ", ".join(dict.fromkeys(one.format for one in report.inputs)) or "empty"
    names = ", ".join((report.sources or report.ignored_files)[:3])
    return BackchatError(
        " ".join(
            [
                f"No pairs are left of {names} (read as {formats}).",
                *report.losses(),
                "A dialogue needs two turns; check the file, or name its --format",
            ]
        )
    )


def prepare(
    paths: Sequence[Path],
    out: Path,
    options: Options,
    held_out: Sequence[int] = (VALID, TEST),
    keep_repeats: bool = False,
) -> Report:
    report = Report()
    collector = Collector(options, report)
    with opened(paths, options.encoding) as groups:
        groups = [_without_outputs(group, out) for group in groups]
        readings, report.ignored_files = plan(groups, options.format)
        with staging(out) as stage:
            spool = Spool(stage / "spool", (d for r in readings for d in collector.dialogues(r)))
            if not len(spool.replies):
                if options.speaker and report.dropped["another speaker"]:
                    raise no_replies_by(options.speaker, collector.speakers)
                raise _nothing_left(report)
            replies = spool.replies if keep_repeats else thin(spool, report, options.reply_cap)
            fates = split(spool, replies, held_out, options.held_share)
            spool.write(fates, {fate: stage / name for fate, name in _FILES.items()})
            for fate, name in _FILES.items():
                report.pairs[Path(name).stem] = int(np.count_nonzero(fates == fate))
            meta = Meta(
                sources=report.sources,
                pairs=report.pairs,
                private=report.private,
                report=report.as_json(),
            )
            publish(stage, out, meta)
    return report
