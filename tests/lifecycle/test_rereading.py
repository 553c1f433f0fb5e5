import shlex
from pathlib import Path

import pandas as pd
import planted
import pytest
from click.testing import CliRunner

from eges_c import EGES, ItemGraph, read_events, read_items
from eges_c.cli import main

QUICK = {"vector_size": 16, "epochs": 1, "workers": 1}
LOG = {"user": "who", "item": "code", "actions": "buy", "gap": "90s", "until": "2024-03-02"}
TABLE = {"item": "code", "fields": ["group", "size"], "numeric": "size"}
TRAIN = (
    "train 1.csv --user who --item code --actions buy --gap 90s --until 2024-03-02 --items items.csv "
    "--items-item code --fields group,size --numeric size --epochs 1 --vector-size 16 --workers 1 -o m"
)


def day(number):
    """Each user buys six items, and views one that no model should know. `item_id` is a decoy."""
    rows = [
        (
            f"u{user}",
            item,
            f"row{place}",
            "buy" if place < 6 else "view",
            pd.Timestamp(2024, 3, number, 9, place),
        )
        for user, session in enumerate(planted.sessions(40, 4, 50, seed=number))
        for place, item in enumerate([*session, 999])
    ]
    return pd.DataFrame(rows, columns=["who", "code", "item_id", "action", "time"])


def eges(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


def values(model, key):
    return model.catalogue.side.describe(model.catalogue.items.row(key))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        day(number).to_csv(f"{number}.csv", index=False)
    rows = "".join(f"secret{item},{item},g{item % 4},{item}\n" for item in range(40))
    Path("items.csv").write_text("cost,code,group,size\n" + rows)
    Path("changes.csv").write_text("cost,code,group\nsecret,1,g2\n")


@pytest.fixture
def model():
    EGES(read_events("1.csv", **LOG), read_items("items.csv", **TABLE), **QUICK).train().save("m")
    return EGES.load("m")


@pytest.mark.parametrize("way", ["path", "frame", "command"])
def test_later_inputs_are_read_as_the_first(model, way):
    size = values(model, 1)["size"]
    if way == "command":
        eges(TRAIN)
        eges("update m 2.csv --items changes.csv -o m")
        model = EGES.load("m")
    else:
        model.update(*(("2.csv", "changes.csv") if way == "path" else (day(2), pd.read_csv("changes.csv"))))
    assert (model.summary.events, len(model.catalogue)) == (600, 40)
    assert values(model, 1) == {"group": "g2", "size": size}


def test_a_given_option_overrides_for_one_run(model):
    eges("update m 2.csv --actions all --items changes.csv --fields group,cost -o m")
    updated = EGES.load("m")
    assert 999 in updated.wv and values(updated, 1)["cost"] == "secret"
    assert updated.provenance.log == model.provenance.log


@pytest.mark.parametrize(
    "table", [lambda: {1: {"group": "g2", "cost": 5}}, lambda: read_items("changes.csv", item="code")]
)
def test_a_column_that_was_left_out_stays_out(model, table):
    model.add_items(table())
    assert values(model, 1).keys() == {"group", "size"} and values(model, 1)["group"] == "g2"


def test_a_table_with_other_ids_or_only_other_columns_is_refused(model):
    with pytest.raises(ValueError, match="read from 'cost', and the model's from 'code'"):
        model.add_items(read_items("changes.csv", item="cost"))
    Path("costs.csv").write_text("code,cost\n1,5\n")
    with pytest.raises(ValueError, match="none of the model's"):
        model.add_items("costs.csv")


def test_sessions_that_lack_an_option_of_the_first_log_are_refused(model):
    with pytest.raises(ValueError, match=r"read with actions=\['buy'\], gap=90.0, and this one was not"):
        model.update(read_events("2.csv", user="who", item="code"))
    assert 999 in model.update(read_events("2.csv", user="who", item="code", actions=None, gap="auto")).wv


def test_a_query_is_not_stored_and_must_be_repeated():
    query = "SELECT who AS user, code AS item, time FROM source WHERE action = 'buy'"
    model = EGES(read_events("1.csv", query=query), **QUICK).train()
    model.save("m")
    assert b"SELECT" not in Path("m").read_bytes()
    with pytest.raises(ValueError, match=r"read_events\(query=...\)"):
        model.update("2.csv")
    assert "repeat it with --query" in eges("update m 2.csv -o m", 1)
    eges(f'update m 2.csv --query "{query}" -o m')
    assert (
        EGES.load("m").summary.events == model.update(read_events("2.csv", query=query)).summary.events == 600
    )


def test_a_model_of_walks_walks_the_new_log():
    def walks(number):
        return ItemGraph.from_sessions(read_events(f"{number}.csv", **LOG | {"until": None})).walks(3, 5, p=2)

    expected = EGES(walks(1), **QUICK).train().update(walks(2))
    model = EGES(walks(1), **QUICK).train()
    model.save("m")
    eges("update m 2.csv --workers 1 -o m")
    for updated in model.update("2.csv"), EGES.load("m"):
        assert (updated.wv.vectors == expected.wv.vectors).all()


@pytest.mark.parametrize("form", ["edges", "undirected-edges", "sequences"])
def test_the_format_is_remembered(form):
    for number in (1, 2):
        Path(f"{number}.txt").write_text("".join(f"a{at} a{at + number}\n" for at in range(9)))
    eges(f"train 1.txt --format {form} --epochs 1 --workers 1 -o m")
    for output, option in ("remembered", ""), ("given", f"--format {form}"):
        eges(f"update m 2.txt {option} --workers 1 -o {output}")
    model = EGES.load("m")
    model.workers = 1
    model.update("2.txt").save("python")
    assert (
        "a10" in model.wv
        and len({Path(name).read_bytes() for name in ("remembered", "given", "python")}) == 1
    )


@pytest.mark.filterwarnings("ignore:no events are left")
@pytest.mark.parametrize("rows", [None, "", "u1,1,row1,view,2024-03-02 09:00:00\n"])
def test_a_file_without_events_still_changes_the_catalogue(model, rows):
    Path("quiet.csv").write_text("" if rows is None else "who,code,item_id,action,time\n" + rows)
    Path("gone.txt").write_text("2\n")
    eges("update m quiet.csv --items changes.csv --retire gone.txt -o m")
    for updated in model.update("quiet.csv", "changes.csv", retire=2), EGES.load("m"):
        assert values(updated, 1)["group"] == "g2" and 2 not in updated.wv and updated.summary.events < 300


def test_a_table_of_no_changes_is_no_error(model):
    Path("changes.csv").write_text("code,group\n")
    eges("update m 2.csv --items changes.csv -o m")
    assert EGES.load("m").summary.events == model.update("2.csv", "changes.csv").summary.events == 600
