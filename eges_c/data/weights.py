"""Everything that training learns, in one table of rows."""

from typing import Any, NamedTuple

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import CACHE_LINE, Floats, Rows, round_up, spans
from eges_c._util.disk_arrays import large_zeros
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged
from eges_c._util.threads import run_jobs
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Vocabulary
from eges_c.settings import Settings

BLOCK = 1 << 14  # rows in one thread's job


class RowLayout(NamedTuple):
    """The columns of a row: its vector and zeros up to `width`, then the optimiser's and attention's state.

    Keeping all state in the row lets threads, machines and files handle it alike.
    """

    width: int
    accumulator: int  # Adagrad's
    logits: int  # where the logit of the item's own row is, with one for each field after it
    stride: int

    @classmethod
    def fastest(cls, vector_size: int, adagrad: bool, n_logits: int) -> "RowLayout":
        """Pad the vector for the processor's registers, and the row to whole cache lines."""
        width = round_up(vector_size, builds.load("eges_c._train").ROW_PADDING)
        n_extras = 1 + n_logits if n_logits else adagrad
        return cls(width, width, width + 1, round_up(width + n_extras, CACHE_LINE // 4))


class Weights:
    """The rows are: the items of `side`, its values, the items' contexts if any, and the shared logits."""

    def __init__(self, side: SideInfo, settings: Settings, on_disk: bool = False) -> None:
        """With `on_disk`, the table and the vectors that are made from it lie in temporary files."""
        self.side, self.settings, self.objective = side, settings, settings.make_objective()
        self.on_disk = on_disk
        self.attends = settings.aggregation == "attention" and bool(side.fields)
        self.n_logits = self.attends * (1 + len(side.fields))
        self.n_learned = self.objective.n_learned(settings.vector_size)
        self.layout = RowLayout.fastest(settings.vector_size, self.objective.adagrad, self.n_logits)
        self.first_value, self.first_context = len(side), len(side) + side.n_values
        self.shape = self.first_context + self.objective.has_contexts * len(side) + 1, self.layout.stride

    @classmethod
    def stored(cls, side: SideInfo, settings: Settings, table: Floats, layout: RowLayout) -> "Weights":
        """Share a saved table, or copy it if this version lays its rows out in another way."""
        weights, shape = cls(side, settings), table.shape
        if shape != (weights.shape[0], layout.stride) or table.dtype != np.float32:
            raise ValueError(f"{weights.shape[0]:,} rows of weights cannot be {table.dtype} of shape {shape}")
        if layout == weights.layout:
            weights.table = table
        else:
            weights._copy_rows(0, np.arange(len(table), dtype=np.int32), table, layout, weights.n_logits)
        return weights

    @lazy
    def table(self) -> Floats:
        return self.zeros(*self.shape)

    def zeros(self, n_rows: int, n_columns: int) -> Floats:
        """Allocate an array that grows with the catalogue, where these weights keep such arrays."""
        return large_zeros((n_rows, n_columns), np.float32, self.on_disk)

    @property
    def n_bytes(self) -> int:
        return 4 * self.shape[0] * self.shape[1]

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
        return self.table[-1, self.layout.logits + 1 : self.layout.logits + self.n_logits]

    def usefulness(self, side: SideInfo) -> Floats:
        """Return the measured weight, up to 1, of each field. A field that came later has 1."""
        return np.exp(np.pad(self.field_logits, (0, len(side.fields) - len(self.field_logits))))

    def copy(self) -> "Weights":
        weights = Weights(self.side, self.settings, self.on_disk)
        weights.table[:] = self.table
        return weights

    def randomise(self, workers: int) -> None:
        table, settings, loops = self.table, self.settings, builds.load("eges_c._native.rows")
        bound = self.objective.start_bound(settings.vector_size)
        seed = int(np.random.SeedSequence(settings.seed).generate_state(1, np.uint64)[0])

        def fill(_: int, rows: slice) -> None:
            loops.randomise(table, rows.start, rows.stop, self.n_learned, bound, seed)
            if self.objective.adagrad:
                table[rows, self.layout.accumulator] = settings.learning.first_accumulator

        run_jobs(fill, spans(self.first_context, BLOCK), workers)

    def inherit(self, older: "Weights") -> None:
        """Take over what `older` learned about the items and values that are still here."""
        items, shared_logits = older.items.rows(self.items), np.zeros(1, np.int32)
        parts = [
            (0, 0, items),
            (self.first_value, older.first_value, self.side.codes_in(older.side)),
            (self.first_context, older.first_context, items[: len(self.contexts)]),
            (self.shape[0] - 1, older.shape[0] - 1, shared_logits),
        ]
        for first, older_first, sources in parts:
            # New fields follow the old, so each logit keeps its place.
            self._copy_rows(first, sources, older.table[older_first:], older.layout, older.n_logits)

    def _copy_rows(self, first: int, sources: Rows, table: Floats, layout: RowLayout, n_logits: int) -> None:
        """Set row `first + i` from `table[sources[i]]`, unless that is -1."""
        runs = [
            (0, 0, self.settings.vector_size),
            (self.layout.accumulator, layout.accumulator, int(self.objective.adagrad)),
            (self.layout.logits, layout.logits, n_logits),
        ]
        for span in spans(len(sources), BLOCK):
            known = span.start + np.flatnonzero(sources[span] >= 0)
            for to, start, count in runs:
                self.table[first + known, to : to + count] = table[sources[known], start : start + count]

    def locate(self, side: SideInfo) -> tuple[Rows, Ragged]:
        """Return each item's own row or -1, and the codes of those of its values that were trained."""
        if side is self.side:
            return np.arange(len(side), dtype=np.int32), side.held
        return self.items.rows(side.items), side.held.renumbered(side.codes_in(self.side))

    def aggregate(self, own: Rows, held: Ragged, workers: int) -> tuple[Floats, Floats]:
        """Return H and |H| for located items."""
        vectors = self.zeros(len(own), self.settings.vector_size)
        norms = np.empty(len(own), np.float32)
        bags = [self._bags(held) for _ in range(min(workers, len(own) // BLOCK + 1))]

        def fill(worker: int, rows: slice) -> None:
            bags[worker].aggregate(own, rows.start, rows.stop, vectors, norms)

        run_jobs(fill, spans(len(own), BLOCK), len(bags))
        return vectors, norms

    def contexts_of(self, own: Rows, held: Ragged) -> Floats:
        """Return Z for located items. A cold one gets the mean, over its values, of their holders' mean Z."""
        if np.array_equal(own, np.arange(len(own))):
            return self.contexts[: len(own)]
        table, width = self.table[self.first_context :], self.layout.width
        contexts = self.zeros(len(own), width)
        for span in spans(len(own), BLOCK):
            contexts[span] = _means(
                self._contexts_by_value, held.take(np.arange(span.start, span.stop)), width
            )
            warm = span.start + np.flatnonzero(own[span] >= 0)
            contexts[warm] = table[own[warm], :width]
        return contexts[:, : self.settings.vector_size]

    @lazy
    def _contexts_by_value(self) -> Floats:
        holders = self.side.held.inverted(self.side.n_values)
        return _means(self.table[self.first_context :], holders, self.layout.width)

    def attention(self, own: Rows, held: Ragged) -> list[list[float]]:
        """Return, for located items, the weight of the own row and then of each field."""
        bags = self._bags(held)
        return [bags.attention(item, row) for item, row in enumerate(own.tolist())]

    def _bags(self, held: Ragged) -> Any:
        return builds.load("eges_c._train").Bags(self, held)


def _means(table: Floats, lists: Ragged, width: int) -> Floats:
    means, lengths = np.zeros((lists.n_lists, width), np.float32), lists.lengths
    shares = np.float32(1) / lengths.repeat(lengths).astype(np.float32)
    builds.load("eges_c._native.rows").add_rows(table, lists, shares, means)
    return means
