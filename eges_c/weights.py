"""Everything that training learns, in one table of rows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eges_c import native
from eges_c._rows import mean_rows, randomise
from eges_c.arrays import Floats, Offsets, Rows
from eges_c.settings import Settings
from eges_c.side_info import SideInfo
from eges_c.threads import run_jobs
from eges_c.vocabulary import Vocabulary

LINE = 16  # floats in a cache line
BLOCK = 1 << 14  # rows in one thread's job
FIRST_ACCUMULATOR = 1e-3


class Members(NamedTuple):
    """Item i has the trained values `codes[offsets[i]:offsets[i + 1]]`, grouped by field."""

    offsets: Offsets
    codes: Rows

    @classmethod
    def among(cls, offsets: Offsets, codes: Rows) -> "Members":
        """Leave out the codes that are -1."""
        return cls(offsets - np.searchsorted(np.flatnonzero(codes < 0), offsets), codes[codes >= 0])

    @property
    def longest(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))


class Weights:
    """The rows are: the items of `side`, its values, under "dot" the items' contexts, and the shared logits.

    A row is a vector padded to `width`, then its Adagrad accumulator and logits where the model has them.
    Keeping those in the row lets threads, machines and files handle all state alike.
    """

    def __init__(self, side: SideInfo, settings: Settings, table: Floats | None = None) -> None:
        self.side, self.settings = side, settings
        self.attends = settings.aggregation == "attention" and bool(side.fields)
        self.width = _round_up(settings.vector_size, native.load("_train").ROW_PADDING)
        self.first_value = len(side)
        self.first_context = len(side) + side.n_values
        self.field_of = np.repeat(np.arange(len(side.fields), dtype=np.int32) + 1, np.diff(side.field_starts))
        extras = 2 + len(side.fields) if self.attends else settings.cosine
        n_rows = self.first_context + (0 if settings.cosine else len(side)) + 1
        self.shape = n_rows, _round_up(self.width + extras, LINE)
        if table is not None:
            if table.shape != self.shape or table.dtype != np.float32 or not table.flags.c_contiguous:
                raise ValueError(f"the weights should be float32 of shape {self.shape}, not {table.shape}")
            self.table = table

    @cached_property
    def table(self) -> Floats:
        spare = np.zeros(self.shape[0] * self.shape[1] + LINE, np.float32)
        start = -spare.ctypes.data // 4 % LINE
        return spare[start : start - LINE].reshape(self.shape)

    @cached_property
    def members(self) -> Members:
        return Members(self.side.offsets, self.side.codes)

    @property
    def items(self) -> Vocabulary:
        return self.side.items

    @property
    def own_rows(self) -> Floats:
        return self.table[: self.first_value, : self.settings.vector_size]

    @property
    def contexts(self) -> Floats:
        return self.table[self.first_context : -1, : self.settings.vector_size]

    @property
    def field_logits(self) -> Floats:
        """The part of each field's logit that all items share. It is measured, not trained."""
        return self.table[-1, self.width + 2 :][: len(self.side.fields)]

    @property
    def has_evidence_axis(self) -> bool:
        return self.settings.cosine and self.settings.vector_size >= 16

    @property
    def n_learned(self) -> int:
        """How many coordinates training moves. Those that start at zero in every row stay there."""
        return self.settings.vector_size - self.has_evidence_axis

    def randomise(self, workers: int) -> None:
        table, settings = self.table, self.settings
        bound = (10 if settings.cosine else 1) / settings.vector_size
        seed = int(np.random.SeedSequence(settings.seed).generate_state(1, np.uint64)[0])

        def fill(_: int, span: tuple[int, int]) -> None:
            randomise(table, *span, self.n_learned, bound, seed)
            if settings.cosine:
                table[slice(*span), self.width] = FIRST_ACCUMULATOR

        run_jobs(fill, _blocks(self.first_context), workers)

    def inherit(self, older: "Weights") -> None:
        """Take over what `older` learned about the items and values that are still here."""
        items, values = older.items.rows(self.items), self.side.codes_in(older.side)
        parts = [(items, 0, 0), (values, self.first_value, older.first_value)]
        if not self.settings.cosine:
            parts.append((items, self.first_context, older.first_context))
        parts.append((np.zeros(1, np.int32), self.shape[0] - 1, older.shape[0] - 1))
        columns = min(self.shape[1], older.shape[1])  # new fields follow the old, so logits keep their place
        for sources, first, older_first in parts:
            for start, stop in _blocks(len(sources)):
                known = start + np.flatnonzero(sources[start:stop] >= 0)
                self.table[first + known, :columns] = older.table[older_first + sources[known], :columns]

    def locate(self, side: SideInfo) -> tuple[Rows, Members]:
        """Return each item's own row or -1, and those of its values that were trained."""
        if side is self.side:
            return np.arange(len(side), dtype=np.int32), self.members
        return self.items.rows(side.items), Members.among(side.offsets, side.codes_in(self.side)[side.codes])

    def aggregate(self, own: Rows, members: Members, workers: int) -> tuple[Floats, Floats]:
        """Return H and |H| for located items."""
        vectors = np.empty((len(own), self.settings.vector_size), np.float32)
        norms = np.empty(len(own), np.float32)
        bags = [self._bags(members) for _ in range(min(workers, len(own) // BLOCK + 1))]
        run_jobs(
            lambda worker, span: bags[worker].aggregate(own, *span, vectors, norms),
            _blocks(len(own)),
            len(bags),
        )
        return vectors, norms

    def contexts_of(self, own: Rows, members: Members) -> Floats:
        """Return Z for located items. A cold one gets the mean, over its values, of their holders' mean Z."""
        if np.array_equal(own, np.arange(len(own))):
            return self.contexts[: len(own)]
        holders = np.repeat(np.arange(len(self.side), dtype=np.int32), np.diff(self.side.offsets))
        starts = np.append(0, np.bincount(self.side.codes, minlength=self.side.n_values).cumsum())
        by_value = mean_rows(
            self.table[self.first_context :], starts, holders[self.side.codes.argsort()], self.width
        )
        contexts: Floats = mean_rows(by_value, members.offsets[: len(own) + 1], members.codes, self.width)
        for start, stop in _blocks(len(own)):
            warm = start + np.flatnonzero(own[start:stop] >= 0)
            contexts[warm] = self.table[self.first_context + own[warm], : self.width]
        return contexts[:, : self.settings.vector_size]

    def attention(self, own: Rows, members: Members) -> list[list[float]]:
        """Return, for located items, the weight of the own row and then of each field."""
        bags = self._bags(members)
        return [bags.attention(item, row) for item, row in enumerate(own.tolist())]

    def _bags(self, members: Members) -> Any:
        return native.load("_train").Bags(self, members)


def _blocks(count: int) -> list[tuple[int, int]]:
    return [(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
