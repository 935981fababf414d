"""Calls the crate `stoplog-kafka` directly, through its example `probe`."""

import json
import resource
import subprocess
from collections.abc import Mapping
from typing import Any, Self

from harness.locations import binary
from harness.process import environment
from harness.topic import Offsets, Place, Topic
from harness.waiting import eventually

# What a slot of 64 MiB gives its feed.
FEED_BYTES = 24 << 20


class Refused(AssertionError):
    """The crate's error."""


class Probe:
    def __init__(self) -> None:
        program = binary().parent / "examples" / "probe"
        if not program.exists():
            raise FileNotFoundError(f"there is no {program}; run this through `make test-brokers`")
        self._child = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
        )

    def call(self, name: str, **arguments: object) -> Any:
        assert self._child.stdin and self._child.stdout
        print(json.dumps({name: arguments}), file=self._child.stdin, flush=True)
        if not (line := self._child.stdout.readline()):
            raise RuntimeError(f"the probe exited with {self._child.wait()}")
        answer = json.loads(line)
        if "Err" in answer:
            raise Refused(answer["Err"])
        return answer["Ok"]

    def cap_memory(self, size: int) -> None:
        resource.prlimit(self._child.pid, resource.RLIMIT_DATA, (size, size))

    def connect(self, topic: Topic, properties: Mapping[str, str] | None = None, brokers: str | None = None) -> None:
        connection = {"brokers": brokers or topic.kafka.brokers, "properties": properties or {}}
        self.call("connect", connection=connection, topic=topic.name)

    def open(self, start: Offsets, after: Mapping[str, Any] | None = None, memory: int = FEED_BYTES) -> None:
        """Opens a new reader, with the landmarks of an earlier read if there is one."""
        landmarks = {name: (after or {}).get(name, {}) for name in ("leader_epochs", "record_times")}
        self.call("open", start=start, memory=memory, **landmarks)

    def try_read(self, ends: Offsets) -> dict[str, Any]:
        """Also returns if all partitions that are short of their ends are starved."""
        return dict(self.call("read", ends=ends))

    def read(self, ends: Offsets) -> dict[str, Any]:
        """Reads to the ends or to a fault. `records` has the partition, offset, size and CRC-32 of each value."""
        records = []

        def finished() -> dict[str, Any]:
            read = self.try_read(ends)
            records.extend(read["records"])
            assert read["outcome"] != "starved", read["starved"]
            return {**read, "records": records}

        return eventually(finished, f"a read up to {ends}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.communicate()


def places(read: Mapping[str, Any]) -> list[Place]:
    """Where the records of a read lie, with any repeats."""
    return sorted((partition, offset) for partition, offset, *_ in read["records"])
