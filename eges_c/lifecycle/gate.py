"""Check the served model on a new log, and decide whether the update may go on.

docs/evaluation-methods.md gives the reasons.
"""

from eges_c.data.corpus import Corpus, Sequences
from eges_c.errors import GateError
from eges_c.evaluation.new_log import check_on
from eges_c.evaluation.result import CHANCE, Evaluation
from eges_c.ranking.recommender import Recommender
from eges_c.ranking.snapshot import Snapshot

LUCK = 0.002  # a hit rate that a few lucky cases can add
RANDOM_TIMES, RANDOM_PLUS = 3, 0.03  # a hit rate below this, against that of random lists, is next to none


def checked(model: Recommender, served: Snapshot, log: Corpus, min_ratio: float | None) -> Evaluation | None:
    """Return the check, if the log has enough cases for one. Raise GateError if it fails `min_ratio`."""
    if not isinstance(log, Sequences):
        if min_ratio:
            raise ValueError("min_ratio needs sessions to test on, and walks are none: give the log itself")
        return None
    check = check_on(log, model, served)
    if check and min_ratio:
        require_ratio(check, min_ratio)
    return check


def require_ratio(check: Evaluation, min_ratio: float) -> None:
    """A small log's ratio is noisy, so a model that clearly uses the histories gets the benefit of the doubt.

    A log of shuffled ids must not get it. There all methods may fail alike, which gives a ratio near 1.
    """
    own, chance = (check.scores["all"][method]["hit_rate"] for method in (check.model, CHANCE))
    at_random = check.topn / check.items
    uses_histories = own.low > max(chance.value, at_random) + LUCK
    value, low, high = check.hit_ratio
    figures = f"on {check.cases['all']:,} cases of the new log, the model's hit rate is {own.value:.4f}"
    remedy = "To absorb the log all the same, give force=True"
    if not uses_histories and own.high < RANDOM_TIMES * at_random + RANDOM_PLUS:
        raise GateError(
            f"{figures}, and {chance.value:.4f} by chance. Are the log's ids mixed up? {remedy}", check
        )
    if (high if uses_histories else value) < min_ratio:
        raise GateError(
            f"{figures}: {value:.2f} [{low:.2f}, {high:.2f}] times that of {check.best_baseline}, "
            f"below min_ratio={min_ratio:g}. {remedy}",
            check,
        )
