"""The items and cases on which every method is ranked, and the scores that their lists earn."""

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Rows
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.side_info import SideInfo
from eges_c.data.vocabulary import Key, Ranking, Vocabulary
from eges_c.evaluation.baselines import Baselines
from eges_c.evaluation.cases import Cases
from eges_c.evaluation.metrics import Estimate, accuracy, coverage, set_accuracy
from eges_c.evaluation.past import Past
from eges_c.evaluation.result import METRICS
from eges_c.evaluation.rivals import Rival, rival_lists
from eges_c.evaluation.split import Split
from eges_c.evaluation.votes import VoteRanker
from eges_c.ranking.recommender import Recommender

HEAD_SHARE = 0.2
COLD_CANDIDATES = 2000  # cold items that compete among themselves


class Holdout:
    """Tests what comes next after a history.

    Rows of `items` are the trained items by falling popularity, then the other listed ones. After those
    `n_known` come the ids that only held-out events have, which no method can list.
    """

    task = "next"

    def __init__(
        self, logged: Vocabulary, split: Split, side: SideInfo, topn: int, exclude_seen: bool, workers: int
    ) -> None:
        train, ranked = split.train, split.train.ranked()
        ranked = ranked[np.argsort(-train.traffic[ranked], kind="stable")]
        ranked = ranked[train.traffic[ranked] > 0]
        known = train.vocabulary.take(ranked).union(side.items)
        self.items, self.n_warm, self.n_known = known.union(logged), len(ranked), len(known)
        self.split, self.side, self.rows = split, side.select(self.items), self.items.rows(logged)
        self.counts: Doubles = np.pad(train.traffic[ranked], (0, len(self.items) - len(ranked)))
        self.cases = split.cases.renumbered(self.rows)
        self.topn, self.exclude_seen = min(topn, len(known)), exclude_seen
        ranker = VoteRanker(len(self.items), self.n_known, self.topn, exclude_seen, workers)
        self.baselines = Baselines(Past(train, self.items), self.counts, ranker)

    def segments(self) -> dict[str, Mask]:
        """Mark the items of each segment."""
        rows, n_head = np.arange(len(self.items)), np.ceil(HEAD_SHARE * self.n_warm)
        head, cold = rows < n_head, rows >= self.n_warm
        return {"all": rows >= 0, "head": head, "tail": ~head & ~cold, "cold": cold}

    def cold_candidates(self, rng: np.random.Generator) -> Rows:
        """Return a sample of the cold items that have side information, those that are targets first."""
        cold = rng.permutation(self.n_warm + np.flatnonzero(self.side.held.lengths[self.n_warm :]))
        wanted = np.isin(cold, self.cases.targets.values)
        # Shuffled again, or the order that fills short lists would give the targets away.
        return rng.permutation(cold[np.argsort(~wanted, kind="stable")[:COLD_CANDIDATES]]).astype(np.int32)

    def model_lists(self, model: Recommender, cases: Cases, candidates: Rows | None = None) -> Rows:
        allowed = None if candidates is None else self.items.keys(candidates)
        return padded_rows(ids_of(self._rankings(model, cases, allowed)), self.items, self.topn)

    def rival_lists(self, name: str, rival: Rival) -> Rows:
        lists = rival_lists(name, rival, self.cases.keys(self.items), self.topn, self.exclude_seen)
        return padded_rows(lists, self.items, self.topn)

    def baseline_lists(self) -> dict[str, Rows]:
        return self.baselines.next_lists(self.cases)

    def scores(self, lists: dict[str, Rows], cases: Cases, items: Mask) -> dict[str, dict[str, Estimate]]:
        return score_lists(lists, cases, items, self.n_known, self.topn, self.task)

    def _rankings(self, model: Recommender, cases: Cases, allowed: list[Key] | None) -> list[Ranking]:
        histories = cases.keys(self.items)
        return model.recommend_many(histories, self.topn, candidates=allowed, exclude_seen=self.exclude_seen)


class UserHoldout(Holdout):
    """Tests what a returning user has later. Each case is one user's."""

    task = "user"

    def baseline_lists(self) -> dict[str, Rows]:
        return self.baselines.user_lists(self.cases, len(self._log()[1].ids))

    def _rankings(self, model: Recommender, cases: Cases, allowed: list[Key] | None) -> list[Ranking]:
        log, users = self._log()
        theirs = log.keep(np.isin(users.rows, cases.owners).repeat(np.diff(log.offsets)))
        found = model.recommend_users(theirs, self.topn, candidates=allowed, exclude_seen=self.exclude_seen)
        return [found[user] for user in users.ids.keys(cases.owners)]

    def _log(self) -> tuple[Sequences, Owners]:
        log = self.split.train
        assert isinstance(log, Sequences)
        assert log.users is not None
        return log, log.users


def ids_of(rankings: list[Ranking]) -> list[list[Key]]:
    return [[key for key, _ in ranking] for ranking in rankings]


def padded_rows(lists: list[list[Key]], items: Vocabulary, topn: int) -> Rows:
    """An empty place is -1, and so is an id that `items` lacks."""
    rows = np.full((len(lists), topn), -1, np.int32)
    filled = np.arange(topn) < np.array(list(map(len, lists)))[:, None]
    rows[filled] = items.rows([key for keys in lists for key in keys])
    return rows


def score_lists(
    lists: dict[str, Rows], cases: Cases, items: Mask, n_known: int, topn: int, task: str
) -> dict[str, dict[str, Estimate]]:
    """Score each method on the marked targets, and its coverage of the marked items that can be listed."""
    wanted, listable = items[cases.targets.values], items & (np.arange(len(items)) < n_known)
    owners = cases.owners[cases.targets.owners[wanted]]

    def score(top: Rows) -> dict[str, Estimate]:
        ranks = cases.ranks(top)[wanted]
        accuracies = set_accuracy(ranks, owners, topn) if task == "user" else accuracy(ranks, owners)
        return dict(zip(METRICS[task], (*accuracies, coverage(top, cases.owners, listable)), strict=True))

    return {method: score(top) for method, top in lists.items()}
