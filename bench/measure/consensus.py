"""The coordinators beside etcd: durable writes a second, and the time to get over a killed leader."""

import http.client
import json
import random
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import cycle

from harness import Cluster
from harness.locations import bench_binary
from harness.process import Process
from measure import ingest
from measure.etcd import etcd
from measure.lab import Lab, cluster
from measure.topics import live
from measure.usage import Meter, run

CLIENTS = 128
WRITING_SECONDS = 5
ATTEMPT_EVERY = 0.025
ATTEMPT_TIMEOUT = 1.0
ATTEMPTS_MAX = 2_400
# Elections wait a random time, so they need more samples.
KILLS_PER_SAMPLE = 3


def _write(lab: Lab, server: str, address: str, processes: Iterable[Process], sample: int) -> int:
    meter, seconds = Meter(processes), lab.scaled(WRITING_SECONDS)
    command = ["clients", server, address, f"--clients={CLIENTS}", f"--seconds={seconds}", f"--run={sample}"]
    done = json.loads(run([bench_binary(), *command])[0])
    lab.results.add(
        f"events/{server}",
        per_second=done["writes"] / done["seconds"],
        per_cpu_second=done["writes"] / meter.read().cpu_seconds,
        p99_ms=done["p99"] * 1_000,
    )
    return int(done["writes"])


def events(lab: Lab) -> None:
    """Durable events a second on three nodes, beside etcd's writes"""
    if "stoplog" in lab.systems:
        with live(lab, partitions=1) as load, cluster(3, 0) as nodes:
            for number in range(CLIENTS):
                ingest.supervise(nodes, load, f"s{number}").post("/suspend")
            for sample in range(lab.samples):
                before = nodes.api.get("/v1/cluster")
                writes = _write(lab, "stoplog", nodes.leader().address, nodes.nodes(), sample)
                after = nodes.api.get("/v1/cluster")
                if after["head"]["seq"] - before["head"]["seq"] < writes:
                    raise AssertionError(f"{writes} writes took the log only from {before['head']} to {after['head']}")
                lab.results.add("events/stoplog", elections=after["term"] - before["term"])
    if "etcd" in lab.systems:
        with etcd() as peer:
            for sample in range(lab.samples):
                leader = peer.leader()
                before = int(peer.status(leader)["header"]["revision"])
                writes = _write(lab, "etcd", leader, peer.members.values(), sample)
                if int(peer.status(leader)["header"]["revision"]) - before != writes:
                    raise AssertionError(f"etcd's revision did not rise by {writes}")


def _commit_after_kill(leader: Process, survivors: Sequence[str], path: str, body: str | None = None) -> float:
    """Attempts overlap, so that one which hangs on the dead leader does not add its timeout to the figure."""
    committed, times = threading.Event(), []

    def attempt(address: str) -> None:
        connection = http.client.HTTPConnection(address, timeout=ATTEMPT_TIMEOUT)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("POST", path, body)
            if connection.getresponse().status == 200:
                times.append(time.monotonic())
                committed.set()

    # The kill falls anywhere between two heartbeats.
    time.sleep(1 + random.random())
    killed = time.monotonic()
    leader.kill()
    with ThreadPoolExecutor(round(2 * ATTEMPT_TIMEOUT / ATTEMPT_EVERY)) as pool:
        for _, address in zip(range(ATTEMPTS_MAX), cycle(survivors), strict=False):
            pool.submit(attempt, address)
            if committed.wait(ATTEMPT_EVERY):
                break
    if not times:
        raise TimeoutError(f"nothing was committed after {leader.name} was killed")
    leader.start()
    return min(times) - killed


def stoplog_failover(nodes: Cluster, supervisor: str) -> float:
    """Kills the leader, times the next commit, and waits until the old leader has caught up again."""
    path = f"/v1/supervisors/{supervisor}/backfill"
    leader = nodes.leader()
    seconds = _commit_after_kill(leader, [node.address for node in nodes.followers()], f"{path}/pause")
    leader.api.post(f"{path}/resume")
    leader.wait_until(
        lambda: all(member["lag"] == 0 for member in nodes.api.get("/v1/cluster")["members"]), "to follow"
    )
    return seconds


def failover(lab: Lab) -> None:
    """From a killed leader to the next commit, beside etcd"""
    kills = range(KILLS_PER_SAMPLE * lab.samples)
    if "stoplog" in lab.systems:
        with live(lab) as load, cluster(3, 1) as nodes:
            name = ingest.supervise(nodes, load).name
            for _ in kills:
                lab.results.add("failover/stoplog", seconds=stoplog_failover(nodes, name))
    if "etcd" in lab.systems:
        with etcd() as peer:
            for _ in kills:
                leader = peer.leader()
                survivors = [address for address in peer.members if address != leader]
                put = json.dumps({"key": "a2V5", "value": "dmFsdWU="})
                seconds = _commit_after_kill(peer.members[leader], survivors, "/v3/kv/put", put)
                lab.results.add("failover/etcd", seconds=seconds)
