"""Reading tables: `reading events|dates|memory [ROWS]` or `reading items [ITEMS]`."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import compare, in_fresh_process, peak_megabytes, seconds
from eges_c.data.merging import merged
from eges_c.tables.events import read_events
from eges_c.tables.side_info import as_side_info
from eges_c.tables.sources import connect


def generated_log(rows: int, suffix: str) -> Path:
    """Write, once, a shuffled log with string ids: ten events a user, in up to three visits."""
    path = Path(tempfile.gettempdir(), f"eges-log-{rows}.{suffix}")
    if not path.exists():
        connect(str(path.parent)).execute(f"""COPY (
            SELECT 'u' || person AS user_id,
                'sku-' || pow({rows // 50}, hash(i + {rows}) % 1000000 / 1e6)::INT AS item_id,
                (1700000000 + hash(person) % 2000000 + hash(3 * i) % 3 * 86400
                    + hash(7 * i) % 1800)::BIGINT AS ts
            FROM (SELECT range AS i, hash(range + 1) % {rows // 10} AS person FROM range({rows}))
        ) TO '{path}'""")
    return path


def with_pandas(path: Path) -> list[list[str]]:
    """Read, sort and group. Slicing one list is several times as fast as `groupby(...).agg(list)`."""
    import pandas as pd

    log = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path).sort_values(["user_id", "ts"])
    starts = np.flatnonzero((log.user_id != log.user_id.shift()) | (log.ts.diff() > 3600)).tolist()
    items = log.item_id.tolist()
    return [items[start:stop] for start, stop in zip(starts, [*starts[1:], len(items)], strict=True)]


def events(rows: int = 10_000_000) -> None:
    for suffix in ("csv", "parquet"):
        path = generated_log(rows, suffix)
        ours, theirs = (seconds(lambda: read(path)) for read in (read_events, with_pandas))  # noqa: B023
        compare(f"{rows:,} rows of {suffix} to sessions", ours, theirs, "pandas")


def dates(rows: int = 1_000_000) -> None:
    log = generated_log(rows, "parquet")
    path = log.with_suffix(".dates.csv")
    for pattern in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M:%S +0200", "%d %b %Y %H:%M"):
        spelled = f"strftime(make_timestamp(ts * 1000000), '{pattern}') AS ts"
        connect(str(path.parent)).execute(f"COPY (SELECT * REPLACE ({spelled}) FROM '{log}') TO '{path}'")
        print(
            f"{rows:,} rows with times like {pattern}: {seconds(lambda: read_events(path)):.2f} s", flush=True
        )


def _time_and_peak(path: Path) -> tuple[float, float]:
    return seconds(lambda: read_events(path)), peak_megabytes()


def memory(rows: int = 100_000_000) -> None:
    path = in_fresh_process(generated_log, rows, "parquet")
    print(
        "{:,} rows of parquet: {:.1f} s, peak {:,.0f} MB".format(
            rows, *in_fresh_process(_time_and_peak, path)
        )
    )


def items(count: int = 1_000_000) -> None:
    import pyarrow as pa

    rng = np.random.default_rng(0)
    columns = {
        "sku": np.char.add("sku-", np.arange(count).astype(str)),
        "price": rng.lognormal(3, 1, count).round(2),
    }
    columns |= {f"code{n}": rng.integers(10 ** (1 + n % 4), size=count) for n in range(6)}
    columns |= {f"label{n}": np.char.add("v", columns[f"code{n}"].astype(str)) for n in range(5)}
    table = pa.table(columns)
    forms = {
        "Arrow": table,
        "pandas": table.to_pandas(),
        "dict": {row.pop("sku"): row for row in table.to_pylist()},
    }
    for name, source in forms.items():
        print(f"{count:,} items, 12 fields, from {name}: {seconds(lambda: as_side_info(source)):.2f} s")  # noqa: B023
    side = as_side_info(table)
    shuffled, newer = side.items.take(rng.permutation(count)), as_side_info(table.slice(0, 1000), side)
    print(f"select: {seconds(lambda: side.select(shuffled)):.2f} s")
    print(f"merged: {seconds(lambda: merged(side, newer)):.2f} s")


def main(case: str = "events", *sizes: str) -> None:
    {"events": events, "dates": dates, "memory": memory, "items": items}[case](*map(int, sizes))
