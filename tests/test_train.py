"""The kernel against its twin, and the twin against finite differences."""

from dataclasses import replace

import numpy as np
import planted
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Twin, paper_eges

from eges_c import EGES
from eges_c._native import builds
from eges_c.data.catalogue import Catalogue
from eges_c.data.sentences import as_corpus
from eges_c.settings import Settings
from eges_c.tables.side_info import as_side_info
from eges_c.training.training_set import TrainingSet

VARIANTS = builds.runnable_variants()
OBJECTIVES = ["dot", "cosine"]


def small_trainer(seed=0, lengths=(1, 2, 7, 40, 3, 0, 5), n_fields=3, longest_list=5, **options):
    """A trainer whose weights are all random, so that no term of a gradient is zero by luck."""
    rng = np.random.default_rng(seed)
    corpus = as_corpus([[0, 1], [1, 0], *(rng.integers(25, size=length).tolist() for length in lengths)])
    side = {
        item: {
            f"f{f}": rng.integers(4 * longest_list, size=rng.integers(longest_list + 1))
            for f in range(n_fields)
        }
        for item in range(22)
    }
    catalogue = Catalogue.of(corpus, as_side_info(side if n_fields else None))
    options = {"vector_size": 12, "sample": 0, "negative": 5} | options
    trainer = TrainingSet(corpus, catalogue, Settings(**options), None).start(1)
    weights, size = trainer.weights, options["vector_size"]
    weights.table[:-1, :size] = rng.normal(size=(len(weights.table) - 1, size)) / size**0.5
    weights.table[:-1, weights.layout.width + 1 :] = rng.normal(
        size=weights.table[:-1, weights.layout.width + 1 :].shape
    )
    if weights.objective.adagrad:
        weights.table[:-1, weights.layout.width] = 1
        trainer.config = replace(trainer.config, loss=trainer.config.loss._replace(own_dropout=0.2))
    return trainer


