"""The loss of an outside catalog's table, and the halt that follows."""

from collections.abc import Callable

from harness.cluster import Cluster
from harness.other_writer import OtherWriter
from harness.outside import OutsideTable
from harness.supervisor import Supervisor


def drop(table: OutsideTable) -> Callable[[], None]:
    """Returns what puts the table back."""
    metadata = OtherWriter(table).drop()
    return lambda: OtherWriter(table).register(metadata)


def wait_halted(cluster: Cluster, supervisor: Supervisor, cause: str) -> None:
    """Waits for a halt; then `stoplog status` prints this cause, and the commands that end the halt."""
    error = supervisor.wait(state="halted")["error"]
    assert cause in error, (cause, error)
    page = cluster.cli("status", supervisor.name, status=None).stdout
    for text in (cause, f"table accept {supervisor.name}", f"supervisor resume {supervisor.name}"):
        assert text in page, (text, page)
