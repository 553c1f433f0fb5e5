"""`KeyedVectors`: gensim's queries, over a table that can be saved and loaded."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eges_c._util.arrays import Floats, unit
from eges_c._util.extras import require
from eges_c.data.vocabulary import KEY_TYPES, Key, Ranking
from eges_c.search import Index, all_scores, top_k
from eges_c.vectors.vector_files import StoredVectors

Term = Key | Floats
Terms = Term | Iterable[Term | tuple[Term, float]] | None


def _listed(terms: Terms) -> list[Any]:
    if terms is None:
        return []
    if isinstance(terms, KEY_TYPES) or (isinstance(terms, np.ndarray) and terms.ndim == 1):
        return [terms]
    return list(terms)


def _cosine(a: Floats, b: Floats) -> float:
    return float(np.float32(unit(a.astype(float)).dot(unit(b.astype(float)))))


def _left_to_gensim(name: str) -> Callable[..., Any]:
    def method(self: "KeyedVectors", *arguments: Any, **options: Any) -> Any:
        """Run gensim's method of this name on `to_gensim()`."""
        return getattr(self.to_gensim(), name)(*arguments, **options)

    return method


class KeyedVectors(StoredVectors):
    """Vectors by id, with gensim's method names and results. Similarity is the cosine."""

    def _term(self, term: Term, norm: bool) -> Floats:
        """Return an id's vector, or a given vector as it is."""
        if not isinstance(term, np.ndarray):
            return self.get_vector(term, norm)
        if term.shape != (self.vector_size,):
            raise ValueError(f"a vector must have {self.vector_size} dimensions, not the shape {term.shape}")
        return term

    def get_mean_vector(
        self,
        keys: Sequence[Term],
        weights: ArrayLike | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """Return the weighted mean of ids' vectors (at length 1, with `pre_normalize`) and given ones."""
        shares = np.ones(len(keys)) if weights is None else np.asarray(weights, float)
        if not len(keys) or shares.shape != (len(keys),):
            raise ValueError("a mean needs at least one key, and one weight for each key")
        mean, total = np.zeros(self.vector_size, np.float32), 0.0
        for term, share in zip(keys, shares.tolist(), strict=True):
            if not ignore_missing or isinstance(term, np.ndarray) or term in self:
                mean += share * self._term(term, pre_normalize)
                total += abs(share)
        return unit(mean) if post_normalize else mean / (total or 1)

    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Any = None,
    ) -> Any:
        """Return [(id, cosine), ...] nearest to the mean of `positive` less `negative`, without those ids.

        A term is an id or a vector, alone or paired with a weight. `topn=None` gives an array of all cosines.
        """
        if topn is not None and topn < 1:
            return []
        query, used = self._direction(_listed(positive), _listed(negative))
        if indexer is not None and topn is not None:
            return indexer.most_similar(query, topn)
        span = slice(0, restrict_vocab) if restrict_vocab else slice(clip_start, clip_end or None)
        index = self._index() if span == slice(0, None) else Index(self._vectors[span], normalize=True)
        if topn is None:
            return all_scores(index, query[None])[0]
        return self._ranking(index, query, int(topn), used, span.indices(len(self._vectors))[0])

    def _direction(self, positive: list[Any], negative: list[Any]) -> tuple[Floats, list[int]]:
        """Return the terms' weighted mean at length 1, and the rows of the ids among them."""
        if len(positive) == 1 and not negative and isinstance(positive[0], KEY_TYPES):
            row = self.get_index(positive[0])
            return unit(self._vectors[row]), [row]
        items = [(item, 1) for item in positive] + [(item, -1) for item in negative]
        if not items:
            raise ValueError("most_similar needs at least one id or vector")
        pairs = [item if isinstance(item, (tuple, list)) else (item, sign) for item, sign in items]
        query: Any = sum(weight * self._term(term, True) for term, weight in pairs)
        return unit(query), self._used(term for term, _ in pairs)

    def _used(self, terms: Iterable[Term]) -> list[int]:
        return [self.get_index(term) for term in terms if not isinstance(term, np.ndarray)]

    def _ranking(self, index: Index, query: Floats, topn: int, used: list[int], first: int = 0) -> Ranking:
        """Search an index of the rows from `first` on."""
        rows, scores = top_k(index, query[None], min(topn + len(used), len(index.vectors)))
        found = dict(zip(rows[0].tolist(), scores[0].tolist(), strict=True))
        for row in first - 1, *used:  # the padding too
            found.pop(row - first, None)
        keys = self.vocabulary.keys([first + row for row in found])
        return list(zip(keys[:topn], found.values(), strict=False))

    def most_similar_cosmul(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:
        """Rank as `most_similar` does, but by Levy and Goldberg's product of shifted cosines (3CosMul)."""
        if topn is not None and topn < 1:
            return []
        toward = _listed(positive)
        if not toward:
            raise ValueError("most_similar_cosmul needs at least one positive id or vector")
        terms = toward + _listed(negative)
        index = Index(self._vectors[: restrict_vocab or None], normalize=True)
        shifted = (1 + all_scores(index, np.array([self._term(term, True) for term in terms]))) / 2
        scores = shifted[: len(toward)].prod(axis=0) / (shifted[len(toward) :].prod(axis=0) + 1e-6)
        if topn is None:
            return scores
        return self._ranking(Index(scores[:, None]), np.ones(1, np.float32), int(topn), self._used(terms))

    def similar_by_key(self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: ArrayLike, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        return self.most_similar([np.asarray(vector)], topn=topn, restrict_vocab=restrict_vocab)

    def most_similar_to_given(self, key1: Key, keys_list: Sequence[Key]) -> Key:
        return keys_list[int(self.cosine_similarities(self[key1], self[keys_list]).argmax())]

    @staticmethod
    def cosine_similarities(vector_1: ArrayLike, vectors_all: ArrayLike) -> Floats:
        index = Index(np.asarray(vectors_all), normalize=True)
        return np.asarray(all_scores(index, unit(np.asarray(vector_1))[None])[0])

    def similarity(self, w1: Key, w2: Key) -> float:
        return _cosine(self[w1], self[w2])

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> float:
        """Return the cosine between the mean vectors of two lists of ids."""
        if not (len(ws1) and len(ws2)):
            raise ZeroDivisionError("n_similarity needs at least one id in each list")  # gensim's type
        return _cosine(*(self.get_mean_vector(keys, pre_normalize=False) for keys in (ws1, ws2)))

    def relative_cosine_similarity(self, wa: Key, wb: Key, topn: int = 10) -> float:
        """Return the cosine of two ids as a share of the sum of the first one's `topn` best."""
        nearest = self.most_similar(wa, topn=topn)
        if not nearest:
            raise ValueError(f"{wa!r} has no neighbours to compare with")
        return self.similarity(wa, wb) / float(sum(score for _, score in nearest))

    def distance(self, w1: Key, w2: Key) -> float:
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Term, other_words: Iterable[Key] | None = ()) -> Floats:
        """Return 1 - cosine for each of `other_words`, or for every id if there are none."""
        others = [] if other_words is None else list(other_words)
        vectors = self[others] if others else self._vectors
        return 1 - self.cosine_similarities(self._term(word_or_vector, False), vectors)

    def closer_than(self, key1: Key, key2: Key) -> list[Key]:
        """Return the other ids that are closer to `key1` than `key2` is."""
        distances = self.distances(key1)
        closer = distances < distances[self.get_index(key2)]
        closer[self.get_index(key1)] = False
        return self.vocabulary.keys(np.flatnonzero(closer).astype(np.int32))

    def rank(self, key1: Key, key2: Key) -> int:
        return len(self.closer_than(key1, key2)) + 1

    def rank_by_centrality(self, words: Iterable[Key], use_norm: bool = True) -> list[tuple[float, Key]]:
        """Return [(similarity to the mean of the known ids, id), ...], most central first."""
        known = [word for word in words if word in self]
        if not known:
            raise ValueError("none of these ids has a vector")
        vectors = unit(self[known]) if use_norm else self[known]
        scores = (vectors @ unit(vectors.mean(axis=0))).tolist()
        return sorted(zip(scores, known, strict=True), key=lambda pair: (pair[0], str(pair[1])), reverse=True)

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        return self.rank_by_centrality(words)[-1][1]

    def to_gensim(self) -> Any:
        """Return a copy as gensim's own class."""
        copy = require("gensim.models", "gensim").KeyedVectors(self.vector_size)
        copy.vectors, copy.index_to_key = np.array(self._vectors), list(self.vocabulary)
        copy.key_to_index = {key: row for row, key in enumerate(copy.index_to_key)}
        copy.next_index, copy.vectors_lockf = len(self), np.array(self.vectors_lockf)
        copy.expandos = {name: np.array(self.attribute(name)) for name in self.expandos}
        return copy

    evaluate_word_analogies = _left_to_gensim("evaluate_word_analogies")
    evaluate_word_pairs = _left_to_gensim("evaluate_word_pairs")
    wmdistance = _left_to_gensim("wmdistance")
