"""Choose and weigh a log's actions."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from eges_c._util.arrays import Floats, Mask, Rows
from eges_c.data import names
from eges_c.tables.table import Encoder

_LISTED = 30
# Actions that undo another, and those that only say what the shop showed.
_NO_INTEREST = re.compile(
    r"\b(cancel(l?ed|l?ation)?|return(ed)?|refund(ed)?|adjust(ed|ment)?|remove(d|from\w+)?|deleted?|void(ed)?"
    r"|chargeback|dislike|un(like|save|follow|favou?rite))s?\b"
    r"|^(?!.*click).*(impression|\bexpos(ure|ed?)|\bshown\b|view item list|list viewed|view promotion|曝光)"
)


def _plain(action: object) -> str:
    return unicodedata.normalize("NFKC", str(action))


def _key(action: object) -> str:
    return names.fold(_plain(action))


def keeps_all(actions: Sequence[str] | None) -> bool:
    return actions is not None and set(map(_key, actions)) == {"all"}


class Actions:
    """Judges each action once, as its code first appears, and counts its rows."""

    def __init__(self, chosen: Sequence[str] | None, weights: Mapping[str, float]) -> None:
        self.encoder = Encoder()
        self._chosen, self._given_weights = chosen, weights
        self._names: list[str] = []
        self._wanted, self._weights = np.empty(0, np.bool_), np.empty(0, np.float32)
        self._counts: Counter[int] = Counter()

    def judge(self, codes: Rows, keep: Mask) -> tuple[Mask, Floats]:
        """Return which rows are wanted, and their weights. Only the rows in `keep` are counted."""
        seen = self.encoder.vocabulary
        if new := list(map(str, seen.keys(range(len(self._names), len(seen))))):
            weights = {_key(action): weight for action, weight in self._given_weights.items()}
            self._names += new
            self._wanted = np.append(self._wanted, list(map(self._wants, new)))
            self._weights = np.append(self._weights, [np.float32(weights.get(_key(name), 1)) for name in new])
        counts = np.bincount(codes[keep])
        self._counts.update({int(code): int(counts[code]) for code in np.flatnonzero(counts)})
        return self._wanted[codes], self._weights[codes]

    def counts(self, wanted: bool) -> dict[str, int]:
        """Return the rows of the commonest actions that were kept, or dropped. "..." sums up the rest."""
        own = [(self._names[at], count) for at, count in self._counts.items() if self._wanted[at] == wanted]
        own.sort(key=lambda pair: (-pair[1], pair[0]))
        rest = sum(count for _, count in own[_LISTED:])
        return dict(own[:_LISTED]) | ({"...": rest} if rest else {})

    def warn_of_idle_weights(self) -> None:
        """A misspelt name must be noticed, but a quiet day's log may well lack an action."""
        kept = {_key(name) for name, wanted in zip(self._names, self._wanted, strict=True) if wanted}
        if idle := [name for name in self._given_weights if _key(name) not in kept]:
            warnings.warn(
                f"action_weights names {names.listing(idle)}, which no event has. "
                f"The actions kept are: {names.listing(list(self.counts(True)))}",
                stacklevel=2,
            )

    def _wants(self, action: str) -> bool:
        if self._chosen is None:
            return not _NO_INTEREST.search(names.words(_plain(action)))
        return keeps_all(self._chosen) or _key(action) in map(_key, self._chosen)
