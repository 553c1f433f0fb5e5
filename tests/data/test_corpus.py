from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eges_c.data.corpus import Sequences
from eges_c.data.sentences import as_corpus
from eges_c.data.vocabulary import Vocabulary

sentences = st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=25), max_size=8)
quick = settings(derandomize=True, max_examples=80, deadline=None)


def windows(tokens, offsets, margin):
    tokens = tokens.tolist()
    bounds = pairwise(offsets.tolist())
    return [tokens[max(a, i - margin) : min(b, i + margin + 1)] for a, b in bounds for i in range(a, b)]


@quick
@given(sentences, st.integers(1, 12), st.integers(0, 5))
def test_chunks_train_each_token_once_with_its_whole_window(lists, size, margin):
    corpus, seen = as_corpus(lists), []
    for index in range(corpus.n_chunks(size)):
        tokens, offsets, first, last, _ = corpus.chunk(index, size, margin, 0)
        assert 0 < last - first <= 2 * size
        assert offsets[-1] == len(tokens)
        seen += windows(tokens, offsets, margin)[first:last]
    assert seen == windows(corpus.tokens, corpus.offsets, margin)


@quick
@given(sentences, st.sets(st.integers(0, 9)))
def test_statistics_agree_with_naive_ones(lists, kept):
    vocabulary = Vocabulary(range(9, -1, -1))
    flat = [key for keys in lists for key in keys]
    corpus = Sequences(vocabulary, vocabulary.rows(flat), np.cumsum([0, *map(len, lists)]))
    counts = Counter(flat)
    assert list(corpus) == lists
    assert corpus.counts.tolist() == [counts[key] for key in vocabulary]
    assert vocabulary.keys(corpus.ranked()[: len(counts)]) == [key for key, _ in counts.most_common()]
    paired = corpus.paired(np.array([key in kept for key in vocabulary]))
    groups = [kept & set(keys) for keys in lists]
    assert set(vocabulary.keys(np.flatnonzero(paired))) == {k for g in groups if len(g) > 1 for k in g}


def test_the_fingerprint_follows_the_data():
    forms = [[1, 2], [1]], [[1], [2, 1]], [[1, 3], [1]], [[1, 2], [2]], [(1, 2), (1,)]
    prints = [as_corpus(form).fingerprint() for form in forms]
    assert len(set(prints)) == 4
    assert prints[0] == prints[-1]


@pytest.mark.parametrize(("tokens", "offsets"), [([2], [0, 1]), ([-1], [0, 1]), ([0], [0, 2]), ([0], [])])
def test_arrays_that_native_loops_trust_are_checked(tokens, offsets):
    with pytest.raises(ValueError, match="must"):
        Sequences(Vocabulary([1, 2]), np.int32(tokens), np.int64(offsets))
