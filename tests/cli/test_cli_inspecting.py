import json
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "input-files.md").read_text("utf-8")
LINES = [line for line in PAGE.split("```text\n")[1].split("```")[0].splitlines() if not line.startswith("#")]
T = 1_700_000_000
EVENTS = [(1, 12, 60), (2, 13, 100), (1, 11, 0), (2, 11, 160)]  # an owner, an item and seconds


def rows(header, pattern):
    cells = ({"o": o, "i": i, "s": s, "t": T + s, "m": s // 60} for o, i, s in EVENTS)
    return header + "".join(pattern.format(**row) + "\n" for row in cells)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "ratings.csv": rows("userId,movieId,rating,timestamp\n", "{o},{i},4.0,{t}"),
    "movies.csv": "movieId,title,genres\n11,A (1990),Drama|War\n12,B (1991),War\n",
    "ratings.dat": rows("", "{o}::{i}::4::{t}"),
    "shop.inter": rows("user_id:token\titem_id:token\ttimestamp:float\n", "{o}\t{i}\t{t}"),
    "shop.item": "item_id:token\tclass:token_seq\n11\tDrama War\n12\tWar\n",
    "train-item-views.csv": rows(
        "session_id;user_id;item_id;timeframe;eventdate\n", "{o};NA;{i};{s};2016-05-09"
    ),
    "train.jsonl": json_lines(
        {
            "session": owner,
            "events": [
                {"aid": i, "ts": (T + s) * 1000, "type": "clicks"} for o, i, s in EVENTS if o == owner
            ],
        }
        for owner in (1, 2)
    ),
    "events.json": json_lines(
        {
            "event_timestamp": f"{T + s}000000",
            "event_name": "view_item",
            "user_pseudo_id": f"{o}.5",
            "items": [{"item_id": str(i)}],
        }
        for o, i, s in EVENTS
    ),
    "orders_export.csv": rows(
        "Name,Email,Created at,Lineitem sku,Device ID\n",
        "#100{o},c{o}@example.invalid,2024-03-10 03:0{m}:00 -0400,{i},",
    ),
    "events.csv": rows("timestamp,visitorid,event,itemid,transactionid\n", "{t}000,{o},view,{i},"),
    "item_properties.csv": "timestamp,itemid,property,value\n"
    "1,11,categoryid,5\n2,11,categoryid,6\n1,11,790,n1\n1,12,categoryid,6\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_the_known_layouts(eges, line):
    found = eges.json(f"inspect {line}")
    assert [list(map(int, items)) for items in found["some_sessions"]] == [[11, 12], [13, 11]]
    assert "--items" not in line or (found["items"]["matched"], found["items"]["unmatched"]) == (2, 1)


def test_it_shows_roles_counts_sessions_and_matches(eges):
    text = eges("inspect ratings.csv --items movies.csv").stdout
    for part in (
        "4 rows gave 4 events",
        "item='movieId'",
        "not used: 'rating'",
        "'11', '12'",
        "genres (2 list values)",
    ):
        assert part in text
    assert "has 2 of the 3 ids in ratings.csv\n  lacks '13'" in text


def test_it_takes_the_reading_options(eges):
    assert eges.json("inspect events.csv --action-weights view=2 --gap 10s")["log"]["sessions"] == 4
    assert "ACTION=WEIGHT" in eges.error("inspect events.csv --action-weights view", 2)
    assert "--item" in eges.error("inspect events.csv --item sku")
