import numpy as np
import pytest
from simulation import simulated

from eges_c._native import builds
from eges_c.distributed.pace import Pace
from eges_c.distributed.worker import Worker
from eges_c.distributed.working_set import Planner

LOOPS = builds.load("eges_c._native.merge")


def naive_merge(base, tables, width, adagrad, boost):
    merged = base.astype(float)
    for row, start in enumerate(base):
        deltas = np.array([table[row] - start for table in tables if (table[row] != start).any()], float)
        if not len(deltas):
            continue
        total = deltas.sum(0)
        factor = min(1 / boost, 1.5 * np.sum(deltas[:, :width] ** 2) / np.sum(total[:width] ** 2))
        if adagrad:
            before, gain = start[width], total[width]
            factor *= (before**0.5 + (before + gain / len(deltas)) ** 0.5) / (
                before**0.5 + (before + gain) ** 0.5
            )
        merged[row] += factor * total
        if adagrad:
            merged[row, width] = before + gain
    return merged


@pytest.mark.parametrize("variant", builds.runnable_variants())
@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_a_round_equals_its_naive_twin(untrained, trainer_of, objective, variant, monkeypatch):
    monkeypatch.setenv("EGES_SIMD", variant)
    trainer = trainer_of(untrained(objective=objective, vector_size=21))
    planner = Planner(trainer, Pace(parts=4, steps=1, boost=1 if objective == "cosine" else 2))
    base, width = trainer.weights.table, trainer.weights.layout.width
    workers, tables = [Worker(planner, threads) for threads in (1, 3, 1)], []
    for number, worker in enumerate(workers):
        worker.own(number, 3)
        worker.write(0, base[number::3])
        rows, alone, chunks = planner.working_set([number], 1)
        assert len(rows) < len(base)
        alone.weights.table[:] = base[rows]
        alone.run(chunks, chunks.get)
        tables.append(base.copy())
        tables[-1][rows] = alone.weights.table

    def exchange(method, given):
        sent = [getattr(worker, method)(*mine) for worker, mine in zip(workers, given, strict=True)]
        return [
            [part if part is None else np.copy(part) for part in mine] for mine in zip(*sent, strict=True)
        ]

    _, *mail = exchange("train", exchange("lend", exchange("request", [[[step]] for step in range(3)])))
    merged = np.empty_like(base)
    for number, worker in enumerate(workers):
        worker.merge(*mail[number])
        merged[number::3] = worker.shard
    expected = naive_merge(base, tables, width, objective == "cosine", planner.pace.boost)
    np.testing.assert_allclose(merged, expected, rtol=1e-4, atol=1e-6)
    assert (merged[:, width + 1 :] != base[:, width + 1 :]).any(), "no logit took part"


@pytest.mark.parametrize("boost", [1, 2])
def test_unrelated_changes_add_up_and_equal_ones_do_not(boost):
    shard, axes = np.zeros((6, 16), np.float32), np.eye(16, dtype=np.float32)
    parts = [(np.array([0, 1]), axes, np.array([worker, 0])) for worker in range(8)]
    nothing = np.empty(0, np.int64), axes[:0], np.empty(0, np.int64)
    LOOPS.merge(shard, [*parts, nothing, (np.array([5]), 3 * axes, np.array([0]))], 16, False, boost)
    np.testing.assert_allclose(
        shard[[0, 1, 5]], [axes[:8].sum(0) / boost, 1.5 * axes[0], 3 * axes[0] / boost]
    )
    assert not shard[2:5].any()


@pytest.mark.parametrize(("count", "bound"), [(0, 0), (5, 1), (300, 64), (300, 1000), (5000, 129)])
def test_renumbering_equals_its_naive_twin(count, bound):
    numbers = np.random.default_rng(0).integers(-1, bound, count).astype(np.int32)
    distinct, places = LOOPS.renumber(numbers, bound)
    assert distinct.tolist() == sorted(set(numbers.tolist()) - {-1})
    assert np.append(distinct, -1)[places].tolist() == numbers.tolist()


def test_the_driver_s_threads_have_no_bearing(untrained, assert_same):
    assert_same(*(untrained(workers=workers).train(backend=simulated(2, 3)) for workers in (1, 4)))


def test_workers_with_several_threads_learn_the_groups(untrained, purity):
    backend = simulated(2, worker=lambda planner, _: Worker(planner, 3))
    assert purity(untrained(epochs=20, vector_size=32).train(backend=backend)) > 0.95


def test_a_shard_that_does_not_fit_is_an_error(untrained, trainer_of, monkeypatch):
    trainer = trainer_of(untrained())
    worker = Worker(Planner(trainer, Pace(1, 1, 1)), 1)
    monkeypatch.setattr("eges_c._util.memory._headrooms", lambda: [trainer.weights.n_bytes // 3])
    worker.own(0, 4)
    with pytest.raises(MemoryError, match=r"share of the weights.* more workers"):
        worker.own(0, 2)
