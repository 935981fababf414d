"""A child process with a log file, which a test can kill, freeze and start again."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.locations import binary
from harness.waiting import PATIENCE, eventually

OWN_SETTINGS = ("STOPLOG_", "AWS_", "MINIO_", "GOOGLE_", "SERVICE_ACCOUNT", "AZURE_", "IDENTITY_")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment, without the developer's own settings and cloud credentials."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(OWN_SETTINGS) and not name.lower().endswith("_proxy")
    }
    return {**kept, "AWS_EC2_METADATA_DISABLED": "true", "NO_COLOR": "1", "RUST_BACKTRACE": "1", **(extra or {})}


class Process:
    def __init__(
        self, name: str, command: Sequence[str | Path], directory: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.command = list(command)
        self.directory = directory
        self.env = dict(env or {})
        self.log_path = directory / f"{name}.log"
        self.frozen = False
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def child(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise RuntimeError(f"{self.name} was never started")
        return self._child

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def log(self) -> str:
        """The output of all its runs."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def start(self) -> None:
        if self.running:
            raise RuntimeError(f"{self.name} is already running")
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.frozen = False

    def start_as(self, release: str | None) -> None:
        """Starts a node with the same config and data, as an earlier release or as the binary under test."""
        self.command[0] = binary(release)
        self.start()

    def ignore_file_size_signal(self) -> None:
        """From its next start on, a write past its file size limit fails, as one to a full disk does."""
        self.command = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", *self.command]

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Like `eventually`, but gives up at once if the process exits."""

        def probe() -> object:
            if not self.running:
                raise RuntimeError(f"{self.name} exited with {self.child.returncode}:\n{self.log()[-4000:]}")
            return condition()

        eventually(probe, f"{self.name} {what}", 2 * PATIENCE)

    def wait(self) -> int:
        return self.child.wait(PATIENCE)

    def kill(self) -> None:
        if self.running:
            self.child.kill()
            self.wait()

    def terminate(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.child.terminate()
        return self.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def freeze(self) -> None:
        self.frozen = True
        self.child.send_signal(signal.SIGSTOP)

    def wake(self) -> None:
        self.child.send_signal(signal.SIGCONT)
        self.frozen = False

    def wake_or_start(self) -> None:
        """Undoes a freeze, a kill or a termination."""
        if self.running:
            self.wake()
        else:
            self.start()


@contextmanager
def running(process: Process) -> Iterator[Process]:
    """Starts the process, and kills it at the end of the block."""
    process.start()
    try:
        yield process
    finally:
        process.kill()
