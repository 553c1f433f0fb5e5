"""Each item's field values, as integer codes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from eges_c._util.arrays import Mask, Offsets, Rows, rows_or_zeros
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged, are_offsets, offsets_of, owners_of, packed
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
            pairs.append(packed(rows, picks + sum(map(len, values))))
            values.append(vocabulary)
        side = cls(items, tuple(fields), tuple(values), *Ragged.grouped(pairs, len(owners)), sketches)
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
        pairs = packed(owners_of(offsets), renumbered[codes])
        sketches = {name: rows_or_zeros(table, rows) for name, table in self.sketches.items()}
        return SideInfo(items, self.fields, tuple(values), *Ragged.grouped([pairs], len(items)), sketches)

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
