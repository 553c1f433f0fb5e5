"""The errors that callers may want to tell apart."""


class ModelFileError(ValueError):
    """A file is cut short, damaged, from a newer version, or of another kind."""


class DivergenceError(FloatingPointError, ValueError):
    """The weights grew without bound."""

    @classmethod
    def at(cls, alpha: float) -> "DivergenceError":
        return cls(f"training diverged: lower alpha, which is {alpha:g}")


class NothingToLearnError(ValueError, RuntimeError):
    """There is no pair of items to train on. It is a RuntimeError too, because gensim's is."""
