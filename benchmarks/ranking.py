"""What vectors, counts and the ranker each add, on a log's last days. Arguments: EVENTS [ITEMS]"""

from functools import partial
from unittest.mock import patch

from eges_c import evaluate
from eges_c.tuning import Reranking

NO_COUNTS = patch("eges_c.lifecycle.ranker_fitting.Reranking", partial(Reranking, most_partners=0))


def main(events: str, items: str | None = None) -> None:
    run = partial(evaluate, events, items)
    whole, vectors = run(), run(ranking="vectors")
    with NO_COUNTS:
        uncounted = run()
    for name, result in ("vectors", vectors), ("vectors and ranker", uncounted), ("all three", whole):
        print(f"{name:20} {result.ratio:.2f} times the best baseline")
    print(whole)
