from contextlib import nullcontext

import numpy as np
import pytest
from simulation import simulated

from eges_c._native import builds
from eges_c.data.corpus import Sequences
from eges_c.data.sentences import as_corpus
from eges_c.distributed.replica import Changes, Replica, portable


def trainer_of(model):
    seen = []
    model.train(backend=lambda trainer: seen.append(trainer) or nullcontext(lambda steps: (len([*steps]), 1)))
    return seen[0]


def loaded(trainer, threads=1):
    replica = Replica(trainer, threads)
    replica.write(slice(None), trainer.weights.table)
    replica.restart(0)
    return replica


def naive_merge(base, tables, width, adagrad):
    merged = base.astype(float)
    for row, start in enumerate(base):
        deltas = np.array([table[row] - start for table in tables if (table[row] != start).any()], float)
        if not len(deltas):
            continue
        total = deltas.sum(0)
        factor = min(1, 1.5 * np.sum(deltas[:, :width] ** 2) / np.sum(total[:width] ** 2))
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
def test_a_merge_equals_its_naive_twin(untrained, objective, variant, monkeypatch):
    monkeypatch.setenv("EGES_SIMD", variant)
    trainer = trainer_of(untrained(objective=objective, vector_size=21))
    base, width = trainer.weights.table, trainer.weights.layout.width
    replicas = [loaded(trainer, threads) for threads in (1, 2, 1)]
    sent = [replica.train([step], step, 3)[1:] for step, replica in enumerate(replicas)]
    tables = [replica.table.copy() for replica in replicas]
    for replica, others, table in zip(replicas, sent, tables, strict=True):
        parts = [part or replica.own_part for part in others]
        touched = np.flatnonzero((table != base).any(1))
        assert 0 < len(touched) < len(base) - 1
        assert [part.rows.tolist() for part in parts] == [
            touched[touched % 3 == i].tolist() for i in range(3)
        ]
    merged = [replica.merge(*parts) for replica, *parts in zip(replicas, *sent, strict=True)]
    for replica in replicas:
        replica.apply(*merged)
        np.testing.assert_array_equal(replica.table, replicas[0].base)
    expected = naive_merge(base, tables, width, objective == "cosine")
    np.testing.assert_allclose(replicas[0].table, expected, rtol=1e-4, atol=1e-6)
    assert (replicas[0].table[:, width + 1 :] != base[:, width + 1 :]).any(), "no logit took part"


def test_unrelated_changes_add_up_and_equal_ones_do_not(untrained):
    replica = loaded(trainer_of(untrained(objective="dot")))
    axes = np.eye(replica.table.shape[1], dtype=np.float32)
    parts = [Changes(np.array([0, 1], np.int32), axes[[worker, 0]]) for worker in range(8)]
    rows, deltas = replica.merge(*parts, Changes(np.array([5], np.int32), 3 * axes[:1]))
    assert rows.tolist() == [0, 1, 5]
    np.testing.assert_allclose(deltas, [axes[:8].sum(0), 1.5 * axes[0], 3 * axes[0]])


def test_a_worker_trains_with_its_own_threads_whatever_the_driver_has(untrained, assert_same):
    assert loaded(trainer_of(untrained()), threads=3).trainer.workers == 3
    assert_same(*(untrained(workers=workers).train(backend=simulated(2)) for workers in (1, 4)))


def test_a_trainer_travels_without_its_table_or_its_files(untrained, sessions, tmp_path):
    corpus = as_corpus(sessions)
    np.save(tmp_path / "tokens.npy", corpus.tokens)
    mapped = Sequences(corpus.vocabulary, np.load(tmp_path / "tokens.npy", "r"), corpus.offsets)
    light = portable(trainer_of(untrained(mapped)))
    assert type(light.corpus.tokens) is np.ndarray
    assert "table" not in vars(light.weights)
    assert isinstance(mapped.tokens, np.memmap)
