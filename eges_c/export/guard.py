"""Keep a good table from being replaced by a far poorer one of the same kind.

A CSV file has no room for the options that made it. So each export leaves them, with the table's figures,
in a hidden file beside it, and the next one needs no pass over the old table.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eges_c._util.arrays import Floats, Rows
from eges_c._util.atomic import PathLike, replacing

Block = tuple[Any, Rows, Floats]  # whose lists they are, the listed items padded with -1, and the scores


class Figures(NamedTuple):
    rows: float
    listed: float  # distinct items
    traffic: float  # the share of all traffic that goes to those

    def __str__(self) -> str:
        return f"{self.rows:,} rows, which list {self.listed:,} items with {self.traffic:.0%} of the traffic"


# A table must keep these shares of the old figures. Rows get more room, since a day's users vary.
LEAST_KEPT = Figures(rows=1 / 2, listed=2 / 3, traffic=2 / 3)


@contextmanager
def guarded(
    path: PathLike, kind: Mapping[str, Any], traffic: Floats, force: bool
) -> Iterator[Callable[[Iterable[Block]], Iterator[Block]]]:
    """Give a function to pass the blocks through. It raises after the last, while the old file is in place.

    `kind` holds the options that change a table on purpose. For a list of ids it says only whether one was
    given. `traffic` has an entry for each item that may be listed.
    """
    target = Path(path).expanduser().resolve()
    record = target.with_name(f".{target.name[-200:]}.json")
    options = _plain({name: value for name, value in kind.items() if value})
    old = _recorded(record, options) if target.exists() and not force else None
    new = Figures(0, 0, 0)

    def watch(blocks: Iterable[Block]) -> Iterator[Block]:
        nonlocal new
        n_rows, listed = 0, np.zeros(len(traffic), np.bool_)
        for block in blocks:
            items = block[1][block[1] >= 0]
            n_rows, listed[items] = n_rows + len(items), True
            yield block
        new = Figures(n_rows, int(listed.sum()), float(traffic[listed].sum() / (traffic.sum() or 1)))
        if old and np.less(new, np.multiply(old, LEAST_KEPT)).any():
            raise ValueError(
                f"the new table has {new}, and the last one at {path} had {old}. "
                "Is a list of ids or the log cut short? To replace the table all the same, use force=True"
            )

    yield watch
    with replacing(record) as draft:
        draft.write_text(json.dumps({"options": options, "figures": new._asdict()}))


def _recorded(record: Path, options: Any) -> Figures | None:
    """Return the last table's figures, if it is known to have had these options."""
    with suppress(FileNotFoundError, LookupError, TypeError, ValueError):
        last = json.loads(record.read_bytes())
        if last["options"] == options:
            return Figures(**last["figures"])
    return None


def _plain(value: Any) -> Any:
    """Spell an option in JSON, alike in every run, and alike for one value and for a list of it."""
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    return sorted(map(str, value)) if isinstance(value, Set) else list(map(str, value))
