"""Files that are built to be costly, read by a process with capped memory and processor time."""

import bz2
import gzip
import lzma
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from engine.errors import BackchatError
from tests.support.corpora import read, write
from training.data.readers.formats import BY_NAME
from training.data.readers.nested import DEEPEST
from training.data.readers.source import LONGEST_LINE

WHATSAPP = "1/2/24, 9:00 - Ann: "
SRT = "1\n00:00:01,000 --> 00:00:02,000\n"
ASS = "[Script Info]\n[V4+ Styles]\n[Events]\nDialogue: 0,0:00:01.0,0:00:02.0,,,0,0,0,,"


def outcomes(*cases):
    """For each (format, file): the pairs kept, or the error, which must be a single line."""
    command = [sys.executable, "-m", "tests.support.capped", *(x for case in cases for x in case)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    lines = result.stdout.split("\n")[:-1]
    assert result.returncode == 0, (cases[len(lines) :][:1], result.returncode, result.stderr)
    assert len(lines) == len(cases)
    assert not [line for line in lines if "more memory" in line]
    return lines


def of_texts(*cases):
    names = write({f"x{number}": text for number, (_, text) in enumerate(cases)})
    return outcomes(*((format, name) for (format, _), name in zip(cases, names, strict=True)))


def test_compression_bombs_are_refused_wherever_they_lie():
    block = b'["a", "b"]\n' * 200_000
    Path("parts").mkdir()
    for ending, library in {"gz": gzip, "xz": lzma, "bz2": bz2}.items():
        Path(f"x.jsonl.{ending}").write_bytes(library.compress(block) * 2000)  # 4 GB
    with zipfile.ZipFile("x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.jsonl", block * 5)
    with zipfile.ZipFile("twice.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("x.jsonl.gz")
    write({"parts/question.txt": "a\n"})
    Path("parts/answer.txt.xz").write_bytes(Path("x.jsonl.xz").read_bytes())
    names = [*map(str, Path().glob("*.*")), "parts", "parts/question.txt"]
    assert len(names) == 7
    for outcome in outcomes(*(("", name) for name in names)):
        assert "unpacks to over 200 times its size" in outcome


def test_nesting_is_read_up_to_its_limit_and_refused_beyond():
    def deep(levels):
        return '[{"q": "a", "a": "b", "x": ' + "[" * (levels - 2) + "]" * (levels - 2) + "}]"

    for format in ("json", "yaml"):
        within, *beyond = of_texts(*((format, deep(n)) for n in (DEEPEST, DEEPEST + 1, 10**6)))
        assert within == "1"
        assert all(re.search("nested over 50 deep|nesting depth", outcome) for outcome in beyond)
    endless = [(f, unit * 500_000) for f in ("telegram", "convokit") for unit in ("[", '{"a":')]
    *refused, rest = of_texts(
        *endless, ("yaml", "- " * 500_000), ("jsonl", deep(10**6) + '\n["a", "b"]')
    )
    assert not any(map(str.isdigit, refused))
    assert rest == "1"


def test_yaml_aliases_are_not_expanded():
    laughs = "".join(f"- &n{n + 1} [{', '.join([f'*n{n}'] * 10)}]\n" for n in range(30))
    assert of_texts(("yaml", f"conversations:\n- &n0 [ha, ho]\n{laughs}")) == ["1"]


def test_one_huge_line_is_refused_or_dropped():
    write({"x": "a" * LONGEST_LINE, "y": f'[["a", "b"], ["a", "{"c" * (LONGEST_LINE - 2**17)}"]]'})
    write({"z": f'[["a", "{"c" * 2 * LONGEST_LINE}"]]'})
    by_line = ["text", "jsonl", "conv", "novel", "whatsapp", "dailydialog", "convokit"]
    *refused, within = outcomes(
        *((format, "x") for format in by_line), ("json", "z"), ("json", "y")
    )
    assert all("over 16,777,216 characters" in outcome for outcome in refused)
    assert within == "1"


def test_time_does_not_grow_with_the_square_of_a_line_a_turn_or_a_row():
    repeats = [
        ("whatsapp", WHATSAPP + "<", " a"),
        ("novel", "“a.” ", "“" + "-" * 9 + "a”"),
        ("novel", "", "“a,” b. "),
        ("csv", "q,a\n", 'a","b\n'),
        ("tsv", "q\ta\n", 'a"\t"b\n'),
        *(("subtitles", cue, unit) for cue in (SRT, ASS) for unit in ("{", "<a\n", "1:11")),
    ]
    one_turn = [("text", "Ann: "), ("whatsapp", WHATSAPP)]
    of_texts(
        *((format, start + unit * (600_000 // len(unit))) for format, start, unit in repeats),
        *((format, f"{start}{'a' * 200}\n" * 70_000) for format, start in one_turn),
    )


def test_endless_repeats_in_every_format():
    units = ["[", '"', "“", "a.", "(", " ", '"a\n', "1 ", "{\\", "#a"]
    names = write({f"x{number}": f"a{unit * 20_000}b" for number, unit in enumerate(units)})
    outcomes(*((format, name) for name in names for format in BY_NAME))


def test_seeded_noise_in_every_format():
    rng, cases = random.Random(0), []
    marks = [*'[]{}"“”<>,:\t\n \\*&-a1你', WHATSAPP, SRT, ASS, "__eou__", "+++$+++", "E\nM "]
    for number in range(8):
        units = ("".join(rng.choices(marks, k=3)) * rng.choice([1, 1, 500]) for _ in range(20))
        content = "".join(units).encode() if number else rng.randbytes(50_000)
        Path(f"x{number}").write_bytes(content)
        cases += [(format, f"x{number}") for format in ("", *BY_NAME)]
    assert any(map(str.isdigit, outcomes(*cases)))


def test_a_file_too_large_for_the_memory_gives_one_line(monkeypatch):
    def full(_):
        raise MemoryError

    monkeypatch.setattr("training.data.readers.plain.label_of", full)
    with pytest.raises(BackchatError, match="x needs more memory"):
        read(*write({"x": "a\nb\n"}))
    assert not Path("out").exists()
