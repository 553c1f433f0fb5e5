import mmap
from types import SimpleNamespace

import numpy as np
import pytest
from saved_models import orders
from simulation import Simulation, simulated

from eges_c import EGES, read_events
from eges_c.distributed import rounds
from eges_c.distributed.pace import Pace
from eges_c.distributed.pool import QUEUED, WorkerLost, ordered_map
from eges_c.distributed.worker import Worker
from eges_c.distributed.working_set import Planner


class Mortal(Simulation):
    """Lists its calls. At those whose numbers are `fatal`, the victims lose all they hold."""

    def __init__(self, planner, fatal, victims, replaced):
        super().__init__([Worker(planner, 1) for _ in range(2)])
        self.planner, self.fatal, self.victims, self.replaced, self.calls = (
            planner,
            fatal,
            victims,
            replaced,
            [],
        )

    def call(self, worker, method, *arguments):
        self.calls.append((method, arguments))
        if len(self.calls) in self.fatal:
            raise WorkerLost
        return super().call(worker, method, *arguments)

    def recover(self, loss):
        self.held = [one for at, one in enumerate(self.held) if at not in self.victims]
        for at in sorted(self.victims) if self.replaced else ():
            self.held.insert(at, Worker(self.planner, 1))

    def arguments(self, method):
        return [arguments for name, arguments in self.calls if name == method]


def train_mortally(model, fatal=(), victims=(), replaced=True, merges=4, **options):
    pools = []

    def backend(trainer):
        planner = Planner(trainer, Pace.of(trainer, 2, merges))
        pools.append(Mortal(planner, fatal, victims, replaced))
        return rounds.Rounds(trainer, planner, pools[0])

    return model.train(backend=backend, **options), pools[0]


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_one_worker_trains_as_one_machine_does(untrained, assert_same, objective):
    assert_same(
        untrained(objective=objective).train(backend=simulated(1)), untrained(objective=objective).train()
    )


def test_a_worker_trains_on_sets_and_weights(untrained, assert_same, monkeypatch):
    monkeypatch.setattr("eges_c.distributed.pace.LEAST_STEPS", 1)  # or so few chunks would be cut
    log = read_events(orders(80), weight="quantity")
    model, alone = (untrained(log, vector_size=16).train(backend=one) for one in (simulated(1), None))
    assert_same(model, alone)
    assert model.recommend([1, 11]) == alone.recommend([1, 11])


@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("n_workers", [2, 8, 20])  # 20 is more than an epoch has chunks
def test_many_workers_learn_the_groups(untrained, purity, objective, n_workers):
    model = untrained(objective=objective, epochs=None, vector_size=32).train(backend=simulated(n_workers))
    assert purity(model) > 0.95


@pytest.mark.parametrize(("victims", "copy_seconds"), [({0}, 600), ({1}, 0), ({0, 1}, 600)])
def test_a_death_at_any_call_changes_nothing(
    untrained, sessions, assert_same, victims, copy_seconds, monkeypatch
):
    for name, value in {"BLOCK_BYTES": 15_000, "COPY_SECONDS": copy_seconds, "COPY_SHARE": np.inf}.items():
        monkeypatch.setattr(rounds, name, value)
    small = {"sentences": sessions[:350], "epochs": 2, "vector_size": 8, "ranking": "vectors"}
    expected, pool = train_mortally(untrained(**small), merges=2)
    assert len(pool.arguments("read")) >= 4, "a death can come between two blocks of a copy"
    for fatal in range(1, len(pool.calls) + 1):
        # The second death may strike while the first is being made good.
        assert_same(train_mortally(untrained(**small), {fatal, fatal + 11}, victims, merges=2)[0], expected)


def test_the_survivor_takes_over_all_rows_and_steps(untrained):
    model, pool = train_mortally(untrained(), {20}, {0}, replaced=False)
    assert len(pool) == 1
    assert model.losses[-1] == pytest.approx(untrained().train().losses[-1], rel=0.03)


