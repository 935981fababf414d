"""Seeded records with as many fields as a table has room for, in the proportions of the wide dataset."""

import json
import random
import string
from pathlib import Path

from measure.topics import Dataset

COLUMNS = 2_000
# The loader holds the whole sample in memory, and repeats it with changes.
SAMPLE_ROWS = 2_000
WORDS = 20_000


def dataset(directory: Path, rows: int) -> Dataset:
    """Writes the sample for a backlog of so many rows."""
    draw = random.Random(1)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randrange(3, 10))) for _ in range(WORDS)]

    def skewed(limit: int) -> int:
        """From 1 up to `limit`, and small ones more often."""
        return int(limit ** draw.random())

    def value(column: int) -> object:
        match column % 7:
            case 0 | 1:
                return skewed(100_000)
            case 2 | 3:
                return skewed(100_000) / 100
            case 4:
                return words[skewed(200)]
            case 5:
                return draw.random() < 0.2
            case _:
                return f"{words[skewed(WORDS)]} {words[skewed(WORDS)]}" if draw.random() < 0.4 else None

    names = [f"field_{column}" for column in range(COLUMNS)]
    path = directory / "widest.json"
    with path.open("w") as file:
        for _ in range(min(rows, SAMPLE_ROWS)):
            print(json.dumps({name: value(column) for column, name in enumerate(names)}), file=file)
    return Dataset("widest", path.resolve())
