"""Looks for a text in every byte and every value of some directories, however it is compressed."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import fastavro
import pyarrow as arrow
import pyarrow.parquet as parquet

_ZSTD = b"\x28\xb5\x2f\xfd"


def _readings(path: Path) -> Iterator[bytes]:
    raw = path.read_bytes()
    yield raw
    if raw.startswith(b"PAR1") and raw.endswith(b"PAR1"):
        yield repr(parquet.ParquetFile(arrow.BufferReader(raw)).read().to_pylist()).encode()
    elif raw.startswith(b"Obj\x01"):
        yield repr(list(fastavro.reader(arrow.BufferReader(raw)))).encode()
    elif raw.startswith(_ZSTD):
        yield arrow.CompressedInputStream(arrow.BufferReader(raw), "zstd").read()
    elif raw.startswith(b"\x1f\x8b"):
        yield gzip.decompress(raw)


def traces(text: str, directories: Iterable[Path]) -> list[Path]:
    """The files that hold it."""
    found = []
    # Unlike `rglob`, `walk` passes over a directory that is removed meanwhile, as a task's is when it ends.
    paths = (Path(root, name) for directory in directories for root, _, names in os.walk(directory) for name in names)
    for path in filter(Path.is_file, paths):
        # The cluster goes on removing files.
        with contextlib.suppress(FileNotFoundError):
            if any(text.encode() in reading for reading in _readings(path)):
                found.append(path)
    return found
