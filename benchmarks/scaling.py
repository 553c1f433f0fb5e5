"""Training on several workers. Arguments:

quality OBJECTIVE RANKING SEEDS FOLDER ...    hit rates of 2, 4 and 8 simulated workers beside one machine's
speed [ITEMS EVENTS EPOCHS OBJECTIVE]         two one-thread Ray workers beside one thread, and their costs
memory [ITEMS EVENTS RANKING]                 the peak memory of four Ray workers and the driver. Needs Linux

A folder holds events.parquet and items.parquet.
"""

import os
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from benchmarks.harness import compare, planted_sessions, seconds
from eges_c import EGES, distributed, read_events, read_items
from eges_c.data.sentences import as_corpus
from eges_c.distributed.rounds import Rounds
from eges_c.distributed.worker import Worker
from tests.simulation import simulated

CASES = 10_000
LOCAL = {"address": "local", "threads_per_worker": 1}


def scorer(folder: str, objective: str, ranking: str):
    """Return a function that trains without each session's last item, and gives the hit rate at 10."""
    sessions = list(read_events(Path(folder, "events.parquet"), gap=None))
    items = read_items(Path(folder, "items.parquet"))
    corpus = as_corpus(session[:-1] if len(session) > 2 else session for session in sessions)
    shuffled = (sessions[at] for at in np.random.default_rng(0).permutation(len(sessions)))
    cases = [session for session in shuffled if len(session) > 2 and session[-1] not in session[:-1]][:CASES]

    def hit_rate(backend, seed: int = 1) -> float:
        model = EGES(corpus, items, objective=objective, ranking=ranking, seed=seed, workers=1)
        model.train(backend=backend)
        lists = model.recommend_many(case[:-1] for case in cases)
        return np.mean([case[-1] in dict(listed) for case, listed in zip(cases, lists, strict=True)])

    return hit_rate


def quality(objective: str, ranking: str, seeds: str, *folders: str) -> None:
    for folder in folders:
        hit_rate = scorer(folder, objective, ranking)
        alone, *shared = (
            np.mean([hit_rate(backend, 1 + seed) for seed in range(int(seeds))])
            for backend in (None, simulated(2), simulated(4), simulated(8))
        )
        print(f"{Path(folder).name:16} {alone:.4f}", *(f"{rate / alone:8.1%}" for rate in shared), flush=True)


def shop(n_items: int, n_events: int):
    """Return sessions of ten, with every item once and the other events by Zipf's law, and three fields."""
    once = np.arange(n_items).reshape(-1, 10, 40).swapaxes(1, 2).reshape(-1, 10)
    sessions = np.concatenate([once, planted_sessions(n_items, n_events - n_items, 10)])
    ids = np.arange(n_items, dtype=np.int32)
    side = read_items(pa.table({"item": ids} | {f"of_{size}": ids % size for size in (40, 1000, 20_000)}))
    return as_corpus(np.random.default_rng(0).permutation(sessions)), side


class Metered(Worker):
    """Keeps count of its rows, and of the seconds in each call."""

    def own(self, *arguments) -> None:
        super().own(*arguments)
        self.totals = defaultdict(float)
        for name in "request", "lend", "train", "merge":
            setattr(self, name, self.timed(f"{name}, s", getattr(self, name)))

    def timed(self, name, call):
        def timed_call(*arguments):
            start = time.perf_counter()
            result = call(*arguments)
            self.totals[name] += time.perf_counter() - start
            return result

        return timed_call

    def train(self, *parcels):
        if self.set:
            self.totals["rounds"] += 1
            self.totals["rows"] += len(self.set.rows)
            self.set.trainer.run = self.timed("of which in the kernel, s", self.set.trainer.run)
        self.totals["received, MB"] += sum(parcel.nbytes for parcel in parcels if parcel is not None) / 1e6
        return super().train(*parcels)

    def report(self) -> dict[str, float]:
        return self.totals


class Reported(Rounds):
    def __call__(self, steps):
        self.start = getattr(self, "start", None) or time.perf_counter()
        return super().__call__(steps)

    def _deal(self) -> None:
        self.dealing = seconds(super()._deal)

    def collect(self) -> None:
        rounds = time.perf_counter() - self.start - self.dealing
        [figures] = self.pool.get([self.pool.call(0, "report")])
        figures |= {"all rounds, s": rounds, "table, MB": self.weights.n_bytes / 1e6}
        figures |= {"table to the workers, s": self.dealing, "and back, s": seconds(super().collect)}
        print(*(f"{name:32} {figure:12,.2f}" for name, figure in figures.items()), sep="\n")


def speed(
    items: str = "200000", events: str = "3000000", epochs: str = "20", objective: str = "cosine"
) -> None:
    inputs = shop(int(items), int(events))
    options = {"epochs": int(epochs), "objective": objective, "ranking": "vectors", "workers": 1}
    shared, alone = EGES(*inputs, **options), EGES(*inputs, **options)
    with patch.multiple(distributed, Worker=Metered, Rounds=Reported):
        ours = seconds(lambda: distributed.train(shared, 2, **LOCAL))
    compare("two Ray workers, with Ray's start and stop", ours, seconds(alone.train), "one thread")
    print(f"last loss {shared.losses[-1]:.4f}   one thread {alone.losses[-1]:.4f}")


def private_bytes(pid: int) -> dict[int, int]:
    """Return the anonymous resident memory of a process and of all its descendants."""
    found = {}
    with suppress(OSError, TypeError):  # it has just ended
        found[pid] = 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                # Until it starts its own program, a child shows its parent's memory.
                if Path(f"/proc/{child}/cmdline").read_bytes() != Path(f"/proc/{pid}/cmdline").read_bytes():
                    found |= private_bytes(int(child))
    return found


def watched(name: str, call) -> None:
    """Print the peaks of a call, from a reading every 50 ms. The object store lies in /dev/shm."""
    readings, done, others = [], threading.Event(), shutil.disk_usage("/dev/shm").used

    def watch() -> None:
        while not readings or not done.wait(0.05):
            private, store = private_bytes(os.getpid()), shutil.disk_usage("/dev/shm").used - others
            total, driver = sum(private.values()) + store, private.pop(os.getpid())
            readings.append((driver, max(private.values(), default=0), store, total))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        took = seconds(call)
    finally:
        done.set()
        watcher.join()
    peaks = zip(("driver", "largest other", "object store", "all at once"), np.max(readings, 0), strict=True)
    print(f"{name:8} {took:6.1f} s", *(f"  {who} {peak / 1e9:.2f} GB" for who, peak in peaks), flush=True)


def memory(items: str = "7000000", events: str = "10000000", ranking: str = "vectors") -> None:
    model = EGES(*shop(int(items), int(events)), epochs=1, ranking=ranking, workers=2)
    with tempfile.TemporaryDirectory() as folder:
        saving = {"checkpoint": f"{folder}/checkpoint", "checkpoint_every": 20}
        some = {"items": range(500), "method": "exact", "num_workers": 4}
        # With merges=1, rounds are as long as memory allows.
        watched("train", lambda: distributed.train(model, 4, merges=1, **saving, **LOCAL))
        watched("save", lambda: model.save(f"{folder}/model.eges"))
        watched(
            "export", lambda: distributed.export_neighbors(model, f"{folder}/lists.parquet", **some, **LOCAL)
        )
    print(f"table {model._snapshot.weights.n_bytes / 1e9:.2f} GB")


def main(what: str, *arguments: str) -> None:
    {"quality": quality, "speed": speed, "memory": memory}[what](*arguments)
