from dataclasses import replace

import numpy as np
import planted

from eges_c import EGES


def test_a_cold_items_popularity_is_that_of_ridge_regression():
    side = planted.side_info(range(60), 4) | {60: {"group": "g1"}}
    model = EGES(planted.sessions(40, 4, 400), side, vector_size=8, epochs=1, sample=0, aggregation="mean")
    scoring = replace(model.settings.scoring, solver_steps=100)
    model._training_set.settings = replace(model.settings, scoring=scoring)
    model.train()
    keys, catalogue = model.wv.index_to_key, model.catalogue
    features = np.zeros((len(keys), 9))
    for row, key in enumerate(keys):
        features[row, int(side[key]["group"][1])] = 1
        features[row, [4 + key % 4, 8]] = 0.5**0.5 * ("tags" in side[key])
    warm = catalogue.counts > 0
    logs = np.log(catalogue.traffic[warm] + 2.0)
    known = features[warm]
    effects = np.linalg.solve(known.T @ known + 9 * np.eye(9), known.T @ (logs - logs.mean()))
    guess = np.exp(logs.mean() + 2 * features @ effects)
    events = np.where(warm, catalogue.traffic + 2, guess / max(20, guess[warm].mean()))
    np.testing.assert_allclose(model.item_vectors()[:, -1], 0.75 * np.log(events), atol=1e-5)
