"""A single broker's stored batches, which a test may damage while it runs."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.topic import Topic

# A batch begins with its first offset and the length of the rest.
_FRAME = struct.Struct(">qi")


@dataclass(frozen=True)
class Batch:
    file: Path
    position: int
    size: int
    offset: int

    def flip(self, byte: int, mask: int) -> None:
        with self.file.open("r+b") as file:
            file.seek(self.position + byte)
            value = file.read(1)[0]
            file.seek(self.position + byte)
            file.write(bytes([value ^ mask]))

    @contextmanager
    def flipped(self, byte: int, mask: int) -> Iterator[None]:
        self.flip(byte, mask)
        try:
            yield
        finally:
            self.flip(byte, mask)


def batches(topic: Topic, partition: int = 0) -> list[Batch]:
    found = []
    for file in sorted((Path(topic.kafka.data) / f"{topic.name}-{partition}").glob("*.log")):
        stored, position = file.read_bytes(), 0
        while position < len(stored):
            offset, length = _FRAME.unpack_from(stored, position)
            found.append(Batch(file, position, _FRAME.size + length, offset))
            position += _FRAME.size + length
    return found
