"""What the ranker adds to the vectors, on a log's last days. Arguments: EVENTS [ITEMS]"""

from eges_c import evaluate


def main(events: str, items: str | None = None) -> None:
    for ranking in "vectors", "learned":
        print(f"{ranking:8} {evaluate(events, items, ranking=ranking).ratio:.2f} times the best baseline")
