"""The kinds of fault. Each is a context manager that inflicts it on entry, and heals it on exit."""

import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from chaos.rig import Rig
from harness import Cut, KafkaCluster, KafkaServer, Proxy
from harness.catalog_faults import Hold, Lose, When
from harness.process import Process


@contextmanager
def kill(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].kill()
    yield
    rig.nodes[name].start()


@contextmanager
def terminate(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].terminate()
    yield
    rig.nodes[name].start()


@contextmanager
def freeze(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].freeze()
    yield
    rig.nodes[name].wake()


@contextmanager
def fill_disk(rig: Rig, name: str) -> Iterator[None]:
    node = rig.nodes[name]
    limits = resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    if name in rig.cluster.coordinators:
        # One that cannot write its log stops, and may be doing so just now.
        node.restart()
    else:
        resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def restart_broker(rig: Rig, _: str) -> Iterator[None]:
    assert isinstance(rig.broker, KafkaServer)
    rig.broker.stop()
    yield
    rig.broker.start()


@contextmanager
def _lose_broker(rig: Rig, how: Callable[[Process], object], until_failover: bool = True) -> Iterator[None]:
    """One of three. The next may go only once this one has caught up, or acknowledged records could be lost."""
    brokers, number = rig.next_broker()
    broker = brokers.brokers[number]
    how(broker)
    if until_failover:
        brokers.wait_failed_over(number)
    yield
    broker.wake_or_start()
    brokers.wait_in_sync()


@contextmanager
def elect(rig: Rig, _: str) -> Iterator[None]:
    assert isinstance(rig.broker, KafkaCluster)
    rig.broker.elect_preferred()
    yield
    rig.broker.wait_in_sync()


@contextmanager
def stop_catalog(rig: Rig, _: str) -> Iterator[None]:
    rig.outside.proxy.go_down()
    yield
    rig.outside.proxy.come_up()


@contextmanager
def lose_commit_reply(rig: Rig, _: str) -> Iterator[None]:
    """It strikes the next commit, which may come after the round."""
    rig.outside.proxy.inject(Lose(When.AFTER))
    yield


@contextmanager
def delay_commit(rig: Rig, _: str) -> Iterator[None]:
    """A gateway gives up on the commit at once, and the catalog gets it later."""
    hold = rig.outside.proxy.inject(Hold(When.BEFORE, status=504))
    yield
    hold.abandon()


@contextmanager
def _broken(proxies: Sequence[Proxy], how: Callable[[Proxy], None]) -> Iterator[None]:
    for proxy in proxies:
        how(proxy)
    yield
    for proxy in proxies:
        proxy.heal()


def _lose_replies(proxy: Proxy) -> None:
    proxy.cut_every_other(Cut.AFTER)


Inflict = Callable[[Rig, str], AbstractContextManager[None]]

KINDS: dict[str, Inflict] = {
    "kill": kill,
    "terminate": terminate,
    "freeze": freeze,
    "full disk": fill_disk,
    "link cut": lambda rig, name: _broken(rig.links[name], Proxy.refuse),
    "link stalled": lambda rig, name: _broken(rig.links[name], Proxy.hold),
    "link loses replies": lambda rig, name: _broken(rig.links[name], _lose_replies),
    "bucket cut": lambda rig, name: _broken([rig.buckets[name]], Proxy.refuse),
    "bucket stalled": lambda rig, name: _broken([rig.buckets[name]], Proxy.hold),
    "bucket loses replies": lambda rig, name: _broken([rig.buckets[name]], _lose_replies),
    "broker restart": restart_broker,
    "catalog down": stop_catalog,
    "catalog loses a reply": lose_commit_reply,
    "catalog commits late": delay_commit,
}

# With three brokers in place of one.
CLUSTER_KINDS: dict[str, Inflict] = KINDS | {
    "broker restart": lambda rig, _: _lose_broker(rig, Process.terminate),
    "broker kill": lambda rig, _: _lose_broker(rig, Process.kill),
    "broker freeze": lambda rig, _: _lose_broker(rig, Process.freeze),
    "broker pause": lambda rig, _: _lose_broker(rig, Process.freeze, until_failover=False),
    "broker election": elect,
}
QUICK_BROKER_KINDS = ("broker pause", "broker election")


def kinds_for(rig: Rig) -> dict[str, Inflict]:
    return CLUSTER_KINDS if isinstance(rig.broker, KafkaCluster) else KINDS
