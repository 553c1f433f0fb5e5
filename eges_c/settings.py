"""What a training run is asked to do, checked, and the defaults that follow the input."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from eges_c._util.checks import one_of, real_number, whole_number
from eges_c.objectives import OBJECTIVES, Cbow, Effort, Objective
from eges_c.tuning import Learning, Scoring

MIN_ALPHA = 1e-4
LEAST_COUNTED = 20_000  # events; fewer say little about partners, and train from noise in a moment

_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("vector_size", "window", "negative", "epochs"), partial(whole_number, lowest=1)),
    **dict.fromkeys(("min_count", "seed"), partial(whole_number, lowest=0)),
    **dict.fromkeys(("sample", "alpha", "min_alpha"), partial(real_number, lowest=0)),
    **dict.fromkeys(("shrink_windows", "on_walks"), partial(one_of, choices=(True, False))),
    "ns_exponent": real_number,
    "objective": partial(one_of, choices=tuple(OBJECTIVES)),
    "aggregation": partial(one_of, choices=("attention", "mean")),
    "ranking": partial(one_of, choices=("learned", "vectors")),
    "cbow": partial(one_of, choices=(None, "mean", "sum")),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `EGES` that shape the result, with their defaults. None follows the input."""

    vector_size: int = 128
    window: int = 5
    shrink_windows: bool = True
    sample: float = 1e-3
    ns_exponent: float = 0.75
    seed: int = 1
    negative: int | None = None
    epochs: int | None = None
    alpha: float | None = None
    min_alpha: float | None = None
    min_count: int = 1
    aggregation: str = "attention"
    objective: str = "cosine"
    ranking: str = "learned"
    cbow: str | None = None  # for `Word2Vec`: a window's rows enter as their "mean" or "sum"
    on_walks: bool = False  # the first corpus was walks, which visit every item often
    learning: Learning = field(default=Learning(), repr=False)
    scoring: Scoring = field(default=Scoring(), repr=False)

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            if (value := getattr(self, name)) is not None or getattr(Settings, name) is not None:
                object.__setattr__(self, name, check(name, value))
        if self.alpha == 0:
            raise ValueError("alpha must be above 0, or nothing is learned")
        if self.rates[1] > self.rates[0]:
            raise ValueError(f"min_alpha ({self.rates[1]}) must not be above alpha ({self.rates[0]})")

    def make_objective(self) -> Objective:
        if self.cbow:
            return Cbow(self.learning, self.scoring, mean=self.cbow == "mean")
        return OBJECTIVES[self.objective](self.learning, self.scoring)

    @property
    def rates(self) -> tuple[float, float]:
        """The first and the last learning rate."""
        alpha = self.alpha or self.make_objective().alpha
        return alpha, min(MIN_ALPHA, alpha) if self.min_alpha is None else self.min_alpha

    def starts_from_counts(self, n_tokens: float) -> bool:
        """Tell whether a first run starts from the ranker's counted partners, or else from noise."""
        return self._effort(n_tokens) is self.make_objective().from_counts

    def _effort(self, n_tokens: float) -> Effort:
        objective = self.make_objective()
        if self.on_walks:
            return objective.on_walks
        counted = self.ranking == "learned" and n_tokens >= LEAST_COUNTED
        return objective.from_counts if counted and objective.from_counts else objective.from_noise

    def n_negatives(self, n_tokens: float) -> int:
        return self.negative or self._effort(n_tokens).n_negatives(n_tokens)

    def n_epochs(self, n_tokens: float, n_items: int) -> int:
        return self.epochs or self._effort(n_tokens).n_epochs(n_tokens, n_items)

    def for_input(self, n_tokens: float, n_items: int) -> "Settings":
        """Return these settings with every default filled in."""
        alpha, min_alpha = self.rates
        negative, epochs = self.n_negatives(n_tokens), self.n_epochs(n_tokens, n_items)
        return replace(self, negative=negative, epochs=epochs, alpha=alpha, min_alpha=min_alpha)
