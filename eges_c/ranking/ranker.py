"""What a model has learned about ranking, beside its vectors."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from eges_c._native import builds
from eges_c._util.arrays import inserted
from eges_c._util.checks import whole_number
from eges_c._util.storage import Arrays, nested, section, whole_record
from eges_c.counts.events import TimedLog
from eges_c.counts.partners import PartnerTable
from eges_c.counts.trends import Clock, Trends
from eges_c.data.vocabulary import Vocabulary
from eges_c.ranking.network import Network
from eges_c.tuning import Reranking

NEXT, USER = "next", "user"  # the tasks, which each have a network


@dataclass(frozen=True)
class Ranker:
    """Counts for `items`, and networks that weigh them. Under ranking="vectors" it has only trends."""

    items: Vocabulary
    tuning: Reranking
    trends: Trends
    partners: PartnerTable | None
    networks: dict[str, Network] = field(default_factory=dict)  # a task with too few cases has none
    fitted_totals: tuple[float, ...] = ()  # the sums of the trends that the networks were first fitted with
    mean_weight: float | None = None  # of the first log's events, if they had weights

    @classmethod
    def empty(
        cls, items: Vocabulary, clock: Clock, tuning: Reranking, counts_partners: bool, on_disk: bool = False
    ) -> "Ranker":
        partners = PartnerTable.empty(len(items), on_disk) if counts_partners else None
        return cls(items, tuning, Trends.empty(clock, len(items)), partners)

    def aligned(self, items: Vocabulary) -> "Ranker":
        """Return the ranker for these items, in their order."""
        if items is self.items or items == self.items:
            return self
        rows = self.items.rows(items)
        partners = self.partners and self.partners.take(rows)
        return replace(self, items=items, trends=self.trends.take(rows), partners=partners)

    def inserted(self, at: int, items: Vocabulary) -> "Ranker":
        """Return the ranker for these items, of which the new ones stand together from row `at` on."""
        new = Trends.empty(self.trends.clock, len(items) - len(self.items))
        trends = replace(new, counts=inserted(self.trends.counts, at, new.counts))
        partners = self.partners and self.partners.inserted(at, len(new.counts))
        return replace(self, items=items, trends=trends, partners=partners)

    def with_log(self, log: TimedLog, workers: int) -> "Ranker":
        trends = self.trends.with_log(log)
        partners = self.partners and self.partners.with_log(
            log, self.trends.clock, trends, self.tuning, workers
        )
        return replace(self, trends=trends, partners=partners)

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        clock, trends = self.trends.to_arrays()
        arrays = nested("trends", trends) | nested(
            "partners", self.partners.to_arrays() if self.partners else {}
        )
        for task, network in self.networks.items():
            arrays |= nested(task, network.to_arrays())
        scales = {"fitted_totals": self.fitted_totals, "mean_weight": self.mean_weight}
        return {"tuning": asdict(self.tuning), "clock": clock} | scales, arrays

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: Arrays, items: Vocabulary) -> "Ranker":
        tuning, partners = _checked_tuning(meta["tuning"]), section("partners", arrays)
        trends = Trends.from_arrays(meta["clock"], section("trends", arrays), len(items))
        table = PartnerTable.from_arrays(partners, len(items)) if partners else None
        stored = {task: section(task, arrays) for task in (NEXT, USER)}
        networks = {task: Network.from_arrays(parts, tuning) for task, parts in stored.items() if parts}
        return cls(items, tuning, trends, table, networks, tuple(meta["fitted_totals"]), meta["mean_weight"])


def _checked_tuning(stored: dict[str, Any]) -> Reranking:
    """The native loops trust these sizes."""
    tuning = whole_record(Reranking, stored)
    for constant in fields(tuning):
        value = getattr(tuning, constant.name)
        if constant.type is int:
            whole_number(constant.name, value, 0)
        elif isinstance(constant.default, tuple) and len(value) != len(constant.default):
            raise ValueError(f"{constant.name} must have {len(constant.default)} numbers")
    padding = builds.load("eges_c._native.reranking").PADDING
    if not tuning.sampled or tuning.sampled % padding:
        raise ValueError(f"sampled must be a multiple of {padding}")
    return tuning
