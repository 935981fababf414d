"""A short fault run, and the parts of a long one that a short one does not reach."""

from itertools import islice

from chaos import faults, growth, schedule
from chaos.rig import Servers
from chaos.run import SECONDS_PER_COMMIT_MAX, run, too_few

NODES = ["c1", "c2", "c3", "w1", "w2", "w3"]


def test_every_kind_of_fault_once(tmp_path, private_kafka, bucket, catalog, seed):
    report = run(tmp_path / "cluster", Servers(private_kafka, bucket, catalog), seed, seconds=0)
    assert not report.problems, str(report)
    assert report.faults.keys() == faults.KINDS.keys()


def test_a_seed_gives_one_schedule():
    first, again, other = (list(islice(schedule.rounds(seed, NODES), 50)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_leak_is_growth_and_warming_up_is_not():
    assert growth.grows([100 + sample // 20 for sample in range(900)], slack=4)
    assert not growth.grows([min(sample, 300) + sample % 7 for sample in range(900)], slack=4)


def test_a_long_run_fails_if_its_requests_were_refused():
    assert too_few({"repairs": 1, "erases": 2}, seconds=600) == ["only 1 repairs in 600 s"]


def test_a_long_run_fails_if_a_table_had_hardly_any_commits():
    assert too_few({"appends": 19, "resolves": 20}, 600, SECONDS_PER_COMMIT_MAX) == ["only 19 appends in 600 s"]
