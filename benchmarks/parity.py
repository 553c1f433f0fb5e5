"""Is "dot" as accurate as gensim at the same settings? Arguments: EVENTS [SEEDS [EPOCHS ...]]

Holds out each session's last item, and looks for it among the ten nearest to the item before.
"""

import numpy as np
from gensim.models import Word2Vec

from eges_c import EGES, read_events


def hit_rate(wv, cases: list[tuple[list[str], str]]) -> float:
    cases = [(history, target) for history, target in cases if history[-1] in wv]
    keys, unit, hits = wv.index_to_key, wv.get_normed_vectors(), 0
    row = {key: at for at, key in enumerate(keys)}
    for start in range(0, len(cases), 1000):
        block = cases[start : start + 1000]
        scores = unit[[row[history[-1]] for history, _ in block]] @ unit.T
        for cosines, (history, target) in zip(scores, block, strict=True):
            cosines[[row[key] for key in history if key in row]] = -1
            hits += target in row and np.count_nonzero(cosines > cosines[row[target]]) < 10
    return hits / len(cases)


def main(events: str, seeds: str = "5", *epochs: str) -> None:
    sessions = [list(map(str, session)) for session in read_events(events) if len(session) > 2]
    train = [session[:-1] for session in sessions]
    cases = [(session[:-1], session[-1]) for session in sessions if session[-1] not in session[:-1]]
    for count in map(int, epochs or (5, 30)):
        rates = []
        for seed in range(int(seeds)):
            settings = {"vector_size": 128, "min_count": 1, "workers": 2, "epochs": count, "seed": seed}
            models = EGES(train, objective="dot", **settings).train(), Word2Vec(train, sg=1, **settings)
            rates.append([hit_rate(model.wv, cases) for model in models])
        ours, theirs = np.mean(rates, axis=0)
        print(f"{count} epochs: {ours:.4f}   gensim {theirs:.4f}   {ours / theirs:.3f}x", flush=True)
