import numpy as np
import pytest
from gensim.models import KeyedVectors as GensimVectors
from numpy.testing import assert_allclose, assert_array_equal

from eges_c.vectors.keyed_vectors import KeyedVectors

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated")

KEYS = [f"k{row}" for row in range(300)]
VECTORS = np.random.default_rng(0).standard_normal((300, 19), np.float32) * np.float32(3)
A, B = VECTORS[:2] + 1


def filled(kind=KeyedVectors):
    table = kind(19)
    table.add_vectors(KEYS, VECTORS)
    return table


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, str):
        assert ours == theirs
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


QUERIES = [
    lambda wv: wv["k3"],
    lambda wv: wv[["k3", "k1", "k3"]],
    lambda wv: wv.get_vector("k3", norm=True),
    lambda wv: wv.get_normed_vectors(),
    lambda wv: wv.get_mean_vector(["k1", "absent", A]),
    lambda wv: wv.get_mean_vector(["k1", "k2"], [3, -1], pre_normalize=False),
    lambda wv: wv.get_mean_vector(["k1", "k2"], post_normalize=True),
    lambda wv: wv.get_mean_vector(["absent"]),
    lambda wv: wv.most_similar("k1"),
    lambda wv: wv.most_similar("k1", "k2", topn=1000),
    lambda wv: wv.most_similar(["k1", "k2", "k1"], ["k3"], topn=np.uint8(25)),
    lambda wv: wv.most_similar([("k1", 2.5), (A, 0.1)], [("k3", -0.2), ("k4", 0.3), B]),
    lambda wv: wv.most_similar(negative=["k1"]),
    lambda wv: wv.most_similar(A.astype(float)),
    lambda wv: wv.most_similar(VECTORS[:4]),
    lambda wv: wv.most_similar("k1", topn=0),
    lambda wv: wv.most_similar("k1", topn=None),
    lambda wv: wv.most_similar("k1", topn=None, clip_start=7, clip_end=90),
    lambda wv: wv.most_similar("k20", clip_start=7, clip_end=90),
    lambda wv: wv.most_similar("k6", clip_start=7, clip_end=12),
    lambda wv: wv.most_similar("k200", clip_start=7, restrict_vocab=30),
    lambda wv: wv.most_similar_cosmul(["k1", "k2"], ["k3"]),
    lambda wv: wv.most_similar_cosmul("k1", "k2", topn=None),
    lambda wv: wv.most_similar_cosmul([A / 100, "k1"]),
    lambda wv: wv.most_similar_to_given("k1", KEYS[5:50]),
    lambda wv: wv.similar_by_word("k1", 5, 100),
    lambda wv: wv.similar_by_key("k1"),
    lambda wv: wv.similar_by_vector(A, topn=3),
    lambda wv: wv.similarity("k1", "k2"),
    lambda wv: wv.n_similarity(["k1", "k2", "absent"], ["k3", "k4"]),
    lambda wv: wv.relative_cosine_similarity("k1", "k2"),
    lambda wv: wv.cosine_similarities(A, VECTORS),
    lambda wv: wv.distance("k1", "k2"),
    lambda wv: wv.distances("k1"),
    lambda wv: wv.distances(A, ["k9", "k2"]),
    lambda wv: wv.closer_than("k1", "k2"),
    lambda wv: wv.rank("k1", "k2"),
    lambda wv: wv.rank_by_centrality(KEYS[:9], use_norm=False),
    lambda wv: wv.doesnt_match([*KEYS[:9], "absent"]),
    lambda wv: wv.vectors_for_all(["k9", "absent", "k2", "k9"]).index_to_key,
    lambda wv: wv.vectors_for_all(["k9", "absent", "k2", "k9"]).vectors,
]
MISTAKES = [
    (KeyError, lambda wv: wv[["k1", "absent"]]),
    (KeyError, lambda wv: wv.most_similar("absent")),
    (KeyError, lambda wv: wv.get_mean_vector(["absent"], ignore_missing=False)),
    (KeyError, lambda wv: wv.distances("k1", ["absent"])),
    (ValueError, lambda wv: wv.most_similar()),
    (ValueError, lambda wv: wv.most_similar(A[:5])),
    (ValueError, lambda wv: wv.most_similar_cosmul(negative="k1")),
    (ValueError, lambda wv: wv.get_mean_vector(["k1"], [1, 2])),
    (ValueError, lambda wv: wv.doesnt_match(["absent"])),
    (ZeroDivisionError, lambda wv: wv.n_similarity([], ["k1"])),
]


@pytest.mark.parametrize("query", QUERIES)
def test_answers_as_gensim_does(query):
    assert_same(query(filled()), query(filled(GensimVectors)))


@pytest.mark.parametrize(("error", "query"), MISTAKES)
@pytest.mark.parametrize("kind", [KeyedVectors, GensimVectors])
def test_fails_as_gensim_does(kind, error, query):
    with pytest.raises(error):
        query(filled(kind))


def test_results_follow_changes_made_in_place():
    wv = filled()
    wv.most_similar("k1")
    wv.vectors[77] = 10 * wv["k1"]
    assert_same(wv.most_similar("k1", topn=1), [("k77", 1.0)])


def test_an_integer_is_an_id():
    wv = KeyedVectors(2)
    wv[[100, 200, 0]] = [[1, 0], [0, 1], [1, 0.1]]
    assert [key for key, _ in wv.most_similar(np.int64(100))] == [0, 200]
    assert wv.most_similar_cosmul("100")[0][0] == 0
    with pytest.raises(KeyError):
        wv.most_similar(1)


def test_a_zero_vector_is_similar_to_nothing():
    wv = filled()
    wv["k5"] = np.zeros(19)
    assert wv.similarity("k5", "k1") == wv.most_similar("k1", topn=None)[5] == 0
    assert {score for _, score in wv.most_similar("k5")} == {0}


def test_cosmul_keeps_to_restrict_vocab():
    assert {key for key, _ in filled().most_similar_cosmul("k1", restrict_vocab=3)} == {"k0", "k2"}


def test_to_gensim_is_an_independent_copy():
    ours = filled()
    ours.set_vecattr("k2", "count", 5)
    theirs = ours.to_gensim()
    assert_same(ours.most_similar("k1"), theirs.most_similar("k1"))
    assert theirs.get_vecattr("k2", "count") == 5
    theirs["k1"] = A
    assert_array_equal(ours.vectors, VECTORS)


def test_a_search_never_uses_a_stale_rounded_copy(monkeypatch):
    def best():
        return [table.most_similar(0, topn=1)[0][0] for _ in range(5)]

    monkeypatch.setattr("eges_c.search._SKIM_VALUES", 0)
    table, given = KeyedVectors(16), np.random.default_rng(0).normal(size=(600, 16)).astype(np.float32)
    table.add_vectors(range(600), given)
    best()
    table[599] = given[0] + 0.3
    assert best() == [599] * 5
    table.vectors[598] = given[0] + 0.2
    assert best() == [598] * 5
    view = table.vectors[500:]
    best()
    view[0] = given[0] + 0.1
    assert best() == [500] * 5
    table.vectors = given
    best()
    given[597] = given[0]
    assert best() == [597] * 5
