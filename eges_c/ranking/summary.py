"""What a model holds, in figures."""

from dataclasses import dataclass

import numpy as np

from eges_c.ranking.snapshot import Snapshot


@dataclass(frozen=True)
class ModelSummary:
    kind: str  # BGE, GES or EGES
    objective: str
    vector_size: int
    events: int
    warm_items: int  # have a trained row of their own
    cold_items: int  # are served from side information alone
    unserved_items: int  # were seen only alone or too rarely, and have no trained value
    items_with_side_info: int
    fields: dict[str, int]  # the trained values of each
    losses: list[float]
    ranked_tasks: list[str]  # of "next" and "user", those whose lists a learned ranker orders

    @classmethod
    def of(cls, snapshot: Snapshot) -> "ModelSummary":
        weights, catalogue, n_warm = snapshot.weights, snapshot.catalogue, int(snapshot.warm.sum())
        return cls(
            "EGES" if weights.attends else "GES" if weights.side.fields else "BGE",
            weights.settings.objective,
            weights.settings.vector_size,
            round(float(catalogue.counts.sum(dtype=float))),
            n_warm,
            len(snapshot.items) - n_warm,
            len(catalogue) - len(snapshot.items),
            int(np.count_nonzero(catalogue.side.held.lengths)),
            {f.name: len(values) for f, values in zip(weights.side.fields, weights.side.values, strict=True)},
            list(snapshot.losses),
            sorted(snapshot.ranker.networks) if snapshot.ranker else [],
        )

    def __str__(self) -> str:
        averaged = ", all weighted alike" * (self.kind == "GES")
        fields = ", ".join(f"{name} ({count:,} values)" for name, count in self.fields.items())
        lines = [
            f"Model of {self.events:,} events: {self.objective} objective, {self.vector_size} dimensions",
            f"items: {self.warm_items:,} warm, {self.cold_items:,} cold, "
            f"{self.unserved_items:,} not served (no pair and no known value)",
            f"side information: {self.items_with_side_info:,} items; {fields or 'no fields'}{averaged}",
        ]
        if self.losses:
            lines.append(
                f"loss: {self.losses[0]:.3f} to {self.losses[-1]:.3f} over {len(self.losses)} epoch(s)"
            )
        return "\n".join(lines)
