"""Check users' arguments, and return them as plain Python values."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

from eges_c._util.threads import usable_cores

Choice = TypeVar("Choice")


def whole_number(name: str, value: Any, lowest: float = -math.inf, highest: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    _within(name, int(value), lowest, highest)
    return int(value)


def real_number(name: str, value: Any, lowest: float = -math.inf, highest: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    _within(name, value, lowest, highest)
    return float(value)


def _within(name: str, value: Any, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        bounds = f"at least {lowest:,}" if highest == math.inf else f"from {lowest:,} to {highest:,}"
        raise ValueError(f"{name} must be {bounds}, not {value}")


def one_of(name: str, value: Any, choices: Sequence[Choice]) -> Choice:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return choices[choices.index(value)]


def worker_count(workers: int | None) -> int:
    if workers in (None, -1):
        return usable_cores()
    return whole_number("workers (-1 for every core)", workers, 1)
