"""What `evaluate` adds to training, and the report's time and size. Arguments: catalogue sizes."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import in_fresh_process, peak_megabytes, planted_sessions, seconds


def main(*sizes: str) -> None:
    for n_items in map(int, sizes or ("100000", "1000000")):
        print(in_fresh_process(_measure, n_items), flush=True)


def _measure(n_items: int) -> str:
    import pandas as pd

    from eges_c import EGES, evaluate
    from eges_c.report import write_report
    from eges_c.tables.side_info import as_side_info

    sessions, ids = planted_sessions(n_items, 5 * n_items, 10), np.arange(n_items)
    side = as_side_info(pd.DataFrame({"id": ids, "group": ids % 40, "brand": ids % 4000}))
    model, results = EGES(sessions, side, epochs=1), []
    training, training_peak = seconds(model.train), peak_megabytes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        reporting, size = seconds(lambda: write_report(model, path)), path.stat().st_size
    model = None
    evaluating = seconds(lambda: results.append(evaluate(sessions, side, epochs=1, max_cases=500)))
    return (
        f"{n_items:,} items, {sessions.size:,} events: one epoch {training:.1f} s, {training_peak:.0f} MB; "
        f"evaluate with one epoch and {results[0].cases['all']:,} cases {evaluating:.1f} s, "
        f"{peak_megabytes():.0f} MB; report {reporting:.1f} s, {size / 1e6:.2f} MB"
    )
