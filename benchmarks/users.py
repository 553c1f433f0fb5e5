"""`export_users` on a generated log of about 10 events a user. Arguments: numbers of users."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import in_fresh_process, peak_megabytes, planted_sessions, seconds
from eges_c import EGES, read_events

N_ITEMS, N_GROUPS, DAYS, TRAINING_USERS = 50_000, 500, 90, 50_000


def write_log(n_users: int, path: Path) -> None:
    """A user keeps to one interest, and has one to three visits of five events."""
    rng = np.random.default_rng(n_users)
    items = planted_sessions(N_ITEMS, 15 * n_users, 15, N_GROUPS, seed=n_users).reshape(n_users, 3, 5)
    users, visits = (np.arange(3) < rng.integers(1, 4, size=(n_users, 1))).nonzero()
    times = 1_700_000_000 + rng.integers(DAYS * 86400, size=(len(users), 1)) + 60 * np.arange(5)
    names = pa.array([f"user-{user}" for user in range(n_users)]).take(users.repeat(5))
    pq.write_table(
        pa.table({"user": names, "item": items[users, visits].ravel(), "time": times.ravel()}), path
    )


def train(folder: Path) -> None:
    write_log(TRAINING_USERS, folder / "first.parquet")
    side = {item: {"category": f"c{item % N_GROUPS}", "brand": f"b{item % 1999}"} for item in range(N_ITEMS)}
    EGES(read_events(folder / "first.parquet"), side, epochs=2).train().save(folder / "model")


def export(folder: Path) -> str:
    """The clock covers reading the log, ranking and writing."""
    model, reports = EGES.load(folder / "model"), []
    took = seconds(lambda: reports.append(model.export_users(folder / "log.parquet", folder / "t.parquet")))
    (folder / "t.parquet").unlink()
    return f"{reports[0]}: {took:.1f} s, peak {peak_megabytes():,.0f} MB"


def main(*sizes: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        in_fresh_process(train, folder := Path(name))
        for n_users in map(int, sizes or (100_000, 1_000_000)):
            in_fresh_process(write_log, n_users, folder / "log.parquet")
            print(in_fresh_process(export, folder), flush=True)
