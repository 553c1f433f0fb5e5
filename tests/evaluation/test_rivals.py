import numpy as np
import pandas as pd
import pytest

from eges_c import Evaluation, evaluate, read_events

QUICK = {"vector_size": 8, "epochs": 1, "ranking": "vectors", "workers": 1}
RUNS = (np.random.default_rng(0).integers(100, size=(400, 1)) + np.arange(3)) % 100
# The next item comes second, after one that every history holds, and the rows are in no order.
TABLE = pd.DataFrame(
    [(item, (item + step) % 100, rank) for item in range(100) for rank, step in enumerate([-1, 50, 1], 1)],
    columns=["item", "neighbor", "rank"],
).sample(frac=1, random_state=0)


def test_tables_and_functions_are_scored_on_the_same_cases(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    rivals = {
        "frame": TABLE,
        "file": tmp_path / "table.csv",
        "scored": TABLE.assign(score=1 / TABLE["rank"]).drop(columns="rank"),
        "ids": lambda histories: [[seen[0], "unknown", (seen[-1] + 1) % 100] for seen in histories],
        "pairs": lambda histories: [
            [("x", 3), ("x", 2), (str((seen[-1] + 1) % 100), 1)] for seen in histories
        ],
    }
    found = evaluate(RUNS, rivals=rivals | {"empty": lambda histories: [[]] * len(histories)}, **QUICK)
    scores = found.scores["all"]
    for name in rivals:
        assert (scores[name]["hit_rate"].value, scores[name]["mrr"].value) == (1, 0.5)
        assert found.rivals[name].value == scores["BGE"]["hit_rate"].value
    assert scores["empty"]["hit_rate"].value == 0 and "empty has no hit" in str(found)
    assert found.hit_ratio == evaluate(RUNS, **QUICK).hit_ratio
    assert Evaluation.from_dict(found.to_dict()) == found


def test_a_table_falls_back_on_earlier_items():
    table = pd.DataFrame({"item": range(0, 100, 2), "neighbor": np.arange(2, 102, 2) % 100, "rank": 1})
    hit_rate = evaluate(RUNS, rivals={"even": table}, **QUICK).scores["all"]["even"]["hit_rate"]
    assert hit_rate.value == pytest.approx(np.mean(RUNS[:, 0] % 2 == 0))


def test_a_rival_lists_for_users_too():
    users, steps = np.indices(RUNS.shape).reshape(2, -1)
    log = read_events(pd.DataFrame({"user": users, "item": RUNS.ravel(), "time": 1.7e9 + 60 * steps}))
    found = evaluate(log, task="user", rivals={"ours": TABLE}, **QUICK)
    assert found.scores["all"]["ours"]["recall"].value == 1


@pytest.mark.parametrize(
    ("rivals", "message"),
    [
        ({"ours": TABLE.drop(columns="rank")}, "rank or score"),
        ({"ours": TABLE.assign(rank="first")}, "row 1 of the table lacks"),
        ({"ours": TABLE + 1000}, "no id of the rival"),
        ({"ours": lambda history: history[0]}, "a list of ids for each"),
        ({"ours": 3}, "not a path, a table or a function"),
        ({"popularity": TABLE}, "another name"),
        ([TABLE], "rivals is a dict"),
    ],
)
def test_a_bad_rival_is_an_error(rivals, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(RUNS, rivals=rivals, **QUICK)
