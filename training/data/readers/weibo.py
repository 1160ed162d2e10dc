"""Weibo STC: parallel files whose posts carry topics, credits and placeholders for links."""

import re

from training.data.readers import parallel
from training.data.readers.source import Source

_CREDIT = r"\s*(?:转|via|来自|来源|图片?\s*(?:来自|转|via|by|[:：/])|网传|by\b|摄影\s*[:：]|文\s*/)"
_CLUTTER = re.compile(
    "|".join(
        [
            r"(?:[:：]\s*)?(?<![a-z])alink(?![a-z])",
            r"#[^#]{1,60}#",
            r"【[^【】]{0,60}】",
            rf"[「（(\[『]{_CREDIT}[^「」（）()\[\]『』]{{0,60}}(?:[」）)\]』]|$)",
        ]
    ),
    re.IGNORECASE,
)


def recognises(source: Source) -> bool:
    return parallel.recognises(source) and any(
        "weibo" in half.name or "alink" in half.head.split() for half in parallel.files(source, [])
    )


def strip_markup(text: str) -> str:
    return _CLUTTER.sub(" ", text).lstrip(" ，。：")
