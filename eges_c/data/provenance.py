"""What a model remembers of how it was made."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Doubles, Offsets
from eges_c._util.storage import Arrays, nested, section
from eges_c.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Reading:
    """How an input was read."""

    form: str  # "log", "sequences", "edges", "undirected-edges" or "items"
    options: dict[str, Any] = field(default_factory=dict)  # the reader's arguments, as JSON
    queried: bool = False  # through a query, which is code and so is never stored
    given: list[str] = field(default_factory=list)  # the options that the user named, and no reader chose


@dataclass(frozen=True)
class Lineage:
    """The logs behind a model, for people to read. A source is a bare name, and None for data in memory."""

    source: str | None = None
    first_time: int | None = None  # microseconds since 1970, or None without real times
    last_time: int | None = None
    updates: int = 0  # those that brought new events
    last_source: str | None = None  # of the last such update

    def followed_by(self, later: "Lineage") -> "Lineage":
        times = [
            t for t in (self.first_time, self.last_time, later.first_time, later.last_time) if t is not None
        ]
        # Nothing says when a first log without times began.
        first = None if self.first_time is None else min(times)
        return Lineage(self.source, first, max(times, default=None), self.updates + 1, later.source)


@dataclass(frozen=True)
class Provenance:
    """The defaults describe a model of which nothing is known, such as one from format 1."""

    log: Reading | None = None
    table: Reading | None = None
    walks: dict[str, Any] | None = None  # the arguments of `ItemGraph.walks`
    absorbed: Offsets = field(default_factory=lambda: np.empty(0, np.int64))  # see `log_marks`
    retired: Vocabulary = field(default_factory=Vocabulary)
    field_evidence: Doubles | None = None  # see `field_logits`
    lineage: Lineage | None = None

    def adopting(self, later: "Provenance") -> "Provenance":
        """Learn how inputs are read from a later one, where that is not known yet."""
        return replace(
            self, log=self.log or later.log, table=self.table or later.table, walks=self.walks or later.walks
        )

    def absorbing(self, marks: Offsets) -> "Provenance":
        return replace(self, absorbed=np.union1d(self.absorbed, marks))

    def followed_by(self, later: "Provenance") -> "Provenance":
        """Count an update. A lineage whose start is unknown stays unknown."""
        return replace(self, lineage=self.lineage and self.lineage.followed_by(later.lineage or Lineage()))

    def retiring(self, ids: Vocabulary) -> "Provenance":
        return replace(self, retired=self.retired.union(ids))

    def restoring(self, ids: Vocabulary) -> "Provenance":
        return replace(self, retired=self.retired.take(np.flatnonzero(ids.rows(self.retired) < 0)))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        meta = {
            "log": self.log and asdict(self.log),
            "table": self.table and asdict(self.table),
            "walks": self.walks,
            "lineage": self.lineage and asdict(self.lineage),
        }
        arrays: Arrays = {"absorbed": self.absorbed, **nested("retired", self.retired.to_arrays())}
        return meta, arrays | ({} if self.field_evidence is None else {"field_evidence": self.field_evidence})

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: Arrays) -> "Provenance":
        log, table = (meta[name] and Reading(**meta[name]) for name in ("log", "table"))
        retired = Vocabulary.from_arrays(section("retired", arrays))
        lineage = Lineage(**meta["lineage"]) if meta.get("lineage") else None
        return cls(
            log, table, meta["walks"], arrays["absorbed"], retired, arrays.get("field_evidence"), lineage
        )
