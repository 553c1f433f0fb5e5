"""Encoding sentences beside gensim's build_vocab, its memory, and opening a large file.

python -m benchmarks encoding [speed [TOKENS] | memory [TOKENS] | storage]
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import compare, in_fresh_process, peak_megabytes, planted_sessions, seconds
from eges_c._util import storage
from eges_c.data.sentences import as_corpus
from eges_c.data.vocabulary import Vocabulary


def encode(sentences) -> None:
    """Do all that a model's constructor asks of a corpus."""
    corpus = as_corpus(sentences)
    corpus.vocabulary.take(corpus.ranked())
    corpus.paired(corpus.counts > 0)


def speed(tokens: str = "3000000") -> None:
    from gensim.models import Word2Vec

    def build_vocab(**source) -> float:
        # One dimension, so that gensim's time is not spent on its weights.
        return seconds(lambda: Word2Vec(vector_size=1, min_count=1).build_vocab(**source))

    for n_items, length in ((1_000, 200), (30_000, 20), (30_000, 3), (1_000_000, 20)):
        array = planted_sessions(n_items, int(tokens), length)
        lines = [" ".join(f"sku-{item}" for item in row) for row in array.tolist()]
        lists = [line.split() for line in lines]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sessions.txt")
            path.write_text("\n".join(lines))
            from_lists, from_file = build_vocab(corpus_iterable=lists), build_vocab(corpus_file=str(path))
            forms = ("strings", lists, from_lists), ("array", array, from_lists), ("file", path, from_file)
            for name, form, theirs in forms:
                ours = seconds(partial(encode, form), 3)
                compare(f"{name}, {n_items:,} items, sessions of {length}", ours, theirs, "gensim")


def bytes_a_token(tokens: int) -> float:
    sessions = planted_sessions(30_000, 100_000, 20).tolist()
    before = peak_megabytes()
    encode(session for _ in range(tokens // 100_000) for session in sessions)
    return (peak_megabytes() - before) * 1e6 / tokens


def memory(tokens: str = "50000000") -> None:
    print(f"{in_fresh_process(bytes_a_token, int(tokens)):.2f} bytes a token at the peak, in sessions of 20")


def open_and_look_up(path: Path) -> None:
    arrays = storage.read(path, "benchmark", mmap=True).arrays
    Vocabulary.from_arrays(arrays).row("sku-7")


def container() -> None:
    n_items = 1_000_000
    arrays = Vocabulary(f"sku-{item}" for item in range(n_items)).to_arrays()
    arrays |= {"counts": np.ones(n_items), "vectors": np.ones((n_items, 128), np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        print(f"write 1,000,000 x 128  {seconds(lambda: storage.write(path, 'benchmark', {}, arrays)):.3f} s")
        print(f"read                   {seconds(lambda: storage.read(path, 'benchmark')):.3f} s")
        print(f"map, and find an id    {seconds(lambda: open_and_look_up(path), 3):.3f} s")


def main(part: str = "speed", *arguments: str) -> None:
    {"speed": speed, "memory": memory, "storage": container}[part](*arguments)
