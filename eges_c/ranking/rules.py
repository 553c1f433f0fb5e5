"""Which items a list may hold: the rules as users give them, and as one snapshot's arrays."""

import copy
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from eges_c._util.arrays import Mask, Rows
from eges_c._util.checks import whole_number
from eges_c._util.lazy import lazy
from eges_c.data.vocabulary import Keys, Vocabulary, as_keys
from eges_c.ranking.field_rules import FieldRules
from eges_c.ranking.snapshot import Snapshot

Fields = str | Iterable[str] | None
ID_LISTS = "candidates", "exclude"


class RuleOptions(TypedDict, total=False):
    """docs/rules.md explains each."""

    candidates: Keys | None
    exclude: Keys | None
    where: Mapping[str, Any] | None
    same: Fields
    different: Fields
    max_per: Mapping[str, int] | None
    min_events: int
    new_slots: int


NAMES = tuple(RuleOptions.__annotations__)


@dataclass(frozen=True)
class IndexedRules:
    """Masks run over the catalogue, and mark only served items."""

    passing: Mask  # the rules that hold for all lists alike, but for `min_events`
    allowed: Mask  # and that one too
    warm: Mask
    fields: FieldRules | None = None
    new_slots: int = 0
    given: tuple[RuleOptions, ...] = ()

    @classmethod
    def none(cls, snapshot: Snapshot) -> "IndexedRules":
        served = np.arange(len(snapshot.catalogue)) < len(snapshot.warm)
        return cls(served, served, snapshot.warm)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"given": ()}  # which may hold a generator, and which no search needs

    @lazy
    def rows(self) -> Rows | None:
        """The allowed rows, or None for all."""
        rows = np.flatnonzero(self.allowed).astype(np.int32)
        return None if len(rows) == len(self.warm) else rows

    @lazy
    def cold(self) -> tuple[Mask, Rows]:
        """The items that may take a new slot. They cannot have events yet, so none are asked of them."""
        mask = self.passing.copy()
        mask[: len(self.warm)] &= ~self.warm
        return mask, np.flatnonzero(mask).astype(np.int32)

    @property
    def listable(self) -> Mask:
        return self.allowed | self.cold[0] if self.new_slots else self.allowed

    @lazy
    def n_listable(self) -> int:
        """A bound on the length of a list."""
        return int(np.count_nonzero(self.listable))

    @property
    def kind(self) -> dict[str, Any]:
        """The rules without their ids, which change from day to day."""
        given = {
            name: value for options in self.given for name, value in options.items() if value is not None
        }
        return given | {name: name in given for name in ID_LISTS}

    def adding(self, snapshot: Snapshot, options: RuleOptions) -> "IndexedRules":
        """Return rules under which both these and the options hold."""
        if unknown := options.keys() - NAMES:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the rules are {', '.join(NAMES)}")
        side, candidates = snapshot.catalogue.side, options.get("candidates")
        where, max_per = _mapping(options, "where"), _mapping(options, "max_per")
        passes = np.full(len(side) + 1, candidates is None)  # unknown ids land in the last place
        for keys, verdict in (candidates, True), (options.get("exclude"), False):
            if keys is not None:
                passes[side.items.rows(keys if isinstance(keys, Vocabulary) else as_keys(keys))] = verdict
        for name, value in where.items():
            passes[:-1] &= side.having(name, value)
        allowed = self.allowed & passes[:-1]
        if least := whole_number("min_events", options.get("min_events", 0), 0):
            allowed &= snapshot.catalogue.counts >= least
        same, different = (
            set(map(side.value_position, _names(options, name))) for name in ("same", "different")
        )
        caps = {
            side.value_position(name): whole_number(f"max_per[{name!r}]", n, 1) for name, n in max_per.items()
        }
        fields = (
            FieldRules.of(side, same, different, caps, self.fields)
            if same or different or caps
            else self.fields
        )
        slots = max(self.new_slots, whole_number("new_slots", options.get("new_slots", 0), 0))
        return IndexedRules(
            self.passing & passes[:-1], allowed, self.warm, fields, slots, (*self.given, options)
        )


@dataclass(eq=False)
class Rules:
    """What `model.rules(...)` returns. They are indexed once, and again whenever the model has changed."""

    options: RuleOptions
    _indexed: tuple[weakref.ref[Snapshot], IndexedRules] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, options: RuleOptions) -> "Rules":
        """Copy the options, so that a generator is read once and later edits to a list change nothing."""
        kept: Any = dict(options)
        for name, value in options.items():
            if name in ID_LISTS and value is not None:
                kept[name] = Vocabulary.encode(as_keys(kept[name]))[0]
            elif name in ("same", "different"):
                kept[name] = _names(options, name)
            elif name in ("where", "max_per"):
                kept[name] = copy.deepcopy(dict(_mapping(options, name)))
        return cls(kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rules, (self.options,)

    def indexed(self, snapshot: Snapshot) -> IndexedRules:
        known = self._indexed
        if known is None or known[0]() is not snapshot:
            known = self._indexed = weakref.ref(snapshot), _unruled(snapshot).adding(snapshot, self.options)
        return known[1]


_NONE: weakref.WeakKeyDictionary[Snapshot, IndexedRules] = weakref.WeakKeyDictionary()


def _unruled(snapshot: Snapshot) -> IndexedRules:
    return _NONE.get(snapshot) or _NONE.setdefault(snapshot, IndexedRules.none(snapshot))


def indexed_rules(snapshot: Snapshot, rules: Rules | None, options: RuleOptions) -> IndexedRules:
    """Return what a query's `rules=` and its keywords come to."""
    if not isinstance(rules, Rules | None):
        raise TypeError(f"rules must come from model.rules(...), not {rules!r:.80}")
    indexed = _unruled(snapshot) if rules is None else rules.indexed(snapshot)
    return indexed.adding(snapshot, options) if options else indexed


def _mapping(options: RuleOptions, name: str) -> Mapping[str, Any]:
    if not isinstance(given := options.get(name), Mapping | None):
        example = "{'category': 'shoes'}" if name == "where" else "{'brand': 2}"
        raise TypeError(f"{name} is a dict such as {example}, not {given!r}")
    return given or {}


def _names(options: RuleOptions, name: str) -> list[str]:
    if isinstance(given := options.get(name), Mapping) or not isinstance(given, Iterable | None):
        raise TypeError(f"same and different name a field or a list of fields, not {given!r}")
    return [given] if isinstance(given, str) else list(() if given is None else given)
