"""The whole default call beside gensim's. Arguments: FOLDER ...

A folder holds events.parquet or train.parquet, and perhaps items.parquet. Both sides start from lists of ids.
"""

from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from gensim.models import Word2Vec

from benchmarks.harness import compare, seconds
from eges_c import EGES


def sequences_in(folder: Path) -> list[list[str]]:
    log = pq.read_table(
        next(path for name in ("train", "events") if (path := folder / f"{name}.parquet").exists())
    )
    owner = "session" if "session" in log.column_names else "user"
    lists = log.group_by(owner, use_threads=False).aggregate([("item", "list")])["item_list"]
    return [list(map(str, items)) for items in lists.to_pylist()]


def ours(sequences: list[list[str]], items: Path) -> None:
    EGES(sequences, items if items.exists() else None, workers=2).train().recommend(sequences[0])


def main(*folders: str) -> None:
    for folder in map(Path, folders):
        sequences = sequences_in(folder)
        theirs = seconds(partial(Word2Vec, sequences, sg=1, vector_size=128, min_count=1, workers=2))
        compare(folder.name, seconds(partial(ours, sequences, folder / "items.parquet"), 3), theirs, "gensim")
