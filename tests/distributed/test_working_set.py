import pickle

import numpy as np
import pytest
from saved_models import orders

from eges_c import EGES, ItemGraph, read_events
from eges_c.distributed.pace import Pace
from eges_c.distributed.packing import Packed
from eges_c.distributed.working_set import Planner
from eges_c.training.kernel_config import item_shares


def chances(config):
    """Undo an alias table."""
    accept = config.accept.astype(float)
    return (accept + np.bincount(config.alias, 1 - accept, len(accept))) / len(accept)


def pairs(chunk, items, window):
    """List each trained token with its strength and the items of its window."""
    found, strengths = [], np.ones(len(items)) if chunk.strengths is None else chunk.strengths
    for start, stop in zip(chunk.offsets[:-1], chunk.offsets[1:], strict=True):
        for at in range(max(start, chunk.first), min(stop, chunk.last)):
            around = items[max(at - window, start) : min(at + window + 1, stop)]
            found.append((items[at], strengths[at], around.tolist()))
    return found


@pytest.mark.parametrize("kind", ["sessions", "one long session", "baskets", "walks"])
def test_the_parts_of_a_step_hold_its_pairs(untrained, trainer_of, sessions, kind):
    corpus = {
        "sessions": lambda: sessions,
        "one long session": lambda: sessions.reshape(1, -1),
        "baskets": lambda: read_events(orders(80), weight="quantity"),
        "walks": lambda: ItemGraph.from_sessions(sessions).walks(num_walks=2, walk_length=8),
    }[kind]()
    trainer = trainer_of(untrained(corpus, min_count=12, window=3))
    rows, local, chunks = Planner(trainer, Pace(7, 1, 1)).working_set(list(range(7, 14)), 2)
    item_of = np.where(local.config.item_of < 0, -1, rows[local.config.item_of])
    whole = trainer.chunk(1)
    found = [pair for chunk in chunks.values() for pair in pairs(chunk, item_of[chunk.tokens], 3)]
    assert found == pairs(whole, trainer.config.item_of[whole.tokens], 3)


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_a_working_set_gives_its_items_their_own_vectors(untrained, trainer_of, objective):
    trainer = trainer_of(untrained(objective=objective, vector_size=16))
    rows, local, _ = Planner(trainer, Pace(16, 1, 1)).working_set([3], 1)
    whole, part = trainer.weights, local.weights
    whole.table[:] = np.random.default_rng(0).random(whole.shape)
    part.table[:], items = whole.table[rows], rows[: part.first_value].astype(np.int32)
    assert len(items) < len(whole.items) / 2
    np.testing.assert_array_equal(
        part.aggregate(np.arange(len(items), dtype=np.int32), part.side.held, 1)[0],
        whole.aggregate(items, whole.side.held.take(items), 1)[0],
    )
    np.testing.assert_array_equal(part.contexts, whole.contexts[items[: len(part.contexts)]])


def test_over_many_rounds_negatives_follow_the_whole_catalogue(trainer_of):
    sessions = np.random.default_rng(0).zipf(1.3, (3000, 4)) % 2000
    trainer = trainer_of(EGES(sessions, epochs=80, vector_size=8, ranking="vectors"))
    planner, total = Planner(trainer, Pace(4, 1, 1)), np.zeros(len(trainer.weights.items))
    for step in range(4 * trainer.n_steps):
        rows, local, _ = planner.working_set([step], 1)
        assert local.weights.first_value < len(total) / 2
        total[rows[: local.weights.first_value]] += chances(local.config)
    expected = item_shares(trainer.frequencies, trainer.settings)[1]
    assert np.abs(total / total.sum() - expected).sum() < 0.05


def test_a_planner_travels_without_table_ids_or_users(untrained, trainer_of):
    log = read_events(orders(80), weight="quantity")
    sent = pickle.dumps(Planner(trainer := trainer_of(untrained(log)), Pace(1, 1, 1)))
    assert len(sent) < trainer.weights.n_bytes / 2
    assert b"shopper" not in sent and b"Vocabulary" not in sent


def test_packing_copies_no_array(tmp_path):
    np.save(tmp_path / "table.npy", table := np.arange(60_000, dtype=np.float32).reshape(-1, 6))
    arrays = [table, table[7:-1, :4], np.load(tmp_path / "table.npy", "r")]
    packed = Packed.of(arrays)
    assert len(packed.pickled) < 1000
    for array, unpacked in zip(arrays, packed.unpacked(), strict=True):
        np.testing.assert_array_equal(unpacked, array)
        assert np.shares_memory(unpacked, array)
    others = [table[::-1], table[:, ::2], table[:0, :4]]
    for array, unpacked in zip(others, Packed.of(others).unpacked(), strict=True):
        np.testing.assert_array_equal(unpacked, array)
