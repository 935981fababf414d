"""Watches a table through the Iceberg REST catalog, as a reader would, and notes when rows become visible."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from harness import Supervisor
from harness.background import repeating
from measure.topics import query
from measure.waiting import wait

LOOK_EVERY = 0.02


@dataclass(frozen=True)
class Sighting:
    # Seconds since 1970, which is also the clock of the records' Kafka timestamps.
    time: float
    offsets: dict[str, int]


class Watch:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        # One for each time that the offsets moved.
        self.sightings: list[Sighting] = []

    def look(self) -> None:
        reply = self._supervisor.api.request("GET", f"/iceberg/v1/namespaces/stoplog/tables/{self._supervisor.name}")
        if reply.status == 404:
            return
        metadata = reply.body["metadata"]
        for snapshot in metadata.get("snapshots", []):
            if snapshot["snapshot-id"] == metadata["current-snapshot-id"]:
                offsets = json.loads(snapshot["summary"]["stoplog.offsets"])
                if not self.sightings or self.sightings[-1].offsets != offsets:
                    self.sightings.append(Sighting(time.time(), offsets))

    def next_after(self, moment: float) -> float:
        """Waits for the first time after `moment` at which new rows are visible."""
        wait(lambda: self.sightings and self.sightings[-1].time > moment, "a publish", every=LOOK_EVERY)
        return next(sighting.time for sighting in self.sightings if sighting.time > moment)

    def wait_caught_up(self) -> None:
        ends = self._supervisor.topic.ends()
        wait(lambda: self.sightings and self.sightings[-1].offsets == ends, "the catalog shows every row")

    def longest_gap(self, start: float, end: float) -> float:
        """The longest time without new rows that overlaps `start..end`."""
        self.next_after(end)
        pairs = pairwise(sighting.time for sighting in self.sightings)
        return max(later - earlier for earlier, later in pairs if later > start and earlier < end)

    def delays(self, table: str, start: float, end: float) -> dict[str, float]:
        """Seconds from produce to visible, over every row of `table` that was produced in `start..end`."""
        seen = ", ".join(
            f"({partition}, {offset}, {sighting.time}::DOUBLE)"
            for sighting in self.sightings
            for partition, offset in sighting.offsets.items()
        )
        (p50, p99), worst, rows = query(f"""
            WITH seen AS (SELECT part, stop, min(at_time) AS at_time FROM (VALUES {seen}) v(part, stop, at_time)
                          GROUP BY ALL),
                 produced AS (SELECT _partition, _offset, epoch(_timestamp) AS sent FROM {table}
                              WHERE sent BETWEEN {start} AND {end})
            SELECT quantile_disc(at_time - sent, [0.5, 0.99]), max(at_time - sent), count(*)
            FROM produced ASOF JOIN seen ON _partition = part AND _offset < stop
        """)[0]
        return {"p50": p50, "p99": p99, "worst": worst, "rows": rows}


@contextmanager
def watching(supervisor: Supervisor) -> Iterator[Watch]:
    watch = Watch(supervisor)
    with repeating(watch.look, LOOK_EVERY):
        yield watch
