"""A worker pool of Ray actors."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from eges_c._util.checks import real_number, whole_number
from eges_c._util.extras import require
from eges_c.distributed.cluster import connected
from eges_c.distributed.packing import Packed
from eges_c.distributed.pool import ClusterError, WorkerLost

MAX_FAILURES = 3

Setup = Callable[[Any, int], Any]  # makes a worker's object from a shared value and a number of threads


@dataclass(frozen=True)
class ClusterOptions:
    """The arguments that training and export share."""

    num_workers: int
    address: str | None
    threads_per_worker: int | None
    timeout: float

    def __post_init__(self) -> None:
        whole_number("num_workers", self.num_workers, 1)
        if self.threads_per_worker is not None:
            whole_number("threads_per_worker", self.threads_per_worker, 1)
        real_number("timeout", self.timeout, 1)
        if not isinstance(self.address, str | None):
            raise TypeError(f'address is a string such as "host:6379", not {self.address!r}')
        require("ray", "ray")

    @contextmanager
    def pool(self, setup: Setup, shared: Any, local_cores: int) -> Iterator["RayPool"]:
        """Connect, and keep workers for the length of the block. `local_cores` sizes a local cluster."""
        cpus = int(max(local_cores, self.num_workers * (self.threads_per_worker or 1)))
        with connected(self.address, cpus, self.timeout):
            pool = RayPool(self, setup, shared)
            try:
                pool.start()
                yield pool
            finally:
                pool.stop(pool.actors)


class Host:
    """The actor. It starts empty, so that the wait for room does not include sending the data."""

    def answer(self) -> None:
        pass

    def hold(self, setup: Setup, shared: Packed, threads: int) -> None:
        self.held = setup(shared.unpacked(), threads)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.held, method)(*arguments)

    def call_for_one(self, method: str, *arguments: Any) -> Any:
        """Ray takes a tuple apart only if it has several parts."""
        return self.call(method, *arguments)[0]


class RayPool:
    """A `WorkerPool`. Ray's own restarts stay off: they lose the state too, and wait for room without end."""

    def __init__(self, cluster: ClusterOptions, setup: Setup, shared: Any) -> None:
        self.ray, self.cluster, self.setup = require("ray", "ray"), cluster, setup
        self.threads = int(cluster.threads_per_worker or _even_share(self._cpus(), cluster.num_workers))
        # An object lives as long as its owner, so the driver puts it: replacements need it too.
        self.shared = self.ray.put(Packed.of(shared))
        self.actors: list[Any] = []
        self.failures = 0

    def __len__(self) -> int:
        return len(self.actors)

    def call(self, worker: int, method: str, *arguments: Any) -> Any:
        return self.actors[worker].call.remote(method, *arguments)

    def call_for_many(self, worker: int, method: str, *arguments: Any, returns: int) -> list[Any]:
        if returns == 1:
            return [self.actors[worker].call_for_one.remote(method, *arguments)]
        return list(self.actors[worker].call.options(num_returns=returns).remote(method, *arguments))

    def get(self, handles: list[Any]) -> list[Any]:
        errors = self.ray.exceptions
        try:
            return list(self.ray.get(handles))
        except errors.RayError as error:
            cause: BaseException = error
            while isinstance(cause, errors.RayTaskError):
                cause = cause.cause
            if isinstance(cause, errors.RayError):
                raise WorkerLost(str(cause).strip()) from error
            raise cause from error

    def start(self) -> None:
        wanted = int(self.cluster.num_workers)
        try:
            if (started := self._add(wanted)) < wanted:
                raise ClusterError(self._no_room(f"only {started} of {wanted} workers"))
        except WorkerLost as lost:
            self.recover(lost)

    def recover(self, loss: WorkerLost) -> None:
        """Where the cluster has no room for a replacement, go on with fewer workers."""
        self.failures += 1
        if self.failures > MAX_FAILURES:
            raise ClusterError(
                f"workers died {self.failures} times in a row. Check that each node has eges-c "
                f"and enough memory. Ray said: {loss}"
            ) from loss
        dead = [actor for actor in self.actors if not self._answers(actor)]
        self.stop(dead)
        try:
            started = self._add(len(dead))
        except WorkerLost as lost:
            return self.recover(lost)
        if not self.actors:
            raise ClusterError(self._no_room("every worker died, and no replacement")) from loss
        if started < len(dead):
            message = f"the Ray cluster has no room to replace a lost worker: going on with {len(self)}"
            warnings.warn(message, stacklevel=2)
        return None

    def stop(self, actors: list[Any]) -> None:
        for actor in actors:
            self.ray.kill(actor)
        self.actors = [actor for actor in self.actors if actor not in actors]

    def _add(self, count: int) -> int:
        """Start up to `count` workers, and return how many found room in time."""
        host = self.ray.remote(num_cpus=self.threads, scheduling_strategy="SPREAD")(Host)
        new = [host.remote() for _ in range(count)]
        self.actors += new
        starting = {actor.answer.remote(): actor for actor in new}
        _, late = self.ray.wait(list(starting), num_returns=count, timeout=self.cluster.timeout)
        self.stop([starting.pop(handle) for handle in late])
        self.get([actor.hold.remote(self.setup, self.shared, self.threads) for actor in starting.values()])
        return len(starting)

    def _answers(self, actor: Any) -> bool:
        try:
            self.get([actor.answer.remote()])
        except WorkerLost:
            return False
        return True

    def _cpus(self) -> list[int]:
        return [int(node["Resources"].get("CPU", 0)) for node in self.ray.nodes() if node["Alive"]]

    def _no_room(self, who: str) -> str:
        return (
            f"{who} found room within {self.cluster.timeout:g} s. Each needs {self.threads} free CPUs on one "
            f"node, and the Ray cluster's nodes have {self._cpus()} in all: ask for fewer workers or "
            "threads_per_worker, add nodes, or raise timeout if the cluster grows by itself"
        )


def _even_share(cpus: list[int], n_workers: int) -> int:
    """Return the most threads that each worker can have on nodes with these CPUs."""
    shares = range(1, max(cpus, default=0) + 1)
    return max((share for share in shares if sum(n // share for n in cpus) >= n_workers), default=1)
