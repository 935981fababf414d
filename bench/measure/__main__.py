"""Runs benchmark scenarios, and merges their figures into one file."""

import argparse
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harness.locations import REPOSITORY
from measure import (
    brokers,
    consensus,
    defaults,
    disruption,
    freshness,
    history,
    keyed,
    lifetime,
    partition,
    quiet,
    report,
    scale,
    shaping,
    steady,
    throughput,
)
from measure.lab import Lab
from measure.results import Results

SCENARIOS: dict[str, Callable[[Lab], None]] = {
    "throughput": throughput.throughput,
    "variants": throughput.variants,
    "shaping": shaping.shaping,
    "backlog": throughput.long_backlog,
    "memory": throughput.memory,
    "partition": partition.partition,
    "defaults": defaults.defaults,
    "keyed": keyed.keyed,
    "keyed-scale": keyed.scale,
    "keyed-steady": steady.steady,
    "latency": freshness.latency,
    "skip": freshness.skip,
    "failover": consensus.failover,
    "events": consensus.events,
    "handover": disruption.handover,
    "worker-loss": disruption.worker_loss,
    "broker-loss": brokers.broker_loss,
    "scale": scale.scale,
    "quiet": quiet.quiet,
    "replay": history.replay,
    "commits": history.commits,
    "questions": lifetime.questions,
    "files": lifetime.files,
}
SYSTEMS = ["stoplog", "bare", "spark", "flink", "connect", "etcd"]


def _parse() -> argparse.Namespace:
    listing = "".join(f"  {name:<14}{scenario.__doc__}\n" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="all of them by default")
    parser.add_argument("--input", type=Path, metavar="FILE", help="JSON lines, to measure as the dataset `input`")
    parser.add_argument("--datasets", nargs="+", choices=throughput.ROWS, help="for `throughput`; all by default")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="all by default")
    parser.add_argument("--samples", type=int, default=3, help="of each figure; 3 by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and durations, for a quick try")
    parser.add_argument("--keys", type=int, default=10_000_000, help="of a keyed table; ten million by default")
    parser.add_argument("--format-version", type=int, choices=[2, 3], help="of a keyed table")
    parser.add_argument("--results", type=Path, metavar="FILE", default=REPOSITORY / "target/bench/results.json")
    parser.add_argument("--report", action="store_true", help="only write the figures so far into docs/performance.md")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]}; choose from {', '.join(SCENARIOS)}")
    if arguments.samples < 1 or arguments.keys < 1 or arguments.scale <= 0:
        parser.error("--samples, --keys and --scale must be positive")
    if arguments.input and not arguments.input.is_file():
        parser.error(f"there is no file {arguments.input}")
    if "input" in (arguments.datasets or []) and not arguments.input:
        parser.error("the dataset `input` needs --input")
    return arguments


def main() -> None:
    arguments = _parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    datasets = arguments.datasets or [name for name in throughput.ROWS if name != "input" or arguments.input]
    results, failed = Results(arguments.results), []
    if arguments.report:
        report.write(results.read())
        return
    with ExitStack() as cleanup:
        lab = Lab(
            results=results,
            samples=arguments.samples,
            scale=arguments.scale,
            input=arguments.input and arguments.input.resolve(),
            datasets=datasets,
            systems=arguments.systems,
            cleanup=cleanup,
            keys=arguments.keys,
            format_version=arguments.format_version,
        )
        for name in arguments.scenarios or SCENARIOS:
            print(f"==> {name}: {SCENARIOS[name].__doc__}", file=sys.stderr)
            try:
                SCENARIOS[name](lab)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    if not arguments.scenarios:
        print(report.targets(results.read()))
    print(f"==> The figures are in {results.path}", file=sys.stderr)
    if failed:
        sys.exit(f"error: these scenarios failed: {', '.join(failed)}")


main()
