import numpy as np
import pandas as pd
import planted
import pytest

from eges_c import EGES
from eges_c.export import writers


@pytest.mark.parametrize("objective", ["cosine", "dot"])
def test_an_inner_product_search_over_the_file_is_recommend(tmp_path, monkeypatch, objective):
    monkeypatch.setattr(writers, "BATCH_VALUES", 1000)
    options = {"objective": objective, "ranking": "vectors", "vector_size": 16, "epochs": 2, "workers": 1}
    model = EGES(planted.sessions(count=500), planted.side_info(range(260)), **options).train()
    for _ in range(2):  # the file counts as an earlier export
        model.export_vectors(tmp_path / "v.parquet", by="recommend")
    table = pd.read_parquet(tmp_path / "v.parquet").set_index("item")
    assert model.cold_items and list(table.index) == model.wv.index_to_key
    for item, query in table["query"].items():
        scores = pd.Series(np.stack(table.vector) @ query, table.index).drop(item)
        items, live = map(list, zip(*model.recommend(item), strict=True))
        assert scores[items].tolist() == pytest.approx(live, abs=1e-4)
        assert scores.nlargest(10).tolist() == pytest.approx(live, abs=1e-4)
