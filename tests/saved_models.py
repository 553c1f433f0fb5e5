"""Small models of every kind, and their answers. `python tests/saved_models.py FOLDER` saves both.

Run it once for each new file format, into tests/fixtures/format-N. A released folder never changes.
"""

import json
import sys
from pathlib import Path

import numpy as np
import planted
import pyarrow as pa

from eges_c import EGES, ItemGraph, KeyedVectors, Word2Vec, read_events

SESSIONS = planted.sessions(20, 4, 300)
NEXT_DAY = [*planted.sessions(24, 4, 100, seed=1), ["alone"]]
# Items 24 to 27 are never clicked.
SIDE = {
    item: fields | {"price": 1.5 * item + 0.25} for item, fields in planted.side_info(range(28), 4).items()
}
NEWCOMER = {"group": "g1", "tags": ["t1"], "price": 12.5}
START, DAY = np.datetime64("2024-01-01T00:00:00"), 86400


def orders(n_users=300, n_items=200, groups=10, days=range(60), seed=0):
    """Return a log of baskets. User u keeps to group u % groups, and mostly buys `usual(u)` there."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(n_users):
        for day in rng.choice(days, min(8, len(days)), replace=False):
            others = rng.integers(n_items // groups, size=3) * groups + user % groups
            items = {*rng.choice(usual(user, n_items, groups), 2, replace=False).tolist(), *others.tolist()}
            time = (START + day * DAY + rng.integers(DAY // 2)).item()
            rows += [
                {"user": f"shopper-{user}", "item": item, "time": time, "quantity": int(rng.integers(1, 4))}
                for item in sorted(items)
            ]
    return pa.Table.from_pylist(rows)


def usual(user, n_items=200, groups=10):
    ranks = np.random.default_rng(user).choice(n_items // groups, 3, replace=False)
    return (ranks * groups + user % groups).tolist()


def models():
    def eges(sentences=SESSIONS, **options):
        return EGES(sentences, SIDE, **{"vector_size": 20, "epochs": 5, "workers": 1} | options).train()

    updated = eges().update(NEXT_DAY, {3: NEWCOMER | {"colour": "red"}})
    updated.remove_items([7])
    words = Word2Vec(SESSIONS, vector_size=100, min_count=1, workers=1, compute_loss=True, comment="made up")
    vectors = KeyedVectors(100)
    vectors.add_vectors([1, 2, "007", "鞋"], np.random.default_rng(0).normal(size=(4, 100)))
    vectors.set_vecattr(1, "note", {"tags": ["a"]})
    return {
        "100-dimensions": eges(vector_size=100),
        "dot": eges(objective="dot"),
        "mean": eges(aggregation="mean"),
        "walks": eges(ItemGraph.from_sessions(SESSIONS).walks(5, 8)),
        "timed": eges(read_events(orders(100, 24, 4), weight="quantity")),
        "vectors": EGES(
            read_events(orders(100, 24, 4)),
            {item: fields | {"text": np.cos(np.arange(8) * item)} for item, fields in SIDE.items()},
            vector_size=20,
            epochs=5,
            workers=1,
        ).train(),
        "updated": updated,
        "word2vec": words,
        "keyed-vectors": vectors,
    }


def load(path, mmap=False):
    return {"word2vec": Word2Vec, "keyed-vectors": KeyedVectors}.get(path.stem, EGES).load(path, mmap)


def answers(model):
    """Return what the model says as it is, and after a change that computes its scores anew."""
    if isinstance(model, KeyedVectors):
        return _vector_answers(model) | {"note": model.get_vecattr(1, "note")}
    model.workers = 1
    if isinstance(model, Word2Vec):
        found = _vector_answers(model.wv) | {"predicted": model.predict_output_word([1, 5], 3)}
        return found | {
            "loss": model.get_latest_training_loss(),
            "count": int(model.wv.get_vecattr(1, "count")),
        }
    found = {"loaded": _answers(model)}
    if model.provenance.log and model.provenance.log.form == "log":
        found["users"] = model.recommend_users(orders(2, 24, 4), 3, exclude_seen=False)
    model.add_items({"new": NEWCOMER | dict.fromkeys(model.catalogue.side.sketches, np.sin(np.arange(8)))})
    return found | {"added": _answers(model) | {"new": model.recommend("new", 3)}}


def _vector_answers(wv):
    return {"ids": wv.index_to_key, "similar": wv.most_similar(1, topn=3), "vector": wv[2][-4:].tolist()}


def _answers(model):
    return _vector_answers(model.wv) | {
        "popular": model.recommend([], 3),
        "after one": model.recommend(1, 3),
        "after a cold one": model.recommend(25, 3),
        "after many": model.recommend([*range(8, 20), *range(20, 8, -1), 2], 3, exclude_seen=False),
        "cold": model.recommend(1, candidates=[24, 25]),
        "attention": model.attention(5),
        "inferred": model.infer_vector({"price": 12.5})[-4:].tolist(),
        "losses": model.losses,
    }


if __name__ == "__main__":
    for name, made in models().items():
        made.save(file := Path(sys.argv[1], f"{name}.eges"))
        file.with_suffix(".json").write_text(json.dumps(answers(load(file))) + "\n")
