"""Any split of a timed log into files, formats and row orders gives the same sessions."""

import json

import numpy as np
import pandas as pd
import pytest

from eges_c.tables.events import read_events

T = 1_700_000_000
WRITERS = {
    "csv": lambda part, path: part.to_csv(path, index=False),
    "tsv": lambda part, path: part.to_csv(path, index=False, sep="\t", na_rep="NULL"),
    "parquet": lambda part, path: part.to_parquet(path, index=False),
    "jsonl": lambda part, path: part.to_json(path, orient="records", lines=True),
}


def random_log(rng, size=1500):
    """Ties of all sizes, anonymous rows, long and short ids, and session ids that users share."""
    users = np.array([None, *(f"u{n}" for n in range(20)), *(f"customer-{n}" for n in range(20))])
    log = pd.DataFrame(
        {
            "user": rng.choice(users, size),
            "session": rng.integers(60, size=size),
            "item": rng.integers(40, size=size),
            "time": T + rng.integers(12, size=size) * 2000,
            "action": rng.choice(["view", "buy", "refund"], size),
            "quantity": rng.integers(1, 4, size),
        }
    )
    log.loc[:200, ["user", "session", "time"]] = "u1", 99, T
    return log


def contents(sessions):
    users = [sessions.users.ids[row] if row >= 0 else None for row in sessions.users.rows]
    arrays = sessions.tokens, sessions.offsets, sessions.times, sessions.weights
    return list(map(str, sessions.vocabulary)), users, [a.tolist() for a in arrays], sessions.summary.dropped


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{}, {"gap": "auto", "session": "", "drop_repeats": True, "min_dwell": 3000}]
)
def test_files_formats_and_row_orders_make_no_difference(tmp_path, seed, options):
    rng = np.random.default_rng(seed)
    log, options = random_log(rng), {"weight": "quantity", "action_weights": {"buy": 5}, **options}
    log = log.dropna() if options.get("session") == "" else log
    expected = read_events(log, **options)
    assert expected.unordered and len(expected) > 30
    for suffix, write in WRITERS.items():
        (tmp_path / suffix).mkdir()
        shuffled, cuts = log.sample(frac=1, random_state=rng), [0, *sorted(rng.choice(1000, 2) + 1), len(log)]
        for at in range(3):
            part = shuffled.iloc[cuts[at] : cuts[at + 1]]
            write(part.astype({"item": float}) if at == 1 else part, tmp_path / suffix / f"{at}.{suffix}")
        assert contents(read_events(tmp_path / suffix, **options)) == contents(expected), suffix
    again = read_events(log, **json.loads(json.dumps(expected.options)))
    assert contents(again) == contents(expected)


def test_each_event_keeps_its_user_time_and_weight():
    log = random_log(np.random.default_rng(0)).dropna()
    sessions = read_events(log, weight="quantity", actions="all")
    users = sessions.users.ids.keys(sessions.users.rows.repeat(np.diff(sessions.offsets)))
    found = zip(
        users,
        sessions.vocabulary.keys(sessions.tokens),
        sessions.times // 10**6,
        sessions.weights,
        strict=True,
    )
    assert sorted(found) == sorted(zip(log.user, log["item"], log.time, log.quantity, strict=True))
    assert len(sessions) == len(log.groupby(["user", "session"]))
    assert (np.diff(sessions.times[sessions.offsets[:-1]]) >= 0).all()


def test_no_item_always_leads_its_baskets():
    log = pd.DataFrame(
        [(n, item, T + n) for n in range(300) for item in "abc"], columns=["basket", "item", "time"]
    )
    firsts = pd.Series([basket[0] for basket in read_events(log)]).value_counts()
    assert len(firsts) == 3 and firsts.min() > 70
    ordered = read_events(log, ties="ordered")
    assert list(ordered) == [["a", "b", "c"]] * 300 and not ordered.unordered


def test_a_set_is_filtered_as_a_whole():
    rows = [
        ("a", 0, 1),
        ("b", 0, 1),
        ("a", 0, 3),
        ("a", 10, 1),
        ("a", 11, 2),
        ("c", 20, 1),
        ("d", 20, 1),
        ("e", 21, 1),
    ]
    log = pd.DataFrame(
        [(1, item, T + time, n) for item, time, n in rows], columns=["user", "item", "time", "n"]
    )

    def kept(**options):
        sessions = read_events(log, weight="n", **options)
        return sorted(zip(sessions.times // 10**6 - T, next(iter(sessions)), sessions.weights, strict=True))

    assert kept(drop_repeats=True)[:4] == [(0, "a", 3), (0, "b", 1), (10, "a", 2), (20, "c", 1)]
    assert [event[:2] for event in kept(min_dwell=2)] == [(0, "a"), (0, "a"), (0, "b"), (11, "a"), (21, "e")]
