"""The export of a model with a ranker holds the live lists."""

from collections import defaultdict

import planted
import pyarrow.parquet as pq
import pytest

from eges_c import EGES

N = 420
SIDE = {item: {"group": f"g{item % 10}", "brand": f"b{item % 3}"} for item in range(N)}


@pytest.fixture(scope="module", params=["cosine", "dot"])
def model(request):
    model = EGES(
        planted.sessions(400, count=1000), SIDE, objective=request.param, vector_size=17, epochs=2, workers=1
    )
    assert model.train()._snapshot.ranker.networks
    return model


def exported(model, folder, topn, **options):
    model.export_neighbors(folder / "lists.parquet", topn, **options)
    lists, table = defaultdict(list), pq.read_table(folder / "lists.parquet").to_pydict()
    for item, neighbor, score in zip(table["item"], table["neighbor"], table["score"], strict=True):
        lists[item].append((neighbor, score))
    return lists


@pytest.mark.parametrize("topn", [5, 1000])
@pytest.mark.parametrize("rules", [{}, {"candidates": range(0, N, 4)}, {"where": {"brand": "b1"}}], ids=str)
def test_the_lists_are_the_live_ones(model, rules, topn, tmp_path):
    items = range(0, N, 3)
    lists = exported(model, tmp_path, topn, items=items, **rules)
    assert [lists[item] for item in items] == model.recommend_many([[item] for item in items], topn, **rules)


@pytest.mark.parametrize("topn", [5, 1000])
@pytest.mark.parametrize(
    "rules", [{"same": "brand"}, {"different": "group"}, {"same": "group", "different": "brand"}], ids=str
)
def test_same_and_different_act_as_candidates_do(model, rules, topn, tmp_path):
    lists = exported(model, tmp_path, topn, items=range(0, N, 13), **rules)
    for item in range(0, N, 13):
        passing = [
            other
            for other in range(N)
            if all(
                (SIDE[item][field] == SIDE[other][field]) == (rule == "same") for rule, field in rules.items()
            )
        ]
        assert lists[item] == model.recommend(item, topn, candidates=passing)


def test_an_approximate_export_has_the_live_scores(model, tmp_path):
    lists = exported(model, tmp_path, 5, method="approximate")
    for item in range(0, N, 13):
        assert len(lists[item]) == 5
        assert lists[item] == model.recommend(item, candidates=dict(lists[item]).keys())
