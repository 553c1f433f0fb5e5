"""What an evaluation was made from, so that it is never shown as that of another model."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from eges_c.data.corpus import Corpus
from eges_c.ranking.recommender import Recommender

SETTINGS = (
    *("objective", "aggregation", "on_walks", "vector_size", "window", "shrink_windows"),
    *("sample", "ns_exponent", "min_count", "ranking"),
)
SIZED_SETTINGS = ("epochs", "negative", "alpha", "min_alpha")  # unless given, these follow the log's size
BUSIEST = 100  # items that stand for the log
# A model of the same log has these shares at least. Items retire, and daily logs are cut up differently.
KNOWN_ITEMS, AGREEING_ITEMS, SEEN_EVENTS = 1 / 4, 2 / 3, 0.9


@dataclass(frozen=True)
class Subject:
    """The evaluated model is not the served one, which has seen the whole log, and perhaps others too."""

    settings: dict[str, Any]
    fields: list[str]
    events: dict[str, float]  # of the busiest items, in the whole log

    @classmethod
    def of(cls, model: Recommender, corpus: Corpus, given: Collection[str]) -> "Subject":
        """`given` names the settings that were not left to their defaults."""
        names = [*SETTINGS, *(name for name in SIZED_SETTINGS if name in given)]
        busiest = np.argsort(-corpus.traffic, kind="stable")[:BUSIEST]
        ids, events = map(str, corpus.vocabulary.keys(busiest)), corpus.traffic[busiest].tolist()
        settings = {name: getattr(model.settings, name) for name in names}
        return cls(settings, sorted(model.summary.fields), dict(zip(ids, events, strict=True)))

    @classmethod
    def from_dict(cls, plain: Any) -> "Subject":
        events = {str(key): float(count) for key, count in plain["events"].items()}
        return cls({**plain["settings"]}, list(map(str, plain["fields"])), events)

    def difference(self, model: Recommender) -> str | None:
        """Say what sets this model apart from the evaluated one, if anything does."""
        catalogue, fields = model.catalogue, sorted(model.summary.fields)
        for name, value in self.settings.items():
            own = getattr(model.settings, name, None)
            if value != own and (fields or name != "aggregation"):
                return f"it has {name}={value!r}, and the model {own!r}"
        # An updated model, whose traffic has faded, keeps the fields that later tables lack.
        updated = not np.array_equal(catalogue.traffic, catalogue.counts)
        if self.fields != fields and not (updated and self.fields and set(self.fields) < set(fields)):
            return f"it has the fields {self.fields}, and the model {fields}"
        rows, events = catalogue.items.rows(list(self.events)), np.array(list(self.events.values()))
        known = rows >= 0
        agreeing = catalogue.counts[rows[known]] >= SEEN_EVENTS * events[known]
        if known.sum() < KNOWN_ITEMS * len(rows) or agreeing.sum() < AGREEING_ITEMS * known.sum():
            return "it was made from a log that the model has not seen"
        return None
