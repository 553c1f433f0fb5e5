"""Walks beside ensmallen and PecanPy, and the cost of a large graph.

python -m benchmarks walks peers EDGES.parquet    (undirected; needs ensmallen, pecanpy and NumPy 1)
python -m benchmarks walks scale [NODES EDGES]
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import compare, peak_megabytes, seconds
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.walks import Walks

CHUNK = 1 << 16
LENGTH = 80


def generate(walks: Walks) -> None:
    chunks = range(walks.n_chunks(CHUNK))
    run_jobs(lambda _, index: walks.chunk(index, CHUNK, 0, 0), chunks, usable_cores())


def peers(source: str) -> None:
    import duckdb
    import ensmallen
    from pecanpy.pecanpy import SparseOTF

    edges = np.column_stack(list(duckdb.read_parquet(source).fetchnumpy().values())[:2])
    graph = ItemGraph.from_edges(edges, directed=False)
    pecan = SparseOTF(p=0.25, q=2, workers=usable_cores())
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "edges.tsv"))
        np.savetxt(path, edges, "%d", "\t")
        pecan.read_edg(path, weighted=False, directed=False)
        rust = ensmallen.Graph.from_csv(edge_path=path, directed=False, edge_list_header=False, verbose=False)

    def beside(peer: str, theirs: float, rounds: int, p: float = 1, q: float = 1) -> None:
        ours = seconds(lambda: generate(graph.walks(rounds, LENGTH, p, q)), 5)
        millions = rounds * graph.n_nodes * LENGTH / 1e6
        compare(
            f"p={p} q={q}: {millions / ours:.0f} against {millions / theirs:.2f}M steps/s", ours, theirs, peer
        )

    beside("ensmallen", seconds(lambda: rust.complete_walks(walk_length=LENGTH, iterations=20), 3), 20)
    beside("PecanPy", pecan_seconds(pecan), 1, 0.25, 2)


def pecan_seconds(pecan) -> float:
    """Time one round of PecanPy's inner loop, without its compilation or its conversion to lists."""
    from numba_progress import ProgressBar

    starts = np.arange(pecan.num_nodes, dtype=np.uint32)
    with ProgressBar(total=len(starts), disable=True) as bar:
        rest = pecan.get_has_nbrs(), pecan.get_move_forward(), bar
        pecan._random_walks(2, 3, 1, starts[:2], *rest)
        return seconds(lambda: pecan._random_walks(len(starts), LENGTH, 1, starts, *rest))


def scale(nodes: str = "2600000", edges: str = "45000000") -> None:
    """Build a graph from sessions of ten items with skewed popularity, and walk it."""
    rng = np.random.default_rng(0)
    sessions = np.empty((int(edges) // 9, 10), np.int32)
    for block in np.array_split(sessions, 100):
        block[:] = rng.random(block.shape) ** 3 * int(nodes)
    made = {}
    stages = {
        "from_sessions": lambda: made.update(graph=ItemGraph.from_sessions(sessions)),
        "alias tables": lambda: made.update(walks=made["graph"].walks()),
        "pilot counts": lambda: made["walks"].counts,
        "paired": lambda: made["walks"].paired(np.ones(made["graph"].n_nodes, bool)),
        "2 walks of 10 from each node": lambda: generate(made["graph"].walks(2)),
        "the same with p=0.25, q=2": lambda: generate(made["graph"].walks(2, p=0.25, q=2)),
    }
    print(f"{'the input':32} {'':9} peak {peak_megabytes():5.0f} MB")
    for name, stage in stages.items():
        print(f"{name:32} {seconds(stage):7.2f} s peak {peak_megabytes():5.0f} MB", flush=True)
    print(made["graph"])


def main(part: str, *arguments: str) -> None:
    {"peers": peers, "scale": scale}[part](*arguments)
