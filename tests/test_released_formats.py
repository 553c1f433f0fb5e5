"""A model saved in any released format opens whole. The fixtures are generated shops; never remake them."""

import json
from pathlib import Path

import planted
import pytest

from eges_c import EGES, storage


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("version", range(1, storage.VERSION + 1))
def test_a_released_format_answers_as_it_did_and_trains_on(version, mmap):
    path = Path(__file__).parent / "fixtures" / f"format-{version}.eges"
    model, expected = EGES.load(path, mmap), json.loads(path.with_suffix(".json").read_text())
    assert dict(model.recommend([1, "007"], 3)) == pytest.approx(dict(expected["recommend"]), rel=1e-4)
    assert dict(model.wv.most_similar("鞋", topn=3)) == pytest.approx(dict(expected["similar"]), rel=1e-4)
    assert model.attention(5) == pytest.approx(expected["attention"], rel=1e-4)
    assert model.infer_vector({"price": 12.5})[:3] == pytest.approx(expected["inferred"], rel=1e-4)
    assert model.losses[-1:] == expected["losses"]
    model.update([["unserved", 1], *planted.sessions(40, 4, 50, seed=1)])
    assert model.attention("unserved")["group"] > 0
    assert planted.purity(model.recommend(2, topn=5), 2, groups=4) == 1
