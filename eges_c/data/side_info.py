"""Each item's field values, as integer codes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from eges_c._util.arrays import Mask, Offsets, Rows, inserted, rows_or_zeros
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged, are_offsets, offsets_of, owners_of
from eges_c._util.storage import checked, nested, section
from eges_c.data.codebook import SKETCH, Codebook, Sketches
from eges_c.data.columns import ItemTable, object_column
from eges_c.data.encoding import centres_of, sketched, values_of
from eges_c.data.fields import Field
from eges_c.data.names import fold
from eges_c.data.vector_cells import VectorFields
from eges_c.data.vocabulary import Key, Vocabulary


@dataclass(frozen=True, eq=False, repr=False)
class SideInfo:
    """Item r holds `codes[offsets[r]:offsets[r + 1]]`, distinct and ascending, and so grouped by field.

    A value's code is its field's start plus its row in that field's vocabulary.
    """

    items: Vocabulary
    fields: tuple[Field, ...]
    values: tuple[Vocabulary, ...]
    offsets: Offsets
    codes: Rows
    sketches: dict[str, Sketches] = dataclasses.field(default_factory=dict)  # by vector field, a row an item
    raw: ItemTable | None = None  # Kept by read_items, so that a model can apply its own rules.
    stated: Mask | None = None  # [items, fields]: which cells were given, empty or not. None means all.

    @classmethod
    def empty(cls) -> "SideInfo":
        return cls(Vocabulary(), (), (), np.zeros(1, np.int64), np.empty(0, np.int32))

    @classmethod
    def build(cls, item_table: ItemTable, fields: Sequence[Field]) -> "SideInfo":
        """Apply one rule to each column. An item may have several rows, as long as they agree."""
        items, owners, columns = item_table
        _check_names([field.name for field in fields])
        values: list[Vocabulary] = []
        pairs, sketches = [], {}
        for field, column in zip(fields, columns, strict=True):
            if field.codebook:
                sketches[field.name] = sketched(field.codebook, column, item_table)
                vocabulary, rows, picks = centres_of(field.codebook, sketches[field.name], owners)
            else:
                vocabulary, rows, picks = values_of(field, column)
            pairs.append(_pairs(rows, picks + sum(map(len, values))))
            values.append(vocabulary)
        side = cls(items, tuple(fields), tuple(values), *_group(pairs, len(owners)), sketches)
        return side if len(owners) == len(items) else side._without_repeats(owners)

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        fields = (f"{f.name} ({len(v):,})" for f, v in zip(self.fields, self.values, strict=True))
        return f"<SideInfo of {len(self):,} items: {', '.join(fields) or 'no fields'}>"

    @lazy
    def field_starts(self) -> Offsets:
        return offsets_of(list(map(len, self.values)))

    @lazy
    def field_of(self) -> Rows:
        """The field of each code."""
        return owners_of(self.field_starts)

    @lazy
    def n_holders(self) -> Offsets:
        """How many items have each value."""
        return np.bincount(self.codes, minlength=self.n_values)

    @property
    def held(self) -> Ragged:
        """Each item's codes."""
        return Ragged(self.offsets, self.codes)

    @property
    def n_values(self) -> int:
        return int(self.field_starts[-1])

    def list_lengths(self) -> Rows:
        """Return, for each of `codes`, how many values its item has in that field."""
        fields, begins = self.field_of[self.codes], np.zeros(len(self.codes) + 1, np.bool_)
        begins[1:-1] = fields[1:] != fields[:-1]
        begins[self.offsets] = True
        lengths = np.diff(np.flatnonzero(begins).astype(np.int32 if len(begins) < 2**31 else np.int64))
        return lengths.astype(np.int32, copy=False).repeat(lengths)

    def find_field(self, name: object) -> int | None:
        """Return a field's position. Case and spacing count only where they tell two fields apart."""
        for spell in (str, fold):
            names = [spell(field.name) for field in self.fields]
            if names.count(spell(name)) == 1:
                return names.index(spell(name))
        return None

    def field_position(self, name: object) -> int:
        if (at := self.find_field(name)) is None:
            known = ", ".join(repr(field.name) for field in self.fields) or "none"
            raise ValueError(f"there is no field {name!r}; the fields are: {known}")
        return at

    def value_position(self, name: object) -> int:
        """Return the position of a field whose values are to be compared."""
        if self.fields[at := self.field_position(name)].codebook:
            raise ValueError(
                f"field {name!r} holds vectors, which have no values to compare: name another field"
            )
        return at

    def rule(self, name: str) -> Field | None:
        """Return a field's rule. An empty column has none yet."""
        at = self.find_field(name)
        return self.fields[at] if at is not None and len(self.values[at]) else None

    def vector_fields(self) -> VectorFields:
        """Tell a reader which of these fields hold vectors, and which do not."""
        rules = [field for field, values in zip(self.fields, self.values, strict=True) if len(values)]
        asked = {fold(field.name): field.codebook.n_dimensions for field in rules if field.codebook}
        return VectorFields({**asked}, {fold(field.name) for field in rules} - asked.keys())

    def select(self, items: Vocabulary) -> "SideInfo":
        """Align to exactly these items, and keep the values that they use, in order of first use."""
        rows = self.items.rows(items)
        offsets, codes = self.held.take(rows)
        first_use = np.full(self.n_values, len(codes), np.int64)
        np.minimum.at(first_use, codes, np.arange(len(codes)))
        renumbered = np.empty(self.n_values, np.int32)
        values: list[Vocabulary] = []
        for start, vocabulary in zip(self.field_starts, self.values, strict=False):
            uses = first_use[start : start + len(vocabulary)]
            order = np.argsort(uses)[: np.count_nonzero(uses < len(codes))].astype(np.int32)
            renumbered[start + order] = np.arange(len(order)) + sum(map(len, values))
            values.append(vocabulary.take(order))
        pairs = _pairs(owners_of(offsets), renumbered[codes])
        sketches = {name: rows_or_zeros(table, rows) for name, table in self.sketches.items()}
        return SideInfo(items, self.fields, tuple(values), *_group([pairs], len(items)), sketches)

    def merged(self, newer: "SideInfo") -> "SideInfo":
        """Let the cells that `newer` states replace these. New items, fields and values follow the old."""
        wide, items = self.widened(newer), self.items.union(newer.items)
        given, rows = newer.coded_like(wide), items.rows(newer.items)
        stated = np.zeros((len(newer), len(wide.fields)), np.bool_)
        places = [wide.field_position(field.name) for field in newer.fields]
        stated[:, places] = True if newer.stated is None else newer.stated
        old = wide.held.take(np.where(rows < len(self), rows, -1))
        old = old.keep(~stated[old.owners, wide.field_of[old.values]])
        # Sorting needs doing only for the newer items: the old codes keep their order.
        changed = _group([_pairs(old.owners, old.values), _pairs(given.held.owners, given.codes)], len(newer))
        sources = np.arange(len(items), dtype=np.int32)
        sources[rows] = len(self) + np.arange(len(newer))
        held, sketches = wide.held.inserted(len(self), Ragged(*changed)).take(sources), {}
        for name, table in wide.sketches.items():
            sketches[name] = np.pad(table, ((0, len(items) - len(self)), (0, 0)))
            replaced = stated[:, wide.field_position(name)]
            sketches[name][rows[replaced]] = given.sketches[name][replaced]
        return SideInfo(items, wide.fields, wide.values, *held, sketches)

    def inserted(self, at: int, new: "SideInfo", items: Vocabulary) -> "SideInfo":
        """Put new items before row `at`, at little cost. `items` are all of them, in their new order."""
        wide = self.widened(new)
        new = new.coded_like(wide)
        sketches = {name: inserted(table, at, new.sketches[name]) for name, table in wide.sketches.items()}
        side = SideInfo(items, wide.fields, wide.values, *wide.held.inserted(at, new.held), sketches)
        vars(side)["n_holders"] = holders = new.n_holders.copy()
        holders[self.codes_in(wide)] += self.n_holders
        return side

    def widened(self, newer: "SideInfo") -> "SideInfo":
        """Return these items, with the fields and values that only `newer` has after their own."""
        fields, values = list(self.fields), list(self.values)
        for field, vocabulary in zip(newer.fields, newer.values, strict=True):
            if (at := self.find_field(field.name)) is None:
                fields.append(field)
                values.append(vocabulary)
            elif not len(values[at]):  # An empty column has not settled its rule.
                fields[at], values[at] = replace(field, name=fields[at].name), vocabulary
            elif replace(field, name=fields[at].name) != fields[at]:
                raise ValueError(
                    f"field {field.name!r} is split or binned in two different ways, "
                    "or holds vectors of two tables"
                )
            elif (values[at].rows(vocabulary) < 0).any():
                values[at] = values[at].union(vocabulary)
        if (tuple(fields), tuple(values)) == (self.fields, self.values):
            return self
        wide = SideInfo(self.items, tuple(fields), tuple(values), self.offsets, self.codes)
        return replace(
            wide, codes=rows_or_zeros(self.codes_in(wide), self.codes), sketches=self._sketches_like(wide)
        )

    def coded_like(self, other: "SideInfo") -> "SideInfo":
        """Return these items in the codes of other side information, which has all their values."""
        held = _group([_pairs(self.held.owners, self.codes_in(other)[self.codes])], len(self))
        return SideInfo(self.items, other.fields, other.values, *held, self._sketches_like(other))

    def _sketches_like(self, other: "SideInfo") -> dict[str, Sketches]:
        sketches = {
            field.name: np.zeros((len(self), SKETCH), np.int8) for field in other.fields if field.codebook
        }
        named = {
            other.fields[other.field_position(name)].name: table for name, table in self.sketches.items()
        }
        return {name: named.get(name, blank) for name, blank in sketches.items()}

    def without_vectors(self) -> "SideInfo":
        """Return all that weights need, for which a vector field is a list of centres."""
        return replace(
            self, fields=tuple(replace(field, codebook=None) for field in self.fields), sketches={}
        )

    def with_fields(self, wanted: Mask) -> "SideInfo":
        """Keep the marked fields."""
        if wanted.all():
            return self
        kept = wanted[self.field_of]
        held = self.held.renumbered(np.where(kept, kept.cumsum(dtype=np.int32) - 1, -1))
        fields, values = tuple(compress(self.fields, wanted)), tuple(compress(self.values, wanted))
        stated = None if self.stated is None else self.stated[:, wanted]
        sketches = {field.name: self.sketches[field.name] for field in fields if field.codebook}
        return SideInfo(self.items, fields, values, *held, sketches, stated=stated)

    def codes_in(self, other: "SideInfo") -> Rows:
        """For each of these codes, return other's code for the same field and value, or -1."""
        codes = np.full(self.n_values, -1, np.int32)
        for field, vocabulary, start in zip(self.fields, self.values, self.field_starts, strict=False):
            if (at := other.find_field(field.name)) is not None:
                same = other.values[at] is vocabulary
                rows = np.arange(len(vocabulary)) if same else other.values[at].rows(vocabulary)
                codes[start : start + len(rows)] = np.where(rows < 0, -1, rows + other.field_starts[at])
        return codes

    def having(self, field: str, value: object) -> Mask:
        """Mark the items that have this value, or any in a list. Text that splits needs all its parts."""
        at = self.value_position(field)
        rule, cells = self.fields[at], object_column(field, [value]).cells
        if rule.splits:
            wanted = [parts for parts in map(rule.parts, cells) if parts]
        else:
            wanted = [[whole] for whole in rule.wholes(cells) if whole is not None]
        mask = self._holders(at, [parts[0] for parts in wanted if len(parts) == 1])
        for parts in wanted:
            if len(parts) > 1:
                mask |= np.logical_and.reduce([self._holders(at, [part]) for part in parts])
        return mask

    def describe(self, row: int) -> dict[str, Key | list[Key]]:
        """Return one item's values by field, several of them as a list. Vectors are left out."""
        codes = self.codes[self.offsets[row] : self.offsets[row + 1]]
        groups = np.split(codes, np.searchsorted(codes, self.field_starts[1:]))
        described: dict[str, Key | list[Key]] = {}
        for field, vocabulary, start, group in zip(
            self.fields, self.values, self.field_starts, groups, strict=False
        ):
            if not field.codebook and (values := vocabulary.keys((group - start).astype(np.int32))):
                described[field.name] = values if len(values) > 1 else values[0]
        return described

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays: dict[str, Any] = {"offsets": self.offsets, "codes": self.codes}
        for at, vocabulary in enumerate([self.items, *self.values]):
            arrays |= {f"ids{at}.{name}": array for name, array in vocabulary.to_arrays().items()}
        for at, field in enumerate(self.fields):
            if field.codebook:
                arrays |= nested(
                    f"vectors{at}", field.codebook.to_arrays() | {"sketches": self.sketches[field.name]}
                )
        rules = (
            {key: value for key, value in vars(field).items() if key != "codebook"} for field in self.fields
        )
        return {"fields": list(rules)}, arrays

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: dict[str, Any]) -> "SideInfo":
        """Undo `to_arrays`, checking all that the native loops trust."""
        try:
            vectors = [section(f"vectors{at}", arrays) for at in range(len(meta["fields"]))]
            fields = tuple(map(_stored_field, meta["fields"], vectors))
            items, *values = (
                Vocabulary.from_arrays(
                    {name.partition(".")[2]: a for name, a in arrays.items() if name.startswith(f"ids{at}.")}
                )
                for at in range(len(fields) + 1)
            )
            sketches = {
                field.name: checked(stored, "sketches", np.int8, len(items), SKETCH)
                for field, stored in zip(fields, vectors, strict=True)
                if stored
            }
            side = cls(items, fields, tuple(values), arrays["offsets"], arrays["codes"], sketches)
        except (KeyError, TypeError) as error:
            raise ValueError(f"the stored side information is incomplete: {error}") from error
        _check_names([field.name for field in fields])
        if not side._is_sound():
            raise ValueError("the stored side information is damaged")
        return side

    def _is_sound(self) -> bool:
        offsets, codes = self.offsets, self.codes
        if offsets.dtype != np.int64 or codes.dtype != np.int32 or codes.ndim != 1:
            return False
        if not are_offsets(offsets, len(self), len(codes)):
            return False
        rising = np.ones(len(codes) + 1, np.bool_)
        np.greater(codes[1:], codes[:-1], out=rising[1:-1])
        rising[offsets] = True
        return bool(rising.all() and codes.min(initial=0) >= 0 and codes.max(initial=-1) < self.n_values)

    def _holders(self, field: int, values: list[Key]) -> Mask:
        rows = self.values[field].rows(values)
        wanted = rows[rows >= 0] + int(self.field_starts[field])
        places = np.flatnonzero(np.isin(self.codes, wanted))
        mask = np.zeros(len(self), np.bool_)
        mask[np.searchsorted(self.offsets, places, "right") - 1] = True
        return mask

    def _without_repeats(self, owners: Rows) -> "SideInfo":
        """Keep each item's first row; until then, `offsets` runs over the table's rows."""
        firsts = np.unique(owners, return_index=True)[1].astype(np.int32)
        lengths = self.held.lengths
        clashes = np.flatnonzero(lengths != lengths[firsts[owners]])
        if not len(clashes):
            clashes = self.held.owners[self.held.take(firsts[owners]).values != self.codes]
        if len(clashes):
            owner = int(owners[clashes[0]])
            one, other = self.describe(int(firsts[owner])), self.describe(int(clashes[0]))
            name = next(name for name in one | other if one.get(name) != other.get(name))
            raise ValueError(
                f"item {self.items[owner]!r} is listed twice with different values of {name!r} "
                f"({one.get(name)!r} and {other.get(name)!r}): keep one row an item, and put several values "
                "in a list. The item ids must be in the first column, or be named with read_items(item=...)"
            )
        offsets, codes = self.held.take(firsts)
        return replace(self, offsets=offsets, codes=codes)


