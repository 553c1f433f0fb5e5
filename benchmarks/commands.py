"""Each command, start-up included, on generated CSV files. Arguments: catalogue sizes."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import planted_sessions, seconds

COMMANDS = [
    "--help",
    "train log.csv --items items.csv --epochs 2 -o model",
    "similar model sku7",
    "recommend model sku7 sku47",
    "update model day.csv -o next",
    "export model -o neighbors.parquet",
    "report model -o report.html",
]


def write_shop(folder: Path, n_items: int) -> None:
    for name, n_events in ("log.csv", 20 * n_items), ("day.csv", n_items):
        sessions = enumerate(planted_sessions(n_items, n_events, 10, seed=n_events).tolist())
        rows = (f"s{number},sku{item}\n" for number, session in sessions for item in session)
        (folder / name).write_text("session,item\n" + "".join(rows))
    rows = (f"sku{item},c{item % 40},b{item % 1000}\n" for item in range(n_items))
    (folder / "items.csv").write_text("item,category,brand\n" + "".join(rows))


def main(*sizes: str) -> None:
    for n_items in map(int, sizes or (1000, 10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            write_shop(Path(folder), n_items)
            run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
            for words in map(str.split, COMMANDS):
                spent = seconds(partial(run, [sys.executable, "-m", "eges_c", *words]))
                print(f"{n_items:9,} items  {words[0]:10} {spent:6.2f} s", flush=True)
