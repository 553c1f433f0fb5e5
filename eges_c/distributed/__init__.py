"""Train and export on a Ray cluster. See docs/scaling.md."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from eges_c import defaults
from eges_c._util.atomic import PathLike
from eges_c._util.checks import whole_number
from eges_c.distributed.actors import ClusterOptions
from eges_c.distributed.pace import Pace
from eges_c.distributed.pool import ClusterError, ordered_map
from eges_c.distributed.rounds import Rounds
from eges_c.distributed.worker import Worker
from eges_c.distributed.working_set import Planner
from eges_c.export.neighbors import Block, ExportReport, Searcher
from eges_c.model import EGES
from eges_c.training.epochs import Runner
from eges_c.training.trainer import Trainer

__all__ = ["ClusterError", "export_neighbors", "train"]


def train(
    model: EGES,
    num_workers: int,
    *,
    address: str | None = None,
    threads_per_worker: int | None = None,
    merges: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = defaults.CHECKPOINT_SECONDS,
    timeout: float = defaults.RAY_TIMEOUT,
) -> EGES:
    """`model.train()` on the current Ray cluster, the one at `address`, or else a local one.

    By default the workers share all of the cluster's CPUs. `merges` is about how often they merge in the
    whole run, if memory allows, and `timeout` is how many seconds to wait for the cluster and for room on it.
    """
    cluster = ClusterOptions(num_workers, address, threads_per_worker, timeout)
    if merges is not None:
        whole_number("merges", merges, 1)

    @contextmanager
    def backend(trainer: Trainer) -> Iterator[Runner]:
        planner = Planner(trainer, Pace.of(trainer, num_workers, merges))
        with cluster.pool(Worker, planner, model.workers) as pool, Rounds(trainer, planner, pool) as run:
            yield run

    return _checked(model).train(checkpoint=checkpoint, checkpoint_every=checkpoint_every, backend=backend)


def export_neighbors(
    model: EGES,
    path: PathLike,
    topn: int = defaults.EXPORT_TOPN,
    *,
    num_workers: int,
    address: str | None = None,
    threads_per_worker: int | None = None,
    timeout: float = defaults.RAY_TIMEOUT,
    **options: Any,
) -> ExportReport:
    """`model.export_neighbors(path, topn, **options)`, with the queries split over Ray workers."""
    cluster = ClusterOptions(num_workers, address, threads_per_worker, timeout)
    with ExitStack() as stack:

        def backend(searcher: Searcher, blocks: Iterator[Block]) -> Iterator[Any]:
            return ordered_map(
                stack.enter_context(cluster.pool(_with_threads, searcher, model.workers)), blocks
            )

        return _checked(model).export_neighbors(path, topn, backend=backend, **options)


def _with_threads(searcher: Searcher, threads: int) -> Any:
    return partial(searcher, workers=threads)


def _checked(model: EGES) -> EGES:
    if not isinstance(model, EGES):
        raise TypeError(f"model must be an EGES, not {type(model).__name__}")
    return model
