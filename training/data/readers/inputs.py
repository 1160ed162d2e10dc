"""Finds the files behind the paths that the user named: files, folders and zip archives."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine.errors import BackchatError
from engine.text.files import File, reading
from training.data.readers.source import Source

_NOT_TEXT = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "save it as CSV"),
    **dict.fromkeys([".doc", ".docx", ".rtf", ".pdf", ".epub"], "save it as plain text"),
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "unpack it and name the folder"),
    **dict.fromkeys([".html", ".htm", ".xml"], "export it as JSON or plain text"),
    **dict.fromkeys([".parquet", ".arrow"], "convert it to JSON Lines"),
}
_IN_FOLDERS = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".conv", ".yml", ".yaml", ""}
_IN_FOLDERS |= {".srt", ".ass", ".ssa", ".vtt", ".enc", ".dec", ".src", ".tgt", ".from", ".to"}
_IN_FOLDERS |= {".post", ".response", ".source", ".target", ".question", ".answer", ".q", ".a"}
_PAPERWORK = ("readme", "licen", "copying", "changelog", "meta.json")


@dataclass(frozen=True)
class Group:
    """What one path holds."""

    sources: list[Source]
    is_folder: bool = False
    ignored: tuple[str, ...] = ()


def _walk(folder: File) -> Iterator[File]:
    children: list[File] = list(folder.iterdir())
    for child in sorted(children, key=str):
        if child.name.startswith((".", "__MACOSX")):
            continue
        if child.is_file():
            yield child
        elif child.is_dir() and not (isinstance(child, Path) and child.is_symlink()):
            yield from _walk(child)


def _folder(folder: File, encoding: str | None) -> Group:
    sources, ignored = [], []
    for file in _walk(folder):
        source = Source(file, encoding)
        if source.suffix in _IN_FOLDERS and not source.name.startswith(_PAPERWORK):
            sources.append(source)
        else:
            ignored.append(file.name)
    if not sources:
        raise BackchatError(f"{folder} holds no corpus files; name the files themselves")
    return Group(sources, True, tuple(ignored))


def _group(path: Path, encoding: str | None, archives: ExitStack) -> Group:
    with reading(path):
        path.stat()
        if path.is_dir():
            return _folder(path, encoding)
        if not path.is_file():
            raise BackchatError(f"{path} can be read only once; save it to a file first")
        if path.suffix.lower() == ".zip":
            return _folder(zipfile.Path(archives.enter_context(zipfile.ZipFile(path))), encoding)
    source = Source(path, encoding)
    if advice := _NOT_TEXT.get(source.suffix):
        raise BackchatError(f"{path} is a {source.suffix} file, which is not read; {advice}")
    return Group([source])


@contextmanager
def opened(paths: Sequence[Path], encoding: str | None) -> Iterator[list[Group]]:
    try:
        "".encode("utf-8" if encoding is None else encoding)
    except (LookupError, ValueError):
        raise BackchatError(
            f"{encoding!r} is not an encoding; use a name such as utf-8, gbk or cp1252"
        ) from None
    with ExitStack() as archives:
        yield [_group(path, encoding, archives) for path in paths]
