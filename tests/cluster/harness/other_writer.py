"""Another engine that writes to a table of an outside catalog, and maintains it."""

import random
import uuid
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow
import pyarrow.parquet
from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.expressions import parser
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, AssertRefSnapshotId, SetSnapshotRefUpdate
from pyiceberg.types import StringType

from harness.outside import OutsideTable
from harness.waiting import PATIENCE, eventually

POSITION_DELETES = pyarrow.schema(
    [
        pyarrow.field("file_path", pyarrow.string(), False, {"PARQUET:field_id": "2147483546"}),
        pyarrow.field("pos", pyarrow.int64(), False, {"PARQUET:field_id": "2147483545"}),
    ]
)


class OtherWriter:
    """Each change starts again from a fresh load if another commit comes first. Rows are known by their `id`."""

    def __init__(self, table: OutsideTable, patience: float = PATIENCE) -> None:
        """A change that is overtaken for this many seconds raises `TimeoutError`, and has changed nothing."""
        self._table = table
        self._patience = patience

    def append(self, count: int) -> None:
        """Adds rows that are from no topic: their ids are negative, and their optional columns are null."""
        ids = [-1 - len(self._table.added) - number for number in range(count)]

        def change(table: Table) -> None:
            schema = table.schema().as_arrow()
            required = {field.name: _filler(field.type) for field in schema if not field.nullable}
            table.append(pyarrow.Table.from_pylist([{**required, "id": id} for id in ids], schema))

        self._retry(change)
        self._table.added += ids

    def delete_by_copying(self, ids: Collection[int]) -> None:
        """Replaces the files that hold those rows. The table must have no partitions."""
        self._retry(lambda table: table.delete(parser.parse(f"id in ({', '.join(map(str, ids))})")))
        self._table.deleted.update(ids)

    def delete_by_position(self, ids: Collection[int]) -> None:
        """Adds a position delete file for each file that holds one of those rows."""

        def change(table: Table) -> None:
            deletes = [_position_deletes(table, task.file, ids) for task in table.scan().plan_files()]
            files = [file for file in deletes if file]
            assert sum(file.record_count for file in files) == len(ids), f"the table lacks some of {ids}"
            snapshot_id = _new_snapshot_id()
            manifest = _write_manifest(_DeleteManifestWriter, table, snapshot_id, files)
            _commit(table, snapshot_id, Operation.DELETE, [manifest, *_manifests(table)])

        self._retry(change)
        self._table.deleted.update(ids)

    def rewrite_files(self) -> None:
        """Compacts the whole table, which must have no partitions, and folds its deletes in."""

        def change(table: Table) -> None:
            files = list(_dataframe_to_data_files(table.metadata, table.scan().to_arrow(), table.io))
            of_data = [manifest for manifest in _manifests(table) if manifest.content == ManifestContent.DATA]
            replaced = [entry for manifest in of_data for entry in manifest.fetch_manifest_entry(table.io)]
            snapshot_id = _new_snapshot_id()
            manifest = _write_manifest(ManifestWriterV2, table, snapshot_id, files, replaced)
            _commit(table, snapshot_id, Operation.REPLACE, [manifest])

        self._retry(change)

    def add_column(self, name: str) -> None:
        self._retry(lambda table: table.update_schema().add_column(name, StringType()).commit())

    def expire_snapshots(self) -> None:
        """Leaves only the current one."""

        def change(table: Table) -> None:
            old = [each.snapshot_id for each in table.snapshots() if each != table.current_snapshot()]
            table.maintenance.expire_snapshots().by_ids(old).commit()

        self._retry(change)

    def set_current_snapshot(self, snapshot_id: int) -> None:
        """Rolls the table back, or forward again."""
        self._retry(lambda table: table.manage_snapshots().set_current_snapshot(snapshot_id).commit())

    def drop(self) -> str:
        """Leaves its files. Returns the metadata file from which `register` puts it back."""
        metadata = self._table.load().metadata_location
        self._table.outside.client.drop_table(self._table.identifier)
        return metadata

    def register(self, metadata: str) -> None:
        self._table.outside.client.register_table(self._table.identifier, metadata)

    def _retry(self, change: Callable[[Table], object]) -> None:
        def attempt() -> bool | None:
            try:
                change(self._table.load())
            # PyIceberg raises the second if it retries by itself, and the snapshot that it began with has expired.
            except (CommitFailedException, ValidationException):
                return None
            return True

        eventually(attempt, "the other writer's commit", self._patience)


