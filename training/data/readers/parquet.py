"""Parquet files, whose rows are read like those of JSON Lines."""

from collections.abc import Iterator

from engine.errors import BackchatError
from engine.text.files import open_bytes
from training.data.readers.json_files import read_rows
from training.data.readers.source import Item, Source

_BATCH = 256


def recognises(source: Source) -> bool:
    return source.suffix == ".parquet"


def _rows(source: Source) -> Iterator[object]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(source.file) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(_BATCH):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, ValueError, OverflowError) as error:
            reason = " ".join(str(error).split()[:24])
            raise BackchatError(
                f"{source} is not a whole Parquet file ({reason}); download it again"
            ) from None


def read(source: Source) -> Iterator[Item]:
    return read_rows(source, ((f"row {n}", row) for n, row in enumerate(_rows(source), 1)))
