"""Clocks, memory readings and generated inputs that every topic shares."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, ours: float, theirs: float, peer: str) -> None:
    print(f"{name:52} {ours:10.4g} s   {peer} {theirs:10.4g} s   {theirs / ours:6.2f}x", flush=True)


def peak_megabytes() -> float:
    """Return this process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Run a function where earlier work has not raised the peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def planted_sessions(n_items: int, n_tokens: int, length: int, groups: int = 40, seed: int = 0) -> np.ndarray:
    """Return sessions with Zipf popularity; item i is in group i % groups, and a session keeps to one."""
    rng = np.random.default_rng(seed)
    cumulative = np.cumsum(1 / np.arange(1, n_items // groups + 1))
    ranks = np.searchsorted(cumulative, rng.random((n_tokens // length, length)) * cumulative[-1])
    return ranks * groups + rng.integers(groups, size=(len(ranks), 1))
