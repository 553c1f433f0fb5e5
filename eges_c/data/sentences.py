"""Turn each form that sentences come in into a corpus."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._native.ids import IdIndex, PackedIds, pack_sequences, pack_words
from eges_c._util.arrays import Offsets, pieces
from eges_c._util.spool import Spool
from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.files import form_of, is_table, open_bytes
from eges_c.data.vocabulary import BLOCK, Key, Vocabulary, as_list, pack

Sentences = Iterable[Iterable[Key]] | NDArray[Any] | str | os.PathLike[str]
Blocks = Iterator[tuple[PackedIds, Offsets]]  # ids, and the positions among them where sequences end

MAX_ID_CHARACTERS = 1 << 16
EXPECTED = "sentences are sequences of ids, such as [['a', 'b', 'c'], ['b', 'd']]"
FOR_EVENTS = "For a log with one event a row, pass read_events(...)"


def as_corpus(sentences: Sentences) -> Corpus:
    """Encode id sequences, a 2-D integer array or a text file, in one pass. Empty sequences are left out."""
    if isinstance(sentences, Corpus):
        return sentences
    if isinstance(sentences, str | os.PathLike):
        return _sure_sequences(sentences)
    if isinstance(sentences, np.ndarray) and sentences.ndim == 2 and sentences.dtype.kind in "iu":
        if not np.ma.is_masked(sentences):
            return _encode(_array_blocks(np.asarray(sentences)))
    elif is_table(sentences):
        raise TypeError(f"{EXPECTED}, not a table. {FOR_EVENTS}; if a column holds the sequences, pass that")
    elif isinstance(sentences, Mapping):
        raise TypeError(f"{EXPECTED}, not a mapping. If its values are the sequences, pass .values()")
    try:
        sequences = iter(sentences)
    except TypeError as error:
        raise TypeError(f"{EXPECTED}, not {type(sentences).__name__}") from error
    return _encode(pack_sequences(sequences, _as_sequence))


class SequenceFile(Sequences):
    """Sequences from a text file, so that a model knows to read later files in the same way."""

    source_name: str | None = None


def read_sequences(path: str | os.PathLike[str]) -> SequenceFile:
    """Read a file that is known to hold a sequence on each line."""
    corpus = _encode(_text_blocks(Path(path).expanduser()))
    sequences = SequenceFile(corpus.vocabulary, corpus.tokens, corpus.offsets)
    sequences.source_name = Path(path).name
    return sequences


def _sure_sequences(path: str | os.PathLike[str]) -> Sequences:
    """Read a file of sequences, unless it could as well be a log or an edge list."""
    if (form := form_of(path)) != "sequences":
        doubt = "seems to hold edges" if form == "edges" else "seems to be a table"
    elif len(corpus := read_sequences(path)) and str(corpus.vocabulary[0]).startswith(("#", "%")):
        doubt = "starts with a comment, as an edge list does"
    elif _forms_columns(corpus):
        doubt = "has columns, as a log or an edge list does"
    else:
        return corpus
    raise ValueError(
        f"{path} {doubt}. Say what it holds, with --format log, edges or sequences "
        "(in Python: read_events, ItemGraph.from_edges or LineSentence). A bare log needs header= too"
    )


def _forms_columns(corpus: Sequences) -> bool:
    """Tell whether nearly all lines are pairs, or are equally long with a place for another kind of value."""
    lengths = np.diff(corpus.offsets)
    width = int(np.bincount(lengths, minlength=1).argmax())
    usual = lengths == width  # A title or a cut line does not make a table sequences.
    if len(lengths) < 5 or width > 32 or usual.mean() < 0.9:
        return False
    tokens = corpus.tokens[usual.repeat(lengths)]
    totals = np.bincount(tokens)
    n_ids = np.count_nonzero(totals)
    if width <= 2:
        return bool(n_ids > width)
    columns, repeated = tokens.reshape(-1, width).T, 1 - n_ids / len(tokens)
    # In sequences, the ids that recur do so in every place. Times, ratings and users keep to their own.
    counts = (np.bincount(column, minlength=len(totals)) for column in columns)
    shared = min((totals - own)[own > 0].sum() for own in counts) / columns[1:].size
    return bool(n_ids > 2 * width and repeated > 0.1 and shared < repeated / (width + 1))


def _encode(blocks: Blocks) -> Sequences:
    index = IdIndex(PackedIds())
    with Spool(np.int32) as tokens, Spool(np.int64) as offsets:
        offsets.append(np.zeros(1))
        last_end = 0
        for ids, ends in blocks:
            ends = ends + tokens.size
            offsets.append(ends[np.diff(ends, prepend=last_end) > 0])
            last_end = ends[-1] if len(ends) else last_end
            tokens.append(index.find(ids, add=True))
        return Sequences(Vocabulary.wrap(index.ids), tokens.array(), offsets.array())


def _as_sequence(sequence: Any) -> list[Any]:
    if type(sequence) is tuple:
        return list(sequence)
    if type(sequence) is np.ndarray and sequence.ndim == 1:
        return as_list(sequence)
    if hasattr(sequence, "as_py"):  # a cell of an Arrow column
        sequence = sequence.as_py()
    if isinstance(sequence, str | bytes | bytearray | Mapping | Set) or not np.iterable(sequence):
        found = f"{type(sequence).__name__} {sequence!r:.80}"
        remedy = ". Split each line into ids first" if isinstance(sequence, str) else ""
        raise TypeError(f"{EXPECTED}, but one sequence is the {found}{remedy}")
    return as_list(sequence)


def _array_blocks(array: NDArray[Any]) -> Blocks:
    length, done = max(array.shape[1], 1), 0
    step = max(BLOCK // length, 1)
    for rows in pieces(array, step):
        for ids in pack(rows.reshape(-1)):
            yield ids, np.arange(length - done % length, len(ids) + 1, length)
            done += len(ids)


def _text_blocks(path: Path) -> Blocks:
    line, rest = 1, b""
    for text in _read_text(path):
        try:
            data = rest + text.encode()
        except UnicodeEncodeError as error:
            raise _not_text(path, line + text.count("\n", 0, error.start)) from None
        if "\0" in text:
            raise _not_text(path, line + text.count("\n", 0, text.index("\0")))
        ids, ends, consumed = pack_words(data)
        # Only the first word can have begun in an earlier block, so only it can be too long.
        if rest and len(data.split(None, 1)[0].decode()) > MAX_ID_CHARACTERS:
            raise ValueError(
                f"{path}, line {line}: an id is longer than {MAX_ID_CHARACTERS:,} characters. "
                "Separate ids with spaces or tabs"
            )
        yield ids, ends
        line, rest = line + len(ends), data[consumed:]


def _not_text(path: Path, line: int) -> ValueError:
    return ValueError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8, plain or gzip")


def _read_text(path: Path) -> Iterator[str]:
    """Yield a file's text in pieces. Bytes that are not UTF-8 come as surrogates, to be placed by line."""
    with open_bytes(path) as raw, io.TextIOWrapper(raw, "utf-8", "surrogateescape") as file:  # type: ignore[type-var]
        while text := file.read(MAX_ID_CHARACTERS):
            yield text.replace("\ufeff", "")  # joined files have byte-order marks in the middle too
    yield "\n"
