"""What training and export need from a set of workers."""

from collections.abc import Sized
from typing import Any, Protocol


class ClusterError(ConnectionError):
    """The cluster cannot be reached, has no room for the workers, or keeps losing them."""


class WorkerLost(Exception):
    """A worker died, or took a result with it."""


class Crew(Sized, Protocol):
    """Workers that each hold one object, and take calls to it in order."""

    setbacks: int  # losses since the job last moved on, which is when the job resets it

    def call(self, worker: int, method: str, *arguments: Any, returns: int = 1) -> Any:
        """Start a call, and return a handle, or a list of `returns` handles. Handles may be arguments."""

    def put(self, value: Any) -> Any:
        """Return a handle to a value that several workers need."""

    def get(self, handles: list[Any]) -> list[Any]:
        """Wait for the values, or raise `WorkerLost`."""

    def mend(self, loss: WorkerLost) -> None:
        """Replace the dead workers with new ones, or raise `ClusterError`."""
