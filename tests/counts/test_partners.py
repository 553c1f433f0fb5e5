"""The partner table against a twin that keeps every pair in a dict."""

import mmap
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from eges_c._util.arrays import owner
from eges_c.counts import events as events_module
from eges_c.counts import partners
from eges_c.counts.events import TimedLog
from eges_c.counts.trends import Clock
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.ranking.ranker import Ranker
from eges_c.tuning import Reranking

N = 30
ITEMS = Vocabulary(range(N))
ROOMY = Reranking(window=3, reach=5, least_partners=N, most_partners=N)
ROUNDING = 2**-8  # of a stored value


def random_corpus(unordered=True, weighted=True, cut=False, start=0, seed=0):
    """The last item has no event, and one basket is longer than the reach."""
    rng = np.random.default_rng(seed)
    lengths = np.append(rng.integers(1, 12, 80), 25)
    offsets, users = np.append(0, lengths.cumsum()), rng.integers(-1, 20, len(lengths), np.int32)
    pauses = rng.integers(2, size=offsets[-1]) * (np.arange(offsets[-1]) < offsets[-2])
    pauses[offsets[:-1]] = 100
    return Sequences(
        ITEMS,
        rng.integers(N - 1, size=offsets[-1]),
        offsets,
        times=(start + pauses.cumsum()) * 10**6,
        unordered=unordered,
        weights=rng.uniform(0.1, 5, offsets[-1]).astype(np.float32) if weighted else None,
        users=Owners(Vocabulary(range(20)), users, cut),
    )


def counted(corpus, tuning=ROOMY, ranker=None, workers=1):
    log = TimedLog.first(corpus, ITEMS)
    return (ranker or Ranker.empty(ITEMS, Clock.of(log, tuning), tuning, True)).with_log(log, workers)


def entries(table):
    values = (table.values.astype(np.uint32) << 16).view(np.float32)
    owners = np.arange(len(table.repeats)).repeat(np.diff(table.offsets))
    return dict(zip(zip(owners.tolist(), table.partners.tolist(), strict=True), values, strict=True))


def timelines(corpus):
    """Return lists of (item, seconds, weight, step)."""
    weights = np.ones(corpus.n_tokens) if corpus.weights is None else corpus.weights / corpus.weights.mean()
    lines = defaultdict(list)
    for session, user in enumerate(corpus.users.rows):
        line = lines[("user", user) if corpus.users.cut and user >= 0 else session]
        for at in range(first := corpus.offsets[session], corpus.offsets[session + 1]):
            tied = corpus.unordered and at > first and corpus.times[at] == corpus.times[at - 1]
            step = line[-1][3] + (not tied) if line else 0
            line.append((int(corpus.tokens[at]), corpus.times[at] / 1e6, weights[at], step))
    return list(lines.values())


def naive_pairs(corpus, clock, tuning=ROOMY):
    """Return {(item, partner): [after, before, lately]}."""
    pairs = defaultdict(lambda: np.zeros(3))
    for line in timelines(corpus):
        sizes = Counter(step for *_, step in line)
        shares = [weight / min(sizes[step], 2 * tuning.reach) for _, _, weight, step in line]
        for i, (first, _, _, step) in enumerate(line):
            for j, (second, time, _, later) in enumerate(line[i + 1 : i + 1 + tuning.reach], i + 1):
                if first != second and later - step <= tuning.window:
                    weight = (shares[i] * shares[j]) ** 0.5 / max(later - step, 1)
                    fresh = 0.5 ** (max(clock.now - time, 0) / clock.half_lives[0])
                    for one, other in [(first, second), (second, first)][: 1 + (later == step)]:
                        pairs[one, other] += weight * np.array([1, 0, fresh])
                        pairs[other, one] += weight * np.array([0, 1, fresh])
    return pairs


def assert_holds(table, pairs, roundings=1):
    found = entries(table)
    assert found.keys() == pairs.keys()
    np.testing.assert_allclose([found[p][:3] for p in pairs], list(pairs.values()), roundings * ROUNDING)
    assert_totals(table, pairs)


def assert_totals(table, pairs):
    totals = np.zeros((N, 3))
    np.add.at(totals, [item for item, _ in pairs], list(pairs.values()))
    np.testing.assert_allclose(table.totals, totals, 1e-4)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("unordered", [False, True])
