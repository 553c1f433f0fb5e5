"""The errors that callers may want to tell apart."""

from typing import Any

OVERRIDE = "If that is meant, give force=True"  # ends the message of a guard


class ModelFileError(ValueError):
    """A file is cut short, damaged, from a newer version, or of another kind."""


class DivergenceError(FloatingPointError, ValueError):
    """The weights grew without bound."""

    @classmethod
    def at(cls, alpha: float) -> "DivergenceError":
        return cls(f"training diverged: lower alpha, which is {alpha:g}")


class NothingToLearnError(ValueError, RuntimeError):
    """There is no pair of items to train on. It is a RuntimeError too, because gensim's is."""


class GateError(ValueError):
    """An update failed `min_ratio`. `check` is the `Evaluation` that shows it."""

    def __init__(self, message: str, check: Any = None) -> None:
        super().__init__(message)
        self.check = check


class BadRowError(ValueError):
    """A table has a row that `skip_bad_rows=True` would leave out. The argument is the fault alone."""

    def __str__(self) -> str:
        return f"{self.args[0]}, or leave such rows out with skip_bad_rows=True"


class MissingColumnError(ValueError):
    """A log lacks a column that is needed."""


class NoEventsError(ValueError):
    """A log has no rows, or its filters leave none."""


class NoItemsError(ValueError):
    """An item table has no rows."""
