"""What `evaluate` returns, as figures, text, HTML and JSON."""

import math
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from eges_c import defaults
from eges_c._util.templates import render
from eges_c._util.text import aligned, plural
from eges_c.evaluation.metrics import Estimate
from eges_c.evaluation.subject import Subject
from eges_c.ranking.recommender import Recommender

# For each task. The first is the measure that the ratio compares.
METRICS = {
    "next": {"hit_rate": "hit rate", "ndcg": "NDCG", "mrr": "MRR", "coverage": "coverage"},
    "user": {"precision": "precision", "recall": "recall", "hit_rate": "hit rate", "coverage": "coverage"},
}
CHANCE = "chance"  # a method of `last_check`: the model's lists, each given to another case
SEGMENTS = {
    "all": "every target",
    "head": "targets among the most popular fifth of the items",
    "tail": "targets among the other items seen in training",
    "cold": "targets never seen in training",
    "cold only": "cold targets with side information, ranked among cold items only",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`scores[segment][method][metric]` is an estimate with its 95% interval."""

    model: str  # the method that the given settings describe: BGE, GES or EGES
    best_baseline: str
    hit_ratio: Estimate  # of the model to the best baseline, over all cases
    topn: int
    split: str
    train_events: int
    items: int
    cases: dict[str, int]
    scores: dict[str, dict[str, dict[str, Estimate]]]
    links: int
    link_auc: dict[str, Estimate]
    subject: Subject | None = None
    task: str = defaults.TASK
    rivals: dict[str, Estimate] = field(default_factory=dict)  # as `hit_ratio`, of the model to each

    @property
    def ratio(self) -> float:
        """The model's `measure` over the best baseline's. Never NaN: a model without a hit has 0."""
        return self.hit_ratio.value

    @property
    def measure(self) -> str:
        """What `ratio` compares: "hit rate", or "precision" for users."""
        return next(iter(METRICS[self.task].values()))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values that are valid JSON. An unbounded ratio becomes None."""
        return {name: _plain(value) for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, plain: Any) -> "Evaluation":
        """Take the result of `to_dict`, or the output of `eges update --json`."""
        if isinstance(plain, dict) and (plain := plain.get("last_check", plain)) is None:
            raise ValueError("that update had too few new cases to check the model on")
        try:
            task = plain.get("task", defaults.TASK)
            metrics = METRICS[task]
            scores = {
                str(segment): {
                    str(method): {metric: _estimate(row[metric]) for metric in metrics}
                    for method, row in methods.items()
                }
                for segment, methods in plain["scores"].items()
            }
            if "all" not in scores:
                raise KeyError("all")
            return cls(
                str(plain["model"]),
                str(plain["best_baseline"]),
                _estimate(plain["hit_ratio"]),
                int(plain["topn"]),
                str(plain["split"]),
                int(plain["train_events"]),
                int(plain["items"]),
                {segment: int(plain["cases"][segment]) for segment in scores},
                scores,
                int(plain["links"]),
                {str(method): _estimate(value) for method, value in plain["link_auc"].items()},
                Subject.from_dict(plain["subject"]) if plain.get("subject") else None,
                task,
                {str(name): _estimate(ratio) for name, ratio in plain.get("rivals", {}).items()},
            )
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"this is not a saved evaluation: {error!r}") from None

    def require_about(self, model: Recommender) -> None:
        """Refuse a model with other settings, other fields or another log than the evaluated one."""
        if self.subject is None:
            raise ValueError("the evaluation does not say which model it is about: evaluate again")
        if difference := self.subject.difference(model):
            raise ValueError(
                f"the evaluation is of another model: {difference}. "
                "Evaluate with the log, the item table and the options that this model was trained with"
            )

    def __repr__(self) -> str:
        rows = [
            [method, *map(_spelled, row.values())]
            for methods in self.scores.values()
            for method, row in methods.items()
        ]
        table = (f"  {line}" for line in aligned([["", *self._header()], *rows]))
        lines = [self.verdict, *self._setting(), "", next(table)]
        for segment, methods in self.scores.items():
            lines += [self._caption(segment), *islice(table, len(methods))]
        return "\n".join([*lines, "", self._link_line()]).rstrip()

    def _repr_html_(self) -> str:
        return render(
            "evaluation/result.html",
            verdict=self.verdict,
            setting=self._setting(),
            header=self._header(),
            tables={self._caption(segment): methods for segment, methods in self.scores.items()},
            links=self._link_line(),
            spelled=_spelled,
        )

    @property
    def verdict(self) -> str:
        """The ratio and its interval, in words."""
        value, low, high = self.hit_ratio
        if value in (0, math.inf):
            return f"{self.model} has hits, and no baseline has any" if value else f"{self.model} has no hit"
        return (
            f"{self.model} has {value:.2f} times the {self.measure} of the best baseline, "
            f"{self.best_baseline} [{low:.2f}, {high:.2f}]"
        )

    def _setting(self) -> list[str]:
        return [
            *(
                f"It has {value:.2f} times the {self.measure} of {name} [{low:.2f}, {high:.2f}]"
                if value < math.inf
                else f"{name} has no hit"
                for name, (value, low, high) in self.rivals.items()
            ),
            f"Split {self.split}",
            f"Trained on {self.train_events:,} events; {self.items:,} items to rank",
            "Brackets hold 95% intervals",
        ]

    def _header(self) -> list[str]:
        return [f"{label}@{self.topn}" for label in METRICS[self.task].values()]

    def _caption(self, segment: str) -> str:
        count = plural(self.cases[segment], "user" if self.task == "user" else "case")
        return f"{segment}: {count}, {SEGMENTS.get(segment, 'other targets')}"

    def _link_line(self) -> str:
        if self.task == "user" or (CHANCE in self.scores.get("all", ()) and not self.link_auc):
            return ""
        if not self.link_auc:
            return "Link prediction: no new link, or no unlinked pair, to test on"
        areas = ", ".join(f"{method} {_spelled(area)}" for method, area in self.link_auc.items())
        return f"Link prediction AUC on {self.links:,} new links: {areas}"


def _spelled(estimate: Estimate) -> str:
    low, high = (f"{bound:.3f}".removeprefix("0") for bound in estimate[1:])
    return f"{estimate.value:.4f} [{low}, {high}]"


def _plain(value: Any) -> Any:
    if isinstance(value, Subject):
        return asdict(value)
    if isinstance(value, Estimate):
        return {name: None if math.isinf(number) else number for name, number in value._asdict().items()}
    return {key: _plain(part) for key, part in value.items()} if isinstance(value, dict) else value


def _estimate(plain: Any) -> Estimate:
    estimate = Estimate(
        *(math.inf if plain[name] is None else float(plain[name]) for name in Estimate._fields)
    )
    if any(map(math.isnan, estimate)):
        raise ValueError("a figure is NaN")
    return estimate
