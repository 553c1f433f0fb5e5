"""A model saved in any released format opens whole. saved_models.py made the fixtures; never remake them."""

import json
from pathlib import Path

import planted
import pytest
import saved_models

from eges_c import EGES
from eges_c._native import builds
from eges_c._util import storage

FIXTURES = Path(__file__).parent / "fixtures"
FILES = [path for path in sorted(FIXTURES.glob("format-*/*.eges")) if path.stem != "mixed-ids"]


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def flattened(answer, place=""):
    if not isinstance(answer, dict | list | tuple):
        return {place: answer}
    parts = answer.items() if isinstance(answer, dict) else enumerate(answer)
    return {key: value for name, part in parts for key, value in flattened(part, f"{place}/{name}").items()}


def assert_answers_as_recorded(path, mmap=False):
    expected = flattened(json.loads(path.with_suffix(".json").read_text()))
    assert flattened(saved_models.answers(saved_models.load(path, mmap))) == {
        place: pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value
        for place, value in expected.items()
    }


def test_every_format_has_fixtures():
    assert {path.parent.name for path in FILES} == {f"format-{n}" for n in range(1, storage.VERSION + 1)}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_released_model_answers_as_it_did(path, mmap):
    assert_answers_as_recorded(path, mmap)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_released_model_keeps_ids_of_every_kind_and_trains_on(mmap):
    path = FIXTURES / "format-1" / "mixed-ids.eges"
    model, expected = EGES.load(path, mmap), json.loads(path.with_suffix(".json").read_text())
    assert dict(model.recommend([1, "007"], 3)) == pytest.approx(dict(expected["recommend"]), rel=1e-4)
    assert dict(model.wv.most_similar("鞋", topn=3)) == pytest.approx(dict(expected["similar"]), rel=1e-4)
    assert model.attention(5) == pytest.approx(expected["attention"], rel=1e-4)
    assert model.infer_vector({"price": 12.5})[:3] == pytest.approx(expected["inferred"], rel=1e-4)
    assert model.losses[-1:] == expected["losses"]
    model.update([["unserved", 1], *planted.sessions(40, 4, 50, seed=1)])
    assert model.attention("unserved")["group"] > 0
    assert planted.purity(model.recommend(2, topn=5), 2, groups=4) == 1


@pytest.mark.parametrize(
    "path", [path for path in FILES if "word" not in path.stem and "keyed" not in path.stem], ids=name_of
)
def test_a_released_model_trains_on(path):
    model = EGES.load(path).update(planted.sessions(32, 4, 300, seed=2), epochs=100)
    assert planted.purity(model.recommend(30, topn=3), 30, groups=4) == 1


def test_a_released_model_knows_its_logs_and_its_retired_items():
    model = EGES.load(FIXTURES / "format-2" / "updated.eges")
    events = model.summary.events
    model.update(saved_models.SESSIONS).update(saved_models.NEXT_DAY, saved_models.SIDE)
    assert model.summary.events == events and 7 not in model.wv


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_another_row_padding_changes_no_answer(path, monkeypatch):
    monkeypatch.setattr(builds.load("eges_c._train"), "ROW_PADDING", 64)
    assert_answers_as_recorded(path)
