"""`evaluate`: split, train, rank and score."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.checks import one_of, real_number, whole_number, worker_count
from eges_c.data.corpus import Corpus
from eges_c.data.files import form_of, is_path, is_table
from eges_c.data.sentences import as_corpus
from eges_c.data.side_info import SideInfo
from eges_c.evaluation.comparison import Comparison
from eges_c.evaluation.holdout import Holdout, UserHoldout
from eges_c.evaluation.links import Links
from eges_c.evaluation.result import Evaluation
from eges_c.evaluation.rivals import as_rivals
from eges_c.evaluation.split import Split, Splitter
from eges_c.evaluation.subject import Subject
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.walks import Walks
from eges_c.model import EGES
from eges_c.settings import Settings
from eges_c.tables.events import read_events
from eges_c.tables.side_info import as_side_info


def evaluate(
    sessions: Any,
    side_info: Any = None,
    *,
    task: str = defaults.TASK,
    topn: int = defaults.TOPN,
    split: str = defaults.SPLIT,
    test_share: float = defaults.TEST_SHARE,
    max_cases: int | None = None,
    exclude_seen: bool = True,
    compare: bool = False,
    rivals: Mapping[str, Any] | None = None,
    walks: bool | Mapping[str, Any] = False,
    seed: int = Settings.seed,
    **settings: Any,
) -> Evaluation:
    """Train on part of a log, and predict the rest beside baselines that only count.

    Args:
        sessions: Any form of sentences, or a log's table or path. A file whose name and first lines show
            no table holds a sequence on each line.
        side_info: As for `EGES`.
        task: "next" tests `recommend` on each next event, and "user" `recommend_users` on all later ones.
        topn: The length of each list.
        split: "time" holds out the latest events, and "last" each session's last. "auto" prefers "time".
        test_share: The share of events that a split by time holds out.
        max_cases: The most predictions to test. By default 20,000, and down to 2,000 for many items.
        exclude_seen: False allows and tests repeats of an item in the history.
        compare: Train with no side information (BGE), with equal fields (GES) and with attention (EGES).
        rivals: Other systems to score, by name. Each is a table of item, neighbor, and rank or score, its
            path, or a function from a list of histories to a list of ids for each.
        walks: Train on walks of the training sessions' graph: True, or the arguments of `ItemGraph.walks`.
        seed: For the choice of cases, and for the model.
        settings: Passed to `EGES`.
    """
    for_users = one_of("task", task, ("next", "user")) == "user"
    topn = whole_number("topn", topn, 1, defaults.MOST_EVALUATED_TOPN)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    if not 0 < real_number("test_share", test_share, 0) < 1:
        raise ValueError(f"test_share must be above 0 and below 1, not {test_share}")
    if not isinstance(walks, bool | Mapping):
        raise TypeError(f"walks is True, False or a dict such as {{'walk_length': 10}}, not {walks!r}")
    workers, side, corpus = worker_count(settings.get("workers")), as_side_info(side_info), _corpus(sessions)
    kind, models = _models(side, settings.pop("aggregation", Settings.aggregation), compare)
    splitter = Splitter(test_share, _case_limit(max_cases, corpus, side), exclude_seen, rng)
    parts = splitter.split_users(corpus, split) if for_users else splitter.split(corpus, split)
    _require_cases(parts, exclude_seen, for_users)
    train = _training_corpus(parts.train, walks, seed)
    holdout = (UserHoldout if for_users else Holdout)(
        corpus.vocabulary, parts, side, topn, exclude_seen, workers
    )
    theirs = {
        name: holdout.rival_lists(name, rival) for name, rival in as_rivals(rivals, corpus.vocabulary).items()
    }
    links = None if for_users else Links.draw(corpus, parts, rng)
    comparison = Comparison(holdout, links, holdout.cold_candidates(rng), topn)
    for name, (attributes, aggregation) in models.items():
        model = EGES(train, attributes, aggregation=aggregation, seed=seed, **settings).train()
        comparison.add(name, model, ranks_cold=attributes is not None)
        if name == kind:
            subject = Subject.of(model, corpus, [key for key in settings if settings[key] is not None])
        del model  # one at a time in memory
    return replace(comparison.against_baselines(kind, theirs), subject=subject)


def _case_limit(max_cases: int | None, corpus: Corpus, side: SideInfo) -> int:
    if max_cases is None:  # ranking costs cases times items
        return int(np.clip(1e9 / max(len(corpus.vocabulary), len(side), 1), 2000, 20_000))
    return whole_number("max_cases", max_cases, 1)


def _require_cases(parts: Split, exclude_seen: bool, for_users: bool) -> None:
    if not len(parts.cases):
        repeats = ", or each repeats one (exclude_seen=False tests those)" if exclude_seen else ""
        among, remedy = (
            ("of its user", "a longer log") if for_users else ("in its session", "more or longer sessions")
        )
        raise ValueError(
            f"there is nothing to predict: no held-out event follows an earlier one {among}{repeats}. "
            f"Split {parts.description}; give {remedy}, or try another split"
        )


def _training_corpus(train: Any, walks: bool | Mapping[str, Any], seed: int) -> Any:
    if walks is False or isinstance(train, Walks):
        return train
    return ItemGraph.from_sessions(train).walks(**{"seed": seed, **({} if walks is True else walks)})


def _corpus(sessions: Any) -> Corpus:
    is_log = is_table(sessions) or (is_path(sessions) and form_of(sessions) == "log")
    return as_corpus(read_events(sessions) if is_log else sessions)


def _models(
    side: SideInfo, aggregation: str, compare: bool
) -> tuple[str, dict[str, tuple[SideInfo | None, str]]]:
    """Return the kind that was asked for, and the side information and aggregation of each to train."""
    if compare and not side.fields:
        raise ValueError("compare needs side information, since it shows what that adds")
    kind = "BGE" if not side.fields else "GES" if aggregation == "mean" else "EGES"
    others = {"BGE": (None, "mean"), "GES": (side, "mean"), "EGES": (side, "attention")} if compare else {}
    return kind, {**others, kind: (side, aggregation)}
