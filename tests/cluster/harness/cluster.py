"""Real `stoplog` processes in a directory of their own."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import tomli_w

from harness.api import Api
from harness.locations import binary
from harness.minio import Bucket
from harness.ports import free_address, is_listening
from harness.process import Process, environment
from harness.supervisor import Supervisor, spec_for
from harness.topic import Topic
from harness.waiting import PATIENCE, eventually

Config = Mapping[str, object]
Env = Mapping[str, str]


class Coordinator(Process):
    """A process that serves the API: a coordinator, or `standalone`."""

    def __init__(self, name: str, command: Sequence[str | Path], directory: Path, env: Env, address: str) -> None:
        super().__init__(name, command, directory, env)
        self.address = address
        self.api = Api.at(address)

    def start(self) -> None:
        super().start()
        self.wait_until(lambda: is_listening(self.address), "to listen")


class Cluster:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.warehouse = str(directory / "warehouse")
        self.bucket: Bucket | None = None
        # For every node and command that is started from now on.
        self.env: dict[str, str] = {}
        self.coordinators: dict[str, Coordinator] = {}
        self.workers: dict[str, Process] = {}
        self.api = Api(self.addresses)
        # Where a command is sent while no coordinator runs. Nothing listens there.
        self._unserved = free_address()
        self._release: str | None = None

    def use_bucket(self, bucket: Bucket, through: str | None = None) -> None:
        """Keeps the warehouse in a bucket. Call it before starting anything."""
        self.bucket, self.warehouse = bucket, bucket.url
        self.env.update(bucket.env(through))

    @contextmanager
    def as_release(self, release: str | None) -> Iterator[None]:
        """The nodes and commands that the block starts are those of an earlier release, or with None the new one."""
        before, self._release = self._release, release
        try:
            yield
        finally:
            self._release = before

    def start(
        self,
        coordinators: int = 1,
        workers: int = 1,
        coordinator_config: Config | None = None,
        worker_config: Config | None = None,
    ) -> Self:
        """Starts coordinators `c1`.. and workers `w1`.., and returns once all have joined."""
        for _ in range(coordinators):
            self.add_coordinator(coordinator_config)
        self.init()
        for _ in range(workers):
            self.add_worker(worker_config, wait=False)
        for name in self.workers:
            self.wait_joined(name)
        return self

    def standalone(self, config: Config | None = None, env: Env | None = None) -> Coordinator:
        address = free_address()
        command: list[str | Path] = [self._binary(), "standalone"]
        command += ["--data-dir", self.directory / "data", "--listen", address]
        if self.bucket:
            command += ["--warehouse", self.warehouse]
        if config:
            command += ["--config", self.write("standalone.toml", config)]
        return self._serve("standalone", command, env, address)

    def add_coordinator(self, config: Config | None = None, env: Env | None = None) -> Coordinator:
        """Starts a coordinator that belongs to no cluster yet."""
        name, address = f"c{len(self.coordinators) + 1}", free_address()
        settings = {"name": name, "listen": address, "data_dir": str(self.directory / name), **(config or {})}
        command: list[str | Path] = [self._binary(), "coordinator", "--config", self.write(f"{name}.toml", settings)]
        return self._serve(name, command, env, address)

    def add_worker(self, config: Config | None = None, env: Env | None = None, wait: bool = True) -> Process:
        name = f"w{len(self.workers) + 1}"
        settings = {
            "name": name,
            "coordinators": [node.address for node in self.coordinators.values()],
            "data_dir": str(self.directory / name),
            "slots": 8,
            **(config or {}),
        }
        command: list[str | Path] = [self._binary(), "worker", "--config", self.write(f"{name}.toml", settings)]
        worker = self.workers[name] = Process(name, command, self.directory, {**self.env, **(env or {})})
        worker.start()
        if wait:
            self.wait_joined(name)
        return worker

    def init(self, *options: str) -> None:
        self.cli("cluster", "init", *options, "--warehouse", self.warehouse, *self.addresses())

    def wait_joined(self, name: str) -> None:
        self.workers[name].wait_until(
            lambda: name in [worker["name"] for worker in self.api.get("/v1/cluster")["workers"]], "to join"
        )

    def addresses(self) -> list[str]:
        """Those of the coordinators that can answer."""
        return [node.address for node in self.coordinators.values() if node.running and not node.frozen]

    def nodes(self) -> list[Process]:
        return [*self.coordinators.values(), *self.workers.values()]

    def leader(self) -> Coordinator:
        """Waits for a leader that is alive and awake."""

        def probe() -> Coordinator | None:
            name = self.api.get("/v1/cluster")["leader"]
            node = self.coordinators.get("standalone") or self.coordinators.get(name)
            return node if node and node.address in self.addresses() else None

        return eventually(probe, "a leader")

    def followers(self) -> list[Coordinator]:
        leader = self.leader()
        return [node for node in self.coordinators.values() if node is not leader]

    def fail_over(self) -> None:
        """Kills the leader, waits for another, and starts the old one again."""
        old = self.leader()
        old.kill()
        self.leader()
        old.start()

    def supervise(self, topic: Topic, **sections: Mapping[str, object]) -> Supervisor:
        """Applies `spec_for(topic, **sections)`."""
        supervisor = Supervisor(self.api, topic, spec_for(topic, **sections), self.bucket)
        supervisor.apply()
        return supervisor

    def write(self, name: str, document: Config) -> Path:
        """Writes a TOML file."""
        path = self.directory / name
        path.write_text(tomli_w.dumps(document))
        return path

    def cli(
        self, *arguments: str | Path, status: int | None = 0, server: str | None = None, env: Env | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `stoplog`, and checks its exit status unless that is None."""
        # Always set, so that no command reaches a developer's own cluster at the default address.
        server = server or ",".join(self.addresses()) or self._unserved
        done = subprocess.run(
            [self._binary(), *arguments],
            cwd=self.directory,
            env=environment({**self.env, "STOPLOG_SERVER": server, **(env or {})}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert status in (None, done.returncode), (
            f"{arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def cli_json(self, *arguments: str | Path) -> Any:
        return json.loads(self.cli(*arguments, "--json").stdout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes():
            node.kill()
        for node in self.nodes():
            panic, rest = node.log().partition("panicked at")[1:]
            assert not panic, f"{node.name} {panic}{rest[:2000]}"

    def _binary(self) -> Path:
        return binary(self._release)

    def _serve(self, name: str, command: Sequence[str | Path], env: Env | None, address: str) -> Coordinator:
        node = Coordinator(name, command, self.directory, {**self.env, **(env or {})}, address)
        self.coordinators[name] = node
        node.start()
        return node
