"""A broker that seems older than it is: a relay lowers the versions that it offers."""

import socket
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness.kafka import Kafka, KafkaServer
from harness.ports import free_address, split

FETCH, LIST_OFFSETS, METADATA, OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR, API_VERSIONS = 1, 2, 3, 8, 9, 10, 18

# The newest version of each request that Stoplog uses.
KAFKA_0_11 = {FETCH: 5, LIST_OFFSETS: 2, METADATA: 4, OFFSET_COMMIT: 3, OFFSET_FETCH: 3, FIND_COORDINATOR: 1}

# An answer about versions has a length, a correlation id, an error and a count, and then these.
_FIRST_ENTRY = 11
_ENTRY = struct.Struct(">hhhx")


def _frame(source: socket.socket) -> bytearray:
    length = source.recv(4, socket.MSG_WAITALL)
    if len(length) < 4:
        raise ConnectionResetError
    return bytearray(length + source.recv(int.from_bytes(length), socket.MSG_WAITALL))


def _lower_versions(answer: bytearray, newest: Mapping[int, int]) -> None:
    # Kafka's compact arrays store their length plus one.
    entries = answer[_FIRST_ENTRY - 1] - 1
    for index in range(entries):
        place = _FIRST_ENTRY + index * _ENTRY.size
        key, low, high = _ENTRY.unpack_from(answer, place)
        _ENTRY.pack_into(answer, place, key, low, min(high, newest.get(key, high)))


def _relay(client: socket.socket, target: str, newest: Mapping[int, int]) -> None:
    with suppress(OSError), client, socket.create_connection(split(target)) as broker:
        while True:
            request = _frame(client)
            broker.sendall(request)
            answer = _frame(broker)
            if int.from_bytes(request[4:6]) == API_VERSIONS:
                _lower_versions(answer, newest)
            client.sendall(answer)


@contextmanager
def old_kafka(directory: Path, newest: Mapping[int, int]) -> Iterator[tuple[Kafka, str]]:
    """The broker as it is, and the address at which it is old."""
    relay, behind, plain, controller = (free_address() for _ in range(4))
    settings = {
        "listeners": f"PLAINTEXT://{plain},OLD://{behind},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{plain},OLD://{relay},CONTROLLER://{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OLD:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.bootstrap.servers": controller,
    }

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=_relay, args=(listener.accept()[0], behind, newest), daemon=True).start()

    with socket.create_server(split(relay)) as listener, KafkaServer(directory, settings) as server:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield replace(server.kafka, brokers=plain), relay
        finally:
            listener.shutdown(socket.SHUT_RDWR)
