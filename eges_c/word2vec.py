"""gensim's `Word2Vec`, over the engine's "dot" objective. docs/gensim.md lists the differences."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from eges_c._util import storage
from eges_c._util.arrays import Doubles, Floats, Rows
from eges_c._util.atomic import PathLike
from eges_c._util.checks import real_number, worker_count
from eges_c._util.memory import require_memory
from eges_c.data.corpus import Corpus, rank_rows, survival
from eges_c.data.line_sentence import LineSentence as LineSentence
from eges_c.data.sentences import Sentences, as_corpus, read_sequences
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Key, Ranking, Vocabulary
from eges_c.data.weights import Weights
from eges_c.errors import DivergenceError, NothingToLearnError
from eges_c.search import Index, all_scores, top_k
from eges_c.settings import Settings
from eges_c.training.checkpoint import Position
from eges_c.training.epochs import checked_callbacks, notify, run_epochs
from eges_c.training.locked_rows import with_locks
from eges_c.training.trainer import Trainer
from eges_c.training.word_choice import RULE_DISCARD, TrimRule, apply_rules, choose_words, effective_min_count
from eges_c.vectors.keyed_vectors import KeyedVectors
from eges_c.vectors.vector_files import as_python, maps_file

KIND = "Word2Vec"
ENGINE_SETTINGS = (
    *("vector_size", "window", "shrink_windows", "sample", "ns_exponent", "seed"),
    *("negative", "epochs", "alpha", "min_alpha", "min_count"),
)
SAVED = (
    *ENGINE_SETTINGS,
    *("sg", "cbow_mean", "workers", "sorted_vocab", "max_final_vocab", "compute_loss", "comment"),
    *("corpus_count", "corpus_total_words", "effective_min_count", "train_count", "running_training_loss"),
    *("batch_words", "total_train_time"),
)
# argument: (the one value that is accepted, what to do instead)
UNSUPPORTED: dict[str, tuple[Any, str]] = {
    "hs": (0, "use negative sampling, with hs=0 and negative=5 or more"),
    "max_vocab_size": (None, "counting is exact and compact; limit the result with max_final_vocab"),
    "hashfxn": (hash, "seed and workers=1 make a run repeatable"),
    "null_word": (0, "add a padding vector after training, with wv.add_vector"),
    "word_count": (0, "set the learning rate with start_alpha and end_alpha"),
}


def _refuse(**arguments: Any) -> None:
    for name, value in arguments.items():
        accepted, remedy = UNSUPPORTED[name]
        if value != accepted:
            raise ValueError(f"{name}={value!r} is not supported: {remedy}")


def _weights(vocabulary: Vocabulary, settings: Settings) -> Weights:
    weights = Weights(SideInfo.empty().select(vocabulary), settings)
    require_memory({"the weights": weights.n_bytes})
    return weights


def _load_on_instance(*_: Any, **__: Any) -> None:
    raise AttributeError("load returns a new model, and leaves this one alone: model = Word2Vec.load(path)")


class Word2Vec:
    """Skip-gram (`sg=1`) or CBOW with negative sampling. Given a corpus, it trains at once."""

    hs = 0

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: PathLike | None = None,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: None = None,
        sample: float = 1e-3,
        seed: int = 1,
        workers: int | None = 3,
        min_alpha: float = 0.0001,
        sg: int = 0,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int = 5,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = 10_000,
        compute_loss: bool = False,
        callbacks: Iterable[Any] = (),
        comment: str | None = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
    ) -> None:
        _refuse(hs=hs, max_vocab_size=max_vocab_size, hashfxn=hashfxn, null_word=null_word)
        self.vector_size, self.window, self.shrink_windows = vector_size, window, shrink_windows
        self.sg, self.cbow_mean, self.negative, self.ns_exponent = sg, cbow_mean, negative, ns_exponent
        self.alpha, self.min_alpha, self.epochs, self.sample = alpha, min_alpha, epochs, sample
        self.min_count, self.max_final_vocab, self.sorted_vocab = min_count, max_final_vocab, sorted_vocab
        self.seed, self.workers, self.compute_loss, self.comment = seed, workers, compute_loss, comment
        self.batch_words, self.total_train_time = batch_words, 0.0
        self._settings()
        worker_count(workers)
        self._callbacks = checked_callbacks(callbacks)
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.effective_min_count, self.running_training_loss = min_count, 0.0
        self.wv = KeyedVectors(vector_size)
        self.syn1neg = np.zeros((0, vector_size), np.float32)
        self.raw_vocab: dict[Key, int] = {}
        self.unpaired: list[Key] = []
        vars(self)["load"] = _load_on_instance
        self._consumed: tuple[object, Corpus] | None = None
        if sentences is None and corpus_file is None:
            self._trim_rule = trim_rule
        else:
            corpus, self._trim_rule = self._corpus(sentences, corpus_file), None
            self.build_vocab(corpus, trim_rule=trim_rule)
            self.train(corpus, total_examples=len(corpus), epochs=epochs)

    def __repr__(self) -> str:
        return f"Word2Vec<vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_callbacks": [], "_trim_rule": None, "_consumed": None}

    @property
    def syn1neg(self) -> Floats:
        """The context vectors, in the order of `wv`."""
        if (former := self.wv.former_rows) is not None:
            missing = max(len(former) - len(self._contexts), 0)
            self.syn1neg = np.pad(self._contexts, ((0, missing), (0, 0)))[former]
        return self._contexts

    @syn1neg.setter
    def syn1neg(self, contexts: Floats) -> None:
        self._contexts, self.wv.former_rows = contexts, None

    @property
    def layer1_size(self) -> int:
        return self.vector_size

    def _settings(self, **changes: Any) -> Settings:
        """Check the attributes, which a script may change between calls."""
        cbow = None if self.sg else "mean" if self.cbow_mean else "sum"
        values = {name: getattr(self, name) for name in ENGINE_SETTINGS} | changes
        # Scripts lower alpha and leave min_alpha at its default.
        values["min_alpha"] = min(real_number(name, values[name]) for name in ("min_alpha", "alpha"))
        return Settings(**values, objective="dot", cbow=cbow)

    def _corpus(self, sentences: Sentences | None, corpus_file: PathLike | None) -> Corpus:
        source = corpus_file if sentences is None else sentences
        if source is None or (sentences is not None and corpus_file is not None):
            raise TypeError("give either sentences or corpus_file")
        if self._consumed and self._consumed[0] is source:
            return self._consumed[1]
        corpus = read_sequences(source) if isinstance(source, str | os.PathLike) else as_corpus(source)
        self._consumed = (source, corpus) if isinstance(source, Iterator) else None  # it cannot be read again
        return corpus

    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        update: bool = False,
        progress_per: int = 10_000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
    ) -> None:
        """Choose the words to train and give them starting vectors; with `update`, add to those known."""
        corpus = self._corpus(corpus_iterable, corpus_file)
        words, counts = corpus.vocabulary, corpus.counts
        known = (self.wv.vocabulary if update else Vocabulary()).rows(words) >= 0
        keep, alone = choose_words(corpus, self._rules(words, counts, trim_rule), known)
        order = corpus.ranked() if self.sorted_vocab else np.arange(len(words), dtype=np.int32)
        self._admit(words, counts, order[keep[order]], update, keep_raw_vocab)
        self.unpaired = words.keys(np.flatnonzero(alone))
        self.corpus_count, self.corpus_total_words = len(corpus), corpus.n_tokens

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Key, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        """Do what `build_vocab` does, from each word's count."""
        words, counts = Vocabulary(list(word_freq)), np.array(list(word_freq.values()), float)
        kept = np.flatnonzero(self._rules(words, counts, trim_rule) != RULE_DISCARD).astype(np.int32)
        self._admit(
            words, counts, rank_rows(counts, kept) if self.sorted_vocab else kept, update, keep_raw_vocab
        )
        self.corpus_count = corpus_count or 0

    def _rules(self, words: Vocabulary, counts: Doubles, trim_rule: TrimRule | None) -> Rows:
        self.effective_min_count = effective_min_count(counts, self.min_count, self.max_final_vocab)
        return apply_rules(words, counts, self.effective_min_count, trim_rule or self._trim_rule)

    def _admit(self, words: Vocabulary, counts: Doubles, kept: Rows, update: bool, keep_raw: bool) -> None:
        if update and not len(self.wv):
            raise NothingToLearnError("update=True needs a vocabulary: call build_vocab without it first")
        wv = self.wv if update else KeyedVectors(self.vector_size)
        vocabulary = wv.vocabulary.union(words.take(kept))
        totals = np.append(np.rint(counts), 0).astype(np.int64)[words.rows(vocabulary)]
        totals[: len(wv)] += wv.attribute("count") if update else 0
        start = _weights(vocabulary, self._settings())
        start.randomise(worker_count(self.workers))
        vectors = start.own_rows.copy()
        vectors[: len(wv)] = wv.vectors
        contexts = np.zeros(vectors.shape, np.float32)
        if update:
            contexts[: len(self.syn1neg)] = self.syn1neg
        wv.index_to_key, wv.vectors, wv.expandos["count"] = vocabulary, vectors, totals
        self.wv, self.syn1neg = wv, contexts
        self.raw_vocab = dict(zip(words, map(int, counts), strict=True)) if keep_raw else {}

    def _require_vocabulary(self) -> None:
        if not len(self.syn1neg):
            raise NothingToLearnError(
                "the model has no vocabulary: call build_vocab with a corpus in which some words "
                f"occur min_count ({self.effective_min_count}) times or more"
            )

    def reset_from(self, other_model: "Word2Vec") -> None:
        """Take another model's words and counts, with fresh vectors."""
        other = other_model.wv
        self._admit(
            other.vocabulary, other.attribute("count"), np.arange(len(other), dtype=np.int32), False, False
        )
        self.corpus_count, self.corpus_total_words = other_model.corpus_count, other_model.corpus_total_words

    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool | None = None,
        callbacks: Iterable[Any] | None = None,
    ) -> tuple[int, int]:
        """Train on. Return how many words are expected to survive subsampling, and out of how many."""
        _refuse(word_count=word_count)
        self._require_vocabulary()
        if epochs is None or (total_examples is None and total_words is None):
            raise ValueError(
                "train needs epochs=model.epochs and total_examples=model.corpus_count, or the like"
            )
        listeners = self._callbacks if callbacks is None else checked_callbacks(callbacks)
        rates = {"alpha": start_alpha, "min_alpha": end_alpha}
        settings = self._settings(
            epochs=epochs, **{name: rate for name, rate in rates.items() if rate is not None}
        )
        settings = replace(settings, seed=settings.seed + (self.train_count << 32))  # new draws for each call
        corpus, wv = self._corpus(corpus_iterable, corpus_file), self.wv
        rows = wv.vocabulary.rows(corpus.vocabulary)
        self.compute_loss = self.compute_loss if compute_loss is None else compute_loss
        started, frequencies = time.perf_counter(), wv.attribute("count").astype(float)
        try:
            if not corpus.paired(rows >= 0).any():
                raise NothingToLearnError("no sentence holds two different words of the vocabulary")
            weights = _weights(wv.vocabulary, settings)
            self._run(Trainer(corpus, weights, worker_count(self.workers), frequencies, rows), listeners)
        except NothingToLearnError as error:  # gensim runs on, and its first example relies on that
            warnings.warn(f"nothing was trained: {error}", stacklevel=2)
        self.train_count += 1
        self.total_train_time += time.perf_counter() - started
        kept = np.append(survival(frequencies, settings.sample), 0)[rows]
        return round(epochs * (corpus.counts * kept).sum()), epochs * corpus.n_tokens

    def _run(self, trainer: Trainer, listeners: list[Any]) -> None:
        def on_event(event: str, position: Position) -> None:
            self.running_training_loss = position.total_loss if self.compute_loss else 0.0
            if event == "on_epoch_end" and not math.isfinite(weights.table.sum()):
                raise DivergenceError.at(trainer.settings.rates[0])
            notify(listeners, event, self)

        weights, before = trainer.weights, (self.wv.vectors, self.syn1neg)
        weights.own_rows[:], weights.contexts[: len(self.syn1neg)] = before
        self.wv.vectors, self.syn1neg = weights.own_rows, weights.contexts  # callbacks see the live rows
        try:
            if not any(run_epochs(trainer, on_event, backend=partial(with_locks, self.wv.lock_factors()))):
                raise NothingToLearnError("subsampling left no pair of words: raise sample, or set it to 0")
        except DivergenceError:
            self.wv.vectors, self.syn1neg = before
            raise
        finally:
            self.wv.take_over(np.array(self.wv.vectors))

    def get_latest_training_loss(self) -> float:
        """Return the loss summed since the latest `train` began; 0 without `compute_loss`."""
        return self.running_training_loss

    def predict_output_word(self, context_words_list: Iterable[Key], topn: int = 10) -> Ranking | None:
        """Return the likeliest centre words with their softmax probabilities; None if no word is known."""
        self._require_vocabulary()
        known = [word for word in context_words_list if word in self.wv]
        if not known:
            warnings.warn("none of the context words is in the vocabulary", stacklevel=2)
            return None
        query = self.wv[known].sum(axis=0, keepdims=True) / (len(known) if self.cbow_mean else 1)
        index = Index(self.syn1neg)
        rows, best = top_k(index, query, min(topn, len(self.syn1neg)))
        scores = all_scores(index, query)
        chances = np.exp(best[0] - scores.max()) / np.exp(scores - scores.max()).sum()
        return list(zip(self.wv.vocabulary.keys(rows[0]), chances.tolist(), strict=True))

    def init_sims(self, replace: bool = False) -> None:
        self.wv.init_sims(replace)

    def save(self, fname: PathLike) -> None:
        """Write one file, atomically and without pickle. Callbacks and a trim rule are not saved."""
        arrays = storage.nested("wv", self.wv.to_arrays()) | {"contexts": self.syn1neg}
        storage.write(fname, KIND, {name: as_python(getattr(self, name)) for name in SAVED}, arrays)

    @classmethod
    def load(cls, fname: PathLike, mmap: str | bool | None = None) -> Self:
        """Read a file that `save` wrote; with `mmap="r"`, map it instead. Either way it can train on."""
        _, meta, arrays = storage.read(fname, KIND, maps_file(mmap))
        model = cls()
        vars(model).update({name: meta[name] for name in SAVED if name in meta})
        model.wv, model.syn1neg = KeyedVectors.from_arrays(storage.section("wv", arrays)), arrays["contexts"]
        return model
