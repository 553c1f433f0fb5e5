"""An attribute that is computed on first use, without a lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Replaces `functools.cached_property`, whose lock on Python 3.11 can hang a forked child.

    Threads that race may each compute the value, and all of them get the first result.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
