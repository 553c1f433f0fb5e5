"""gensim's reader of text with one sentence a line."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from eges_c._util.atomic import PathLike
from eges_c._util.checks import whole_number
from eges_c._util.compression import open_file


@dataclass
class LineSentence:
    """The first `limit` lines of a UTF-8 file, or of a seekable stream, as lists of words.

    A longer line than `max_sentence_length` comes in several parts.
    """

    source: PathLike | IO[Any]
    max_sentence_length: int = 10_000
    limit: int | None = None

    def __iter__(self) -> Iterator[list[str]]:
        if isinstance(self.source, str | os.PathLike):
            with open_file(Path(self.source).expanduser(), "rt", encoding="utf-8") as file:
                yield from self._sentences(file)
        else:
            self.source.seek(0)
            yield from self._sentences(
                line if isinstance(line, str) else line.decode() for line in self.source
            )

    def _sentences(self, lines: Iterable[str]) -> Iterator[list[str]]:
        step = whole_number("max_sentence_length", self.max_sentence_length, 1)
        for line in islice(lines, self.limit):
            words = line.removeprefix("\ufeff").split()
            for start in range(0, len(words), step):
                yield words[start : start + step]
