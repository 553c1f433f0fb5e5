import json

import numpy as np
import pytest

from eges_c import EGES, ItemGraph, evaluate
from eges_c.evaluation import Evaluation

QUICK = {"epochs": 1, "vector_size": 8}
SIDE = {item: {"brand": f"b{item % 5}", "colour": f"c{item % 3}"} for item in range(300)}
BRANDS = {item: {"brand": fields["brand"]} for item, fields in SIDE.items()}


def log(seed):
    return np.random.default_rng(seed).integers(300, size=(600, 5)).tolist()


def saved(*inputs, **options):
    return Evaluation.from_dict(json.loads(json.dumps(evaluate(*inputs, **QUICK | options).to_dict())))


@pytest.fixture(scope="module")
def model():
    return EGES(log(0), SIDE, **QUICK).train()


def test_the_same_log_and_settings_are_accepted(model):
    assert saved(log(0), SIDE, seed=5, compare=True).subject.difference(model) is None
    walked = EGES(ItemGraph.from_sessions(log(0)).walks(), **QUICK).train()
    assert saved(log(0), walks=True).subject.difference(walked) is None


def test_recent_logs_are_accepted_for_an_updated_model():
    model = EGES(log(0), SIDE, **QUICK).train().update(log(1)).update(log(2))
    model.remove_items(range(100))
    assert saved(log(1) + log(2), BRANDS).subject.difference(model) is None


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ((log(1), SIDE), {}, "a log that"),
        (((np.array(log(0)) + 299).tolist(), SIDE), {}, "a log that"),
        ((log(0),), {}, "fields"),
        ((log(0), BRANDS), {}, "fields"),
        ((log(0), SIDE), {"window": 2}, "window=2"),
        ((log(0), SIDE), {"ranking": "vectors"}, "ranking"),
        ((log(0), SIDE), {"epochs": 2}, "epochs=2"),
        ((log(0), SIDE), {"walks": True}, "walks"),
    ],
)
def test_a_report_refuses_another_model(model, tmp_path, inputs, options, cause):
    with pytest.raises(ValueError, match=f"another model.*{cause}"):
        model.report(tmp_path / "r.html", evaluation=saved(*inputs, **options))
