from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from eges_c.graph.item_graph import ItemGraph


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("eges_c.graph.item_graph.BLOCK", 16)
    monkeypatch.setattr("eges_c.graph.adjacency.BLOCK", 16)


def edges_of(graph):
    return {(a, b): weight for a in graph.vocabulary for b, weight in graph.neighbors(a).items()}


def test_sessions_give_transition_counts_and_real_traffic():
    rng = np.random.default_rng(0)
    sessions = [rng.integers(20, size=size).tolist() for size in rng.integers(1, 50, 30)] + [["alone"]]
    graph = ItemGraph.from_sessions(iter(sessions))
    assert edges_of(graph) == Counter(pair for session in sessions for pair in pairwise(session))
    traffic = dict(zip(graph.vocabulary, graph.walks().traffic, strict=True))
    assert traffic == Counter(key for session in sessions for key in session)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("columns", [2, 3])
def test_edges_add_up_and_their_form_does_not_matter(directed, columns):
    array = np.random.default_rng(0).integers(12, size=(150, columns))
    expected = Counter()
    for a, b, *weight in array.tolist():
        for edge in {(a, b)} if directed else {(a, b), (b, a)}:
            expected[edge] += weight[0] if weight else 1
    forms = array, array.astype(float), array.tolist(), iter(array), map(tuple, array)
    graphs = [ItemGraph.from_edges(form, directed) for form in forms]
    assert edges_of(graphs[0]) == +expected
    assert len({graph.walks().fingerprint() for graph in graphs}) == 1


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, None, "heavy", 1.7e308])
def test_bad_weights_are_refused(weight):
    with pytest.raises(ValueError, match="weight"):
        ItemGraph.from_edges([("a", "b", weight), ("a", "c", weight)])


@pytest.mark.parametrize("edges", [["ab"], [(1,)], [(1, 2, 3, 4)], {(1, 2): 3}, np.ones((2, 9)), None])
def test_mistaken_shapes_show_the_expected_one(edges):
    with pytest.raises((TypeError, ValueError), match="source, target"):
        ItemGraph.from_edges(edges)


@pytest.mark.parametrize("key", [0.5, np.nan, 2.0**60])
def test_float_ids_must_be_exact_integers(key):
    with pytest.raises(ValueError, match="no integer"):
        ItemGraph.from_edges(np.array([[key, 1, 0.5]]))


def test_tables_and_files_give_the_same_graph_as_rows(tmp_path):
    rows = [("b", "007", 2.5), ("007", "NA", 1.0), ("NA", "b", 0.0), ("b", "NA", 4.0)]
    table = pd.DataFrame(rows, columns=["source", "target", "weight"])
    table.to_csv(tmp_path / "edges.csv", index=False)
    graphs = [ItemGraph.from_edges(form) for form in (rows, table, tmp_path / "edges.csv")]
    assert len({graph.walks().fingerprint() for graph in graphs}) == 1