def assert_matches_twin(trainer, variant, chunk=None, rate=0.02):
    chunk = chunk or trainer.corpus.chunk(0, 10_000, 0, 0)
    twin, before = Twin(trainer.weights, trainer.config), trainer.weights.table.copy()
    expected = twin.train(chunk, rate, rate / 2, 7, 100)
    kernel = getattr(builds.load("eges_c._train", variant), type(trainer.weights.objective).__name__)
    found = kernel(trainer.weights, trainer.config).train(chunk, rate, rate / 2, 7, 100)
    assert found == pytest.approx(expected, rel=2e-4)
    np.testing.assert_allclose(trainer.weights.table - before, twin.table - before, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("aggregation", ["attention", "mean"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_twins_gradients_are_those_of_its_loss(objective, aggregation):
    trainer = small_trainer(lengths=[5], objective=objective, aggregation=aggregation, vector_size=3)
    twin = Twin(trainer.weights, trainer.config)
    _, bags, pairs = next(twin.tiles(trainer.corpus.chunk(0, 100, 0, 0), 1))
    analytic = np.zeros_like(twin.table)
    for row, columns, gradient in twin.gradients(bags, twin.loss_and_errors(bags, pairs)[1]):
        analytic[row, columns] += gradient
    rng = np.random.default_rng(0)
    for columns in slice(twin.width), slice(twin.width + 1, None):  # vectors, then logits
        direction, start, losses = np.zeros_like(analytic), twin.table, []
        direction[:-1, columns] = rng.normal(size=direction[:-1, columns].shape)
        for step in 1e-6, -1e-6:
            twin.table = start + step * direction
            losses.append(twin.loss_and_errors(bags, pairs)[0])
        twin.table = start
        assert (losses[0] - losses[1]) / 2e-6 == pytest.approx(
            (analytic * direction).sum(), rel=1e-5, abs=1e-7
        )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("size", [2, 7, 16, 33, 100, 136])
@pytest.mark.parametrize("n_fields", [0, 3])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_kernel_matches_twin_at_awkward_sizes(objective, n_fields, size, variant):
    assert_matches_twin(
        small_trainer(objective=objective, n_fields=n_fields, vector_size=size), variant, rate=0.002
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("cbow", ["mean", "sum"])
def test_cbow_matches_twin(cbow, variant):
    assert_matches_twin(small_trainer(objective="dot", n_fields=0, cbow=cbow, sample=0.02), variant)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    lengths=st.lists(st.integers(0, 30), max_size=5),
    options=st.fixed_dictionaries(
        {
            "objective": st.sampled_from(OBJECTIVES),
            "aggregation": st.sampled_from(["attention", "mean"]),
            "window": st.sampled_from([1, 2, 5, 1000]),
            "shrink_windows": st.booleans(),
            "sample": st.sampled_from([0, 0.02]),
            "min_count": st.integers(1, 2),
            "negative": st.sampled_from([1, 5, 20]),
            "n_fields": st.sampled_from([0, 1, 20]),
            "longest_list": st.sampled_from([1, 12]),
            "seed": st.integers(0, 99),
        }
    ),
    variant=st.sampled_from(VARIANTS),
)
def test_kernel_matches_twin_on_any_input(lengths, options, variant):
    assert_matches_twin(small_trainer(lengths=lengths, **options), variant, rate=0.002)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_cut_sequence_trains_only_between_its_margins(objective):
    trainer = small_trainer(lengths=[200], objective=objective)
    chunk = trainer.corpus.chunk(1, 50, 5, 0)
    assert 0 < chunk.first < chunk.last < len(chunk.tokens)
    assert_matches_twin(trainer, VARIANTS[-1], chunk)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sample", [0, 0.02])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_pair_weighs_the_product_of_its_strengths(objective, sample, variant):
    trainer = small_trainer(objective=objective, sample=sample)
    chunk = trainer.corpus.chunk(0, 10_000, 0, 0)
    strengths = np.random.default_rng(0).choice(np.float32([0.001, 0.5, 1, 2, 10]), len(chunk.tokens))
    assert_matches_twin(trainer, variant, chunk._replace(strengths=strengths), rate=0.001)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_private_copies_give_their_changes_back(objective):
    trainer = small_trainer(lengths=[150], objective=objective)
    rows = np.arange(0, len(trainer.weights.table) - 1, 2)
    trainer.config = replace(trainer.config, private=rows, due=np.array([2, 5, 9, 9, 9, len(rows)]))
    assert_matches_twin(trainer, VARIANTS[-1], rate=0.005)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_table_learns(objective):
    model = EGES(
        planted.sessions(), planted.side_info(range(200)), objective=objective, epochs=2, vector_size=16
    )
    trainer = model._training_set.start(2)
    weights, before = trainer.weights, trainer.weights.table.copy()
    trainer.run(range(trainer.n_steps))
    changed = weights.table != before
    assert changed[:-1, : weights.layout.width].any(axis=1).all()
    assert (
        changed[: weights.first_value, weights.layout.width + 1 : weights.layout.width + 4].any(axis=0).all()
    )
    assert not changed[-1].any()


def test_dot_converges_to_the_quality_of_the_papers_algorithm():
    train, test = (planted.sessions(100, 10, count, 5, seed) for count, seed in [(500, 0), (2000, 1)])
    values = np.column_stack([np.arange(100) % 5, np.random.default_rng(0).integers(5, size=100)])
    model = EGES(
        train,
        dict(enumerate(map(tuple, values.tolist()))),
        objective="dot",
        vector_size=16,
        sample=0,
        epochs=10,
        workers=1,
    ).train()
    keys = list(range(100))
    ours = model.query_vectors(keys)[:, :-1], model.item_vectors(keys)[:, :-1]
    noise = np.bincount(np.concatenate(train), minlength=100) ** 0.75
    first, second = np.array(test)[:, :2].T

    def held_out_loss(H, Z):
        x = H @ Z.T
        return np.mean(
            np.logaddexp(0, -x[first, second]) + 5 * np.logaddexp(0, x[first]) @ noise / noise.sum()
        )

    paper = held_out_loss(*paper_eges(train, values, 16, 10))
    assert paper < 2.2  # against 2.70 for the best constant score
    assert held_out_loss(*ours) == pytest.approx(paper, rel=0.03)


def test_a_variant_can_be_forced(monkeypatch):
    for variant in VARIANTS:
        monkeypatch.setenv("EGES_SIMD", variant)
        assert builds.load("eges_c._train").__name__ == "eges_c._train" + builds.SUFFIXES[variant]
    monkeypatch.setenv("EGES_SIMD", "mmx")
    with pytest.raises(ValueError, match="EGES_SIMD='mmx'"):
        builds.load("eges_c._train")