def test_the_table_comes_back_only_for_the_end_a_callback_or_a_checkpoint(untrained, tmp_path):
    seen = []
    watcher = SimpleNamespace(on_epoch_end=lambda model: seen.append(model.wv.vectors.copy()))
    plain, pool = train_mortally(untrained(), checkpoint=tmp_path / "checkpoint")
    assert len(pool.arguments("read")) == 2
    _, pool = train_mortally(untrained(callbacks=[watcher]))
    assert len(pool.arguments("read")) == 2 * 3
    assert (seen[0] != seen[1]).any()
    np.testing.assert_array_equal(seen[2], plain.wv.vectors)


def test_the_driver_keeps_the_table_and_the_vectors_in_files(untrained, monkeypatch):
    model = untrained(vector_size=2000, epochs=1, ranking="vectors")
    monkeypatch.setattr("eges_c._util.memory._headrooms", lambda: [3_000_000])  # over half of the table
    with pytest.raises(MemoryError):
        model.train()
    snapshot = model.train(backend=simulated(2, 1))._snapshot
    for memory in snapshot.weights.table, snapshot.vectors:
        while isinstance(memory, np.ndarray):
            memory = memory.base
        assert isinstance(memory.obj, mmap.mmap)


def test_a_round_moves_only_rows_that_it_touches_and_has_room_for(monkeypatch):
    monkeypatch.setattr(rounds, "BYTES_TOGETHER", 0)
    monkeypatch.setattr(rounds, "BYTES_EACH", 0)
    sessions = np.random.default_rng(0).permutation(200_000).reshape(-1, 4)
    model = EGES(sessions, vector_size=8, epochs=1, negative=5, workers=1, ranking="vectors")
    monkeypatch.setattr("eges_c.training.trainer.CHUNK_WORK", 2**22)
    _, pool = train_mortally(model, merges=1)
    asked = [sum(map(len, requests)) for requests in pool.arguments("lend")]
    room = rounds.TABLE_SHARE * 200_000 / 5  # two working sets, of which half is in three more places
    assert 0.6 * room < np.median(asked) and max(asked) < 1.05 * room


@pytest.mark.parametrize(
    ("options", "n_workers", "merges", "expected"),
    [
        ({}, 1, None, (1, 1024, 1)),
        ({}, 2, None, (1, 26, 1)),
        ({}, 17, None, (11, 5, 1)),
        ({"epochs": 8}, 2, None, (1, 171, 1)),
        ({"visits": 2048}, 2, None, (1, 8, 1)),
        ({"epochs": 4}, 2, 1, (1, 512, 1)),
        ({}, 2, 10**6, (32, 1, 1)),
        ({"adagrad": False}, 4, 1, (1, 256, 2)),
        ({"adagrad": False}, 64, 1, (1, 16, 3)),
        ({"adagrad": False, "alpha": 2}, 64, 1, (1, 16, 1.5)),
        ({"adagrad": False, "alpha": 9}, 64, 1, (1, 16, 1)),
    ],
)
def test_the_pace(options, n_workers, merges, expected):
    given = SimpleNamespace(**{"epochs": 1, "visits": 10, "adagrad": True, "alpha": 1} | options)
    trainer = SimpleNamespace(
        epochs=given.epochs,
        n_chunks=1024,
        chunk_size=4096,
        corpus=SimpleNamespace(n_tokens=given.visits),
        weights=SimpleNamespace(items=["only"], objective=SimpleNamespace(adagrad=given.adagrad, alpha=1)),
        settings=SimpleNamespace(rates=(given.alpha, 0)),
    )
    assert Pace.of(trainer, n_workers, merges) == expected


def test_the_ordered_map_keeps_the_order_and_reads_only_a_little_ahead():
    jobs = iter(range(50))
    results = ordered_map(Simulation([lambda job: job * job] * 3), jobs)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(jobs) == 5 + 3 * QUEUED
