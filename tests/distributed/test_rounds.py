import pickle
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from saved_models import orders
from simulation import Simulation, simulated

from eges_c import read_events
from eges_c.distributed import rounds
from eges_c.distributed.pool import QUEUED, WorkerLost, ordered_map
from eges_c.distributed.replica import Replica, portable


class Mortal(Simulation):
    """At call number `fatal`, the victims lose all they hold. With no `make`, none is replaced."""

    def __init__(self, held, make, fatal, victims):
        super().__init__(held)
        self.make, self.fatal, self.victims, self.calls = make, fatal, victims, 0

    def call(self, worker, method, *arguments, returns=1):
        self.calls += 1
        if self.calls == self.fatal:
            raise WorkerLost
        return super().call(worker, method, *arguments)

    def recover(self, loss):
        held = [self.make() if at in self.victims else one for at, one in enumerate(self.held)]
        self.held = list(filter(None, held))


def train_mortally(model, fatal, victims, replaced=True):
    pools = []

    def backend(trainer):
        held = [Replica(trainer, 1) for _ in range(2)]
        pools.append(Mortal(held, lambda: Replica(trainer, 1) if replaced else None, fatal, victims))
        return nullcontext(rounds.Rounds(trainer, pools[0], merges=4))

    return model.train(backend=backend), pools[0]


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_one_worker_trains_as_one_machine_does(untrained, objective):
    alone = untrained(objective=objective).train()
    model = untrained(objective=objective).train(backend=simulated(1))
    np.testing.assert_allclose(
        model._snapshot.weights.table, alone._snapshot.weights.table, rtol=1e-3, atol=1e-3
    )
    assert model.losses == pytest.approx(alone.losses, rel=1e-4)


def test_a_worker_trains_on_sets_and_weights_and_gets_no_user(untrained):
    def replica(trainer, threads):
        light = portable(trainer)
        assert b"shopper" not in pickle.dumps(light)
        return Replica(light, threads)

    log = read_events(orders(80), weight="quantity")
    alone = untrained(log, vector_size=16).train()
    model = untrained(log, vector_size=16).train(backend=simulated(1, replica=replica))
    np.testing.assert_allclose(model.wv.vectors, alone.wv.vectors, rtol=1e-3, atol=1e-3)
    assert dict(model.recommend([1, 11])) == pytest.approx(dict(alone.recommend([1, 11])), abs=0.01)


@pytest.mark.parametrize("objective", ["cosine", "dot"])
@pytest.mark.parametrize("n_workers", [2, 8, 20])  # 20 is more than an epoch has chunks
def test_many_workers_learn_the_groups(untrained, purity, objective, n_workers):
    model = untrained(objective=objective, epochs=None, vector_size=32).train(backend=simulated(n_workers))
    assert purity(model) > 0.95


@pytest.mark.parametrize(("victims", "block_bytes"), [({0}, 40_000), ({1}, 40_000), ({0, 1}, 10**6)])
def test_a_death_at_any_call_changes_nothing(
    untrained, sessions, assert_same, victims, block_bytes, monkeypatch
):
    monkeypatch.setattr(rounds, "BLOCK_BYTES", block_bytes)
    small = {"sentences": sessions[:700], "epochs": 2, "vector_size": 8}
    expected, pool = train_mortally(untrained(**small), None, victims)
    assert pool.calls > 30
    for fatal in range(1, pool.calls + 1):
        assert_same(train_mortally(untrained(**small), fatal, victims)[0], expected)


def test_the_survivor_takes_over_all_steps(untrained):
    model, pool = train_mortally(untrained(), 20, {0}, replaced=False)
    assert len(pool) == 1
    assert model.losses[-1] == pytest.approx(untrained().train().losses[-1], rel=0.03)


@pytest.mark.parametrize(
    ("epochs", "n_tokens", "n_workers", "merges", "expected"),
    [
        (1, 10, 1, None, 1024),
        (1, 10, 2, None, 64),
        (1, 10, 32, None, 64),
        (8, 10, 2, None, 512),
        (1, 1024, 2, None, 32),
        (1, 10, 3, 1024, 3),
        (4, 10, 2, 1, 1024),
    ],
)
def test_the_length_of_a_round(epochs, n_tokens, n_workers, merges, expected):
    corpus, weights = SimpleNamespace(n_tokens=n_tokens), SimpleNamespace(items=["only"])
    trainer = SimpleNamespace(epochs=epochs, n_chunks=1024, corpus=corpus, weights=weights)
    assert rounds.steps_per_round(trainer, n_workers, merges) == expected


def test_the_ordered_map_keeps_the_order_and_reads_only_a_little_ahead():
    jobs = iter(range(50))
    results = ordered_map(Simulation([lambda job: job * job] * 3), jobs)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(jobs) == 5 + 3 * QUEUED
