"""What a training run is asked to do, checked, and the defaults that follow the input."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from eges_c.threads import usable_cores

COSINE_RATE, DOT_RATE = 0.03, 0.025
# How often default epochs visit the average item. Walks repeat the same edges, so they need fewer.
VISITS = {("cosine", False): 2000, ("cosine", True): 100, ("dot", False): 1000, ("dot", True): 250}
CHOICES = {
    "objective": ("cosine", "dot"),
    "aggregation": ("attention", "mean"),
    "window_as": (None, "mean", "sum"),
    "shrink_windows": (True, False),
    "on_walks": (True, False),
}
LOWEST_WHOLE = {"vector_size": 1, "window": 1, "negative": 1, "epochs": 1, "min_count": 0, "seed": 0}
LOWEST_REAL = {"sample": 0, "alpha": 0, "min_alpha": 0, "ns_exponent": -math.inf}
AUTOMATIC = ("negative", "epochs", "alpha", "min_alpha")


@dataclass(frozen=True)
class Settings:
    """The arguments of `EGES` that shape the result. None stands for the default."""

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
    window_as: str | None = None  # CBOW: the window's rows enter as their "mean" or "sum"
    on_walks: bool = False  # the first corpus was walks, which visit every item often

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                listed = " or ".join(map(repr, choices))
                raise ValueError(f"{name} must be {listed}, not {getattr(self, name)!r}")
        # Plain Python values, since NumPy's do not go into JSON.
        object.__setattr__(self, "shrink_windows", bool(self.shrink_windows))
        for check, bounds in (whole_number, LOWEST_WHOLE), (real_number, LOWEST_REAL):
            for name, lowest in bounds.items():
                if getattr(self, name) is not None or name not in AUTOMATIC:
                    object.__setattr__(self, name, check(name, getattr(self, name), lowest))  # type: ignore[arg-type]
        if self.alpha == 0:
            raise ValueError("alpha must be above 0, or nothing is learned")
        if self.rates[1] > self.rates[0]:
            raise ValueError(f"min_alpha ({self.rates[1]}) must not be above alpha ({self.rates[0]})")

    @property
    def cosine(self) -> bool:
        return self.objective == "cosine"

    @property
    def rates(self) -> tuple[float, float]:
        """The first and the last learning rate."""
        alpha = self.alpha or (COSINE_RATE if self.cosine else DOT_RATE)
        return alpha, min(1e-4, alpha) if self.min_alpha is None else self.min_alpha

    def n_negatives(self, n_tokens: float) -> int:
        """By default, "cosine" takes many negatives where they are cheap, which helps sparse logs most."""
        return self.negative or (5 if not self.cosine else 50 if n_tokens < 2e7 else 20)

    def n_epochs(self, n_tokens: float, n_items: int) -> int:
        """By default, follow the visits to the average item, and give a tiny corpus more."""
        if self.epochs:
            return self.epochs
        visits = VISITS[self.objective, self.on_walks]
        by_visits = min(round(visits * n_items / n_tokens), 20 if self.cosine else 30)
        return max(by_visits, min(math.ceil(2e6 / n_tokens), 50))

    def for_input(self, n_tokens: float, n_items: int) -> "Settings":
        """Return these settings with every default filled in."""
        alpha, min_alpha = self.rates
        epochs = self.n_epochs(n_tokens, n_items)
        return replace(
            self, negative=self.n_negatives(n_tokens), epochs=epochs, alpha=alpha, min_alpha=min_alpha
        )


def whole_number(name: str, value: Any, lowest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    return int(value)


def real_number(name: str, value: Any, lowest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value) or float(value) < lowest:
        bound = f" and at least {lowest}" if math.isfinite(lowest) else ""
        raise ValueError(f"{name} must be finite{bound}, not {value}")
    return float(value)


def worker_count(workers: int | None) -> int:
    return (
        usable_cores() if workers in (None, -1) else whole_number("workers (-1 for every core)", workers, 1)
    )
