"""One supervisor: its spec, status, events and table."""

from collections.abc import Callable, Mapping
from typing import Any

from harness import reader
from harness.api import Api
from harness.minio import Bucket
from harness.records import COLUMNS, Row
from harness.task import Task
from harness.topic import Place, Topic
from harness.waiting import PATIENCE, eventually

Document = dict[str, Any]

# A `[table]` section for `spec_for` that declares no columns, so that they are inferred.
INFERRED = {"columns": None}


def _changed(spec: Document, sections: Mapping[str, Mapping[str, object]]) -> Document:
    changed = dict(spec)
    for section, keys in sections.items():
        changed[section] = {key: value for key, value in {**spec.get(section, {}), **keys}.items() if value is not None}
    return changed


def spec_for(topic: Topic, **sections: Mapping[str, object]) -> Document:
    """A spec for generated rows that publishes often. Sections add keys, and None removes one."""
    spec = {
        "name": topic.name.replace("-", "_"),
        "source": {"brokers": topic.kafka.brokers, "topic": topic.name},
        "table": {"columns": COLUMNS},
        "tasks": {"publish_every": "200ms"},
    }
    return _changed(spec, sections)


def is_rereading(status: Document) -> bool:
    """Whether a repair, a reprocessing or a removal of doubles is under way."""
    reread = status["table"]["reread"]
    return reread is not None and reread["ended"] is None


class Supervisor:
    def __init__(self, api: Api, topic: Topic, spec: Document, bucket: Bucket | None = None) -> None:
        self.api = api
        self.topic = topic
        self.spec = spec
        self.name: str = spec["name"]
        self.path = f"/v1/supervisors/{self.name}"
        self._bucket = bucket

    def apply(self, **sections: Mapping[str, object]) -> None:
        """Applies the spec, with these changes."""
        self.spec = _changed(self.spec, sections)
        self.api.put(self.path, self.spec)

    def status(self) -> Document:
        return dict(self.api.get(self.path))

    def post(self, route: str) -> None:
        self.api.post(self.path + route)

    def suspend(self) -> None:
        """Returns once its tasks have ended."""
        self.post("/suspend")
        self.wait(state="suspended", tasks=[])

    def resume(self) -> None:
        self.post("/resume")

    def events(self, type: str | None = None, **fields: Any) -> list[Document]:
        return self.api.events(type, supervisor=self.name, **fields)

    def outcomes(self) -> list[str]:
        """Of its reading tasks. Compactions come and go by themselves."""
        stopped = self.events("stopped")
        readers = {event["task"] for event in self.events("assigned") if "read" in event["work"]}
        return [event["outcome"] for event in stopped if event["task"] in readers]

    def tasks(self) -> list[Task]:
        return self._tasks_in(self.status())

    def _tasks_in(self, status: Document) -> list[Task]:
        return [Task(self.api, task["id"], task["worker"]) for task in status["tasks"]]

    def wait_until(self, holds: Callable[[Document], object], what: str, timeout: float = PATIENCE) -> Document:
        """Returns the first status of which `holds` is true."""

        def probe() -> Document:
            status = self.status()
            assert holds(status), status
            return status

        return eventually(probe, f"{self.name}: {what}", timeout)

    def wait(self, **fields: object) -> Document:
        """Returns the first status that has these values."""
        return self.wait_until(lambda status: all(status.get(name) == fields[name] for name in fields), str(fields))

    def wait_tasks(self, count: int, other_than: Task | None = None) -> list[Task]:
        """Waits until it has just this many tasks, all started, and `other_than` is not among them."""

        def is_wanted(task: Document) -> bool:
            is_excluded = other_than is not None and task["id"] == other_than.id
            return task["status"] not in ("NOT_STARTED", "STARTING") and not is_excluded

        def has_them(status: Document) -> bool:
            return len(status["tasks"]) == count and all(map(is_wanted, status["tasks"]))

        return self._tasks_in(self.wait_until(has_them, f"{count} tasks"))

    def task(self, other_than: Task | None = None) -> Task:
        """Its only task, once that has started."""
        return self.wait_tasks(1, other_than)[0]

    def wait_progress(self) -> None:
        """Waits for more rows to be published."""
        rows = self.status()["rows"]
        self.wait_until(lambda status: status["rows"] > rows, f"more than {rows} rows")

    def wait_observed(self) -> Document:
        """Waits until the leader has seen where the topic ends now."""
        ends = self.topic.ends(committed=False)
        return self.wait_until(
            lambda status: {str(each["partition"]): each["high_watermark"] for each in status["partitions"]} == ends,
            f"high watermarks {ends}",
        )

    def wait_caught_up(self) -> Document:
        """Waits until everything that is committed to the topic now is accounted for."""
        return self.wait(cursor=self.topic.ends(), lag=0, backfills=[])

    def publish_singly(self, files: int) -> None:
        """Produces one row at a time and waits for it, so that each is published in a file of its own."""
        for _ in range(files):
            self.topic.fill(1)
            self.wait_caught_up()

    def segments(self) -> list[Document]:
        return list(self.api.get(f"{self.path}/segments"))

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs SQL in DuckDB, with the table as `segments`."""
        return reader.query([segment["path"] for segment in self.segments()], sql, self._bucket)

    def assert_holds(self, expected: Mapping[Place, Row], epoch: int | None = None) -> None:
        """The table, or one epoch of it, holds just these rows, each once."""
        segments = self.segments()
        reader.assert_exactly_once([segment["path"] for segment in segments], expected, epoch, self._bucket)
        if epoch is None:
            assert sum(segment["rows"] for segment in segments) == len(expected), segments

    def assert_exactly_once(self, expected: Mapping[Place, Row] | None = None) -> None:
        """Waits to catch up; then the table holds just these rows, by default all of the topic's."""
        status = self.wait_caught_up()
        expected = self.topic.rows if expected is None else expected
        self.assert_holds(expected)
        assert status["rows"] == len(expected), status