def test_counts_match_the_twin(unordered, weighted, cut):
    ranker = counted(corpus := random_corpus(unordered, weighted, cut))
    assert_holds(ranker.partners, naive_pairs(corpus, ranker.trends.clock))
    repeats = np.zeros(N)
    for line in timelines(corpus):
        for at, (item, _, weight, _) in enumerate(line):
            repeats[item] += weight * any(item == earlier for earlier, *_ in line[:at])
    np.testing.assert_allclose(ranker.partners.repeats, repeats, 1e-5)


def test_blocks_and_threads_change_only_the_rounding(monkeypatch):
    whole = counted(corpus := random_corpus(cut=True))
    monkeypatch.setattr(events_module, "BLOCK", 1)
    monkeypatch.setattr(partners, "JOB", 20)
    n_blocks = len(list(TimedLog.first(corpus, ITEMS).blocks(8 * N)))
    table = counted(corpus, workers=2).partners
    assert n_blocks > 1
    assert_holds(table, naive_pairs(corpus, whole.trends.clock), n_blocks)
    np.testing.assert_allclose(table.repeats, whole.partners.repeats, 1e-5)
    np.testing.assert_array_equal(table.values, counted(corpus).partners.values)


def test_a_table_on_disk_holds_the_same_and_keeps_there():
    corpus = random_corpus()
    empty = Ranker.empty(ITEMS, Clock.of(TimedLog.first(corpus, ITEMS), ROOMY), ROOMY, True, on_disk=True)
    rows = np.arange(N, dtype=np.int32)[::-1].copy()
    table, expected = (counted(corpus, ranker=ranker).partners.take(rows) for ranker in (empty, None))
    np.testing.assert_equal(table.to_arrays(), expected.to_arrays())
    assert all(owner(array, mmap.mmap) for array in (table.partners, table.values, table.met()))


def test_an_update_adds_its_counts_and_fades_only_the_recent_ones():
    first, later = random_corpus(), random_corpus(start=5000, seed=1)
    ranker = counted(later, ranker=counted(first))
    pairs = naive_pairs(first, ranker.trends.clock)
    for pair, values in naive_pairs(later, ranker.trends.clock).items():
        pairs[pair] += values
    assert_holds(ranker.partners, pairs, 2)


def test_pruning_keeps_the_strongest_partners_and_the_whole_totals():
    tuning = replace(ROOMY, partners=6, least_partners=5, most_partners=7)
    ranker = counted(corpus := random_corpus(), tuning)
    pairs, events = naive_pairs(corpus, ranker.trends.clock), ranker.trends.counts[:, 0]
    found, roots = entries(ranker.partners), events[:-1] ** 0.5
    for item, room in enumerate(np.clip(6 * roots / roots.mean(), 5, 7).astype(int)):
        merits = {
            other: values @ [1, 0.5, 2] / (events[other] + 5) ** tuning.partner_damping
            for (one, other), values in pairs.items()
            if one == item
        }
        assert {other for one, other in found if one == item} == set(sorted(merits, key=merits.get)[-room:])
    assert_totals(ranker.partners, pairs)


def test_direct_weights_match_the_twin():
    ranker = counted(corpus := random_corpus(cut=True), replace(ROOMY, least_partners=8, most_partners=8))
    found, weights, held = entries(ranker.partners), np.zeros((N, N)), np.zeros((N, N))
    held[tuple(zip(*found, strict=True))] = 1
    rates = ROOMY.direct_rate / np.sqrt(20 + ranker.trends.counts[:, 0] / 2)
    for line in sorted(timelines(corpus), key=lambda line: line[-1][1]):
        members = np.isin(np.arange(N), [item for item, *_ in line])
        if members.sum() > 1:
            steps = (members * rates)[:, None] * held
            weights += steps * (members - members @ weights) / (1 + steps.sum(0))
    np.testing.assert_allclose([v[3] for v in found.values()], [weights[p] for p in found], ROUNDING, 1e-6)


def test_taking_items_renumbers_their_partners():
    table, rows = counted(random_corpus()).partners, [7, -1, 3, 20, -1]
    taken = table.take(np.array(rows, np.int32))
    assert {pair: values.tolist() for pair, values in entries(taken).items()} == {
        (rows.index(one), rows.index(other)): values.tolist()
        for (one, other), values in entries(table).items()
        if one in rows and other in rows
    }
    assert taken.repeats.tolist() == [table.repeats[row] * (row >= 0) for row in rows]
