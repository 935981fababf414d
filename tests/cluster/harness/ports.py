"""Loopback ports that stay reserved for this process, also while their server is down."""

import fcntl
import os
import random
import socket
import tempfile
from pathlib import Path

HOST = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes the port of a server that is restarting.
PORTS = range(15_000, 32_000)

# Concurrent test runs reserve a port by locking the byte with its number.
_locks = os.open(Path(tempfile.gettempdir()) / f"stoplog-test-ports-{os.getuid()}", os.O_RDWR | os.O_CREAT, 0o600)
_candidates = iter(random.SystemRandom().sample(PORTS, len(PORTS)))


def free_address() -> str:
    """A `host:port` on which nothing listens."""
    for port in _candidates:
        try:
            fcntl.lockf(_locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            continue
        return f"{HOST}:{port}"
    raise RuntimeError(f"no port in {PORTS} is free")


def split(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)


def is_listening(address: str) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(split(address)) == 0