class _DeleteManifestWriter(ManifestWriterV2):
    """PyIceberg reads delete manifests, and has no writer of them."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def _filler(type: Any) -> object:
    if pyarrow.types.is_timestamp(type):
        return datetime.now(UTC)
    return -1 if pyarrow.types.is_integer(type) else ""


def _new_snapshot_id() -> int:
    return random.SystemRandom().getrandbits(63)


def _manifests(table: Table) -> list[ManifestFile]:
    snapshot = table.current_snapshot()
    return snapshot.manifests(table.io) if snapshot else []


def _position_deletes(table: Table, data: DataFile, ids: Collection[int]) -> DataFile | None:
    with table.io.new_input(data.file_path).open() as stream:
        held = pyarrow.parquet.read_table(stream, columns=["id"])["id"].to_pylist()
    rows = [{"file_path": data.file_path, "pos": position} for position, id in enumerate(held) if id in ids]
    if not rows:
        return None
    output = table.io.new_output(f"{table.location()}/data/{uuid.uuid4()}-deletes.parquet")
    with output.create() as written:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, POSITION_DELETES), written)
    # By equal bounds, readers know the one file that it applies to.
    bounds = {2147483546: data.file_path.encode()}
    return DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=output.location,
        file_format=FileFormat.PARQUET,
        partition=data.partition,
        record_count=len(rows),
        file_size_in_bytes=len(output),
        lower_bounds=bounds,
        upper_bounds=bounds,
    )


def _write_manifest(
    kind: type[ManifestWriterV2],
    table: Table,
    snapshot_id: int,
    added: Sequence[DataFile],
    removed: Sequence[ManifestEntry] = (),
) -> ManifestFile:
    output = table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}-m0.avro")
    with kind(table.spec(), table.schema(), output, snapshot_id, "deflate") as writer:
        for file in added:
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
        for entry in removed:
            writer.delete(entry)
    return writer.to_manifest_file()


def _commit(table: Table, snapshot_id: int, operation: Operation, manifests: list[ManifestFile]) -> None:
    parent, sequence_number = table.metadata.current_snapshot_id, table.metadata.next_sequence_number()
    output = table.io.new_output(f"{table.location()}/metadata/snap-{snapshot_id}.avro")
    with write_manifest_list(2, output, snapshot_id, parent, sequence_number, "deflate") as writer:
        writer.add_manifests(manifests)
    snapshot = Snapshot.model_validate(
        {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent,
            "sequence-number": sequence_number,
            "manifest-list": output.location,
            "summary": Summary(operation, **_totals(table, manifests)),
            "schema-id": table.schema().schema_id,
        }
    )
    move_main = SetSnapshotRefUpdate.model_validate({"snapshot-id": snapshot_id, "ref-name": "main", "type": "branch"})
    unmoved = AssertRefSnapshotId.model_validate({"snapshot-id": parent, "ref": "main"})
    table.catalog.commit_table(table, (unmoved,), (AddSnapshotUpdate(snapshot=snapshot), move_main))


def _totals(table: Table, manifests: Sequence[ManifestFile]) -> dict[str, str]:
    """The next writer's summary counts on from these."""
    files = [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    data = [file for file in files if file.content == DataFileContent.DATA]
    deletes = [file for file in files if file.content != DataFileContent.DATA]
    return {
        "total-data-files": str(len(data)),
        "total-delete-files": str(len(deletes)),
        "total-records": str(sum(file.record_count for file in data)),
        "total-files-size": str(sum(file.file_size_in_bytes for file in files)),
        "total-position-deletes": str(sum(file.record_count for file in deletes)),
        "total-equality-deletes": "0",
    }
