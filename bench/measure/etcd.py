"""Three etcd members at their defaults."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from harness import Api, eventually, free_address
from harness.locations import cache
from harness.process import Process, running
from measure.lab import scratch


class Etcd:
    def __init__(self, members: dict[str, Process]) -> None:
        # By the address that clients use.
        self.members = members

    def status(self, address: str) -> Any:
        return Api.at(address).post("/v3/maintenance/status", {})

    def leader(self) -> str:
        """Waits until every member answers and they agree on a leader."""

        def probe() -> str | None:
            statuses = {address: self.status(address) for address in self.members}
            addresses = {status["header"]["member_id"]: address for address, status in statuses.items()}
            leaders = {status.get("leader") for status in statuses.values()}
            return addresses.get(leaders.pop()) if len(leaders) == 1 else None

        return eventually(probe, "etcd's leader")


@contextmanager
def etcd() -> Iterator[Etcd]:
    program = shutil.which("etcd", path=cache() / "etcd" / "bin") or "etcd"
    peers = {f"e{number}": f"http://{free_address()}" for number in range(3)}
    with scratch() as directory, ExitStack() as cleanup:
        members = {}
        for name, peer in peers.items():
            address = free_address()
            command = [
                program,
                f"--name={name}",
                f"--listen-client-urls=http://{address}",
                f"--advertise-client-urls=http://{address}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster={','.join(f'{name}={url}' for name, url in peers.items())}",
            ]
            members[address] = cleanup.enter_context(running(Process(name, command, directory)))
        yield Etcd(members)
