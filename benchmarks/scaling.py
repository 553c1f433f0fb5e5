"""Training on several workers. Arguments:

quality OBJECTIVE SEEDS FOLDER ...    hit rates of 2, 4 and 8 simulated workers beside one machine's
rules OBJECTIVE FOLDER                the same for 8 workers under other merge rules and intervals
speed [ITEMS TOKENS EPOCHS]           two one-thread Ray workers beside one thread, and the cost of a merge

A folder holds events.parquet and items.parquet.
"""

import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from benchmarks.harness import compare, peak_megabytes, planted_sessions, seconds
from eges_c import EGES, DivergenceError, distributed, read_events, read_items
from eges_c.data.sentences import as_corpus
from eges_c.distributed.replica import Changes, Replica
from tests.simulation import simulated

CASES = 5000


def scorer(folder: str, objective: str):
    """Return a function that trains without each session's last item, and gives the hit rate at 10."""
    sessions = list(read_events(Path(folder, "events.parquet"), gap=None))
    items = read_items(Path(folder, "items.parquet"))
    corpus = as_corpus(session[:-1] if len(session) > 2 else session for session in sessions)
    shuffled = (sessions[at] for at in np.random.default_rng(0).permutation(len(sessions)))
    cases = [session for session in shuffled if len(session) > 2 and session[-1] not in session[:-1]][:CASES]

    def hit_rate(backend, seed: int = 1) -> float:
        model = EGES(corpus, items, objective=objective, ranking="vectors", seed=seed, workers=1)
        model.train(backend=backend)
        rankings = model.recommend_many(case[:-1] for case in cases)
        return np.mean([case[-1] in dict(ranking) for case, ranking in zip(cases, rankings, strict=True)])

    return hit_rate


def quality(objective: str, seeds: str, *folders: str) -> None:
    for folder in folders:
        hit_rate = scorer(folder, objective)
        alone, *shared = (
            np.mean([hit_rate(backend, 1 + seed) for seed in range(int(seeds))])
            for backend in (None, simulated(2), simulated(4), simulated(8))
        )
        print(f"{Path(folder).name:16} {alone:.4f}", *(f"{rate / alone:8.1%}" for rate in shared), flush=True)


def plain_rule(power: float) -> type[Replica]:
    """Divide each row's sum by this power of the number of workers that changed it."""

    def damp(sums, squares, counts, accumulators, width) -> None:
        gains = sums[:, width:][:, :1].copy()
        sums /= counts[:, None].astype(np.float32) ** power
        if accumulators is not None:
            sums[:, width] = gains[:, 0]

    class Plain(Replica):
        def __init__(self, *arguments) -> None:
            super().__init__(*arguments)
            self.loops = SimpleNamespace(**vars(self.loops) | {"damp": damp})

    return Plain


def rules(objective: str, folder: str) -> None:
    hit_rate = scorer(folder, objective)
    alone = hit_rate(None)
    print(f"one machine {alone:.4f}")
    for name, backend in {
        "sum": simulated(8, replica=plain_rule(0)),
        "mean": simulated(8, replica=plain_rule(1)),
        "ours": simulated(8),
        "ours, one merge an epoch": simulated(8, merges=1),
    }.items():
        try:
            print(f"{name:26} {hit_rate(backend) / alone:.1%}", flush=True)
        except DivergenceError:
            print(f"{name:26} diverged")


class Metered(Replica):
    """Keeps count of what the merges cost the worker."""

    def restart(self, merges: int) -> None:
        super().restart(merges)
        self.totals, run = defaultdict(float), self.trainer.run

        def timed(steps):
            start = time.perf_counter()
            result = run(steps)
            self.trained = time.perf_counter()
            self.totals["training, s"] += self.trained - start
            return result

        self.trainer.run = timed

    def train(self, *arguments):
        result, *parts = super().train(*arguments)
        self.totals["own changes, MB"] += megabytes([part or self.own_part for part in parts])
        self.totals["finding them, s"] += time.perf_counter() - self.trained
        return result, *parts

    def merge(self, *parts):
        start = time.perf_counter()
        merged = super().merge(*parts)
        self.totals["merging, s"] += time.perf_counter() - start
        return merged

    def apply(self, *merged):
        self.totals["applying, s"] += seconds(lambda: Replica.apply(self, *merged))
        self.totals["merged changes, MB"] += megabytes(merged)
        self.totals["whole merge with waiting, s"] += time.perf_counter() - self.trained

    def report(self) -> dict[str, float]:
        means = {name: total / self.merges for name, total in self.totals.items()}
        return means | {
            "merges": self.merges,
            "table, MB": self.base.nbytes / 1e6,
            "peak, MB": peak_megabytes(),
        }


def megabytes(parts: list[Changes]) -> float:
    return sum(array.nbytes for part in parts for array in part) / 1e6


def speed(items: str = "200000", tokens: str = "3000000", epochs: str = "20") -> None:
    corpus = as_corpus(planted_sessions(int(items), int(tokens), 10))
    side = {item: (item % 40, item % 1000, item % 20_000) for item in range(int(items))}
    pools = []

    class Report:
        def on_train_begin(self, model) -> None:
            print(f"{'start of Ray and the workers, s':32} {time.perf_counter() - start:.2f}")

        def on_train_end(self, model) -> None:
            [figures] = pools[0].get([pools[0].call(0, "report")])
            print(*(f"{name:32} {figure:.4g}" for name, figure in figures.items()), sep="\n")

    def rounds(trainer, pool, merges, make=distributed.Rounds):
        pools.append(pool)
        return make(trainer, pool, merges)

    shared, alone = (EGES(corpus, side, epochs=int(epochs), workers=1, callbacks=c) for c in ([Report()], []))
    with patch.multiple(distributed, Replica=Metered, Rounds=rounds):
        start = time.perf_counter()
        ours = seconds(lambda: distributed.train(shared, 2, address="local", threads_per_worker=1))
    compare("two Ray workers, with Ray's start and stop", ours, seconds(alone.train), "one thread")
    print(f"last loss {shared.losses[-1]:.4f}   one thread {alone.losses[-1]:.4f}")


def main(what: str, *arguments: str) -> None:
    {"quality": quality, "rules": rules, "speed": speed}[what](*arguments)