def _check_names(names: list[str]) -> None:
    if "item" in names:
        raise ValueError("a field cannot be named 'item', which stands for the item's own vector: rename it")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two fields are named {repeated[0]!r}")


def _stored_field(stored: dict[str, Any], vectors: dict[str, Any]) -> Field:
    separator, edges = stored["separator"], stored["edges"]
    edges = None if edges is None else tuple(sorted(map(float, edges)))
    words = bool(stored["words"])
    every_word = bool(stored.get("every_word", words))  # A model keeps the rule that it was trained with.
    codebook = Codebook.from_arrays(vectors) if vectors else None
    return Field(
        str(stored["name"]), str(separator) if separator else None, words, edges, every_word, codebook
    )


def _pairs(rows: Rows, codes: Rows) -> Offsets:
    """Pack each row and code into one integer, which sorts by row and then by code."""
    pairs = rows.astype(np.int64)
    pairs <<= 32
    pairs |= codes
    return pairs


def _group(parts: list[Offsets], n_rows: int) -> tuple[Offsets, Rows]:
    """Turn packed pairs into each row's distinct, ascending codes. Empties `parts`, to free them early."""
    pairs = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int64), *parts])
    parts.clear()
    pairs.sort()
    if (repeats := pairs[1:] == pairs[:-1]).any():
        pairs = pairs[np.append(True, ~repeats)]
    return np.searchsorted(pairs, np.arange(n_rows + 1, dtype=np.int64) << 32), pairs.astype(np.int32)
