"""The constants that were chosen by experiment.

A model keeps the values that it was made with, and its file holds them. So retuning one here changes new
models only. docs/model.md has the formulas that they enter.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scoring:
    """What a trained model's answers depend on, beside its weights."""

    temperature: float = 10.0  # tau, which turns a cosine into a logit
    cold_trust: float = 0.7  # scales a cold query: it is a guess, so popularity counts for more

    # Each of a history's last items proposes what comes next, and leans toward the history's taste.
    proposers: int = 5
    proposer_decay: float = 0.4
    proposer_share: float = 0.8
    taste_items: int = 20
    taste_decay: float = 0.8
    taste_share: float = 0.35

    # The last coordinate of `wv` tells how well known an item is, as a share of |H|.
    evidence_from_size: int = 16  # shorter vectors cannot spare a coordinate
    least_evidence: float = 0.6  # at no events
    most_evidence: float = 1.0
    half_evidence_events: float = 20
    cold_evidence_on_walks: float = -0.7

    # Popularity. A cold item's is guessed by ridge regression on its values.
    traffic_kept: float = 0.9  # of the old traffic, at each update
    warm_pseudo_events: float = 2
    ridge: float = 9
    solver_steps: int = 12
    cold_spread: float = 2  # regression narrows its guesses, and ranking does better with them widened again
    cold_discount: float = 20  # the least divisor of a guess, so that the unclicked do not crowd lists


@dataclass(frozen=True)
class Learning:
    """What training depends on, beside the settings, and so what an update must continue with."""

    # The cosine objective.
    cosine_start: float = 10  # over the vector size, the bound of the random first weights
    first_accumulator: float = 1e-3
    bias: float = -2  # b, with one negative
    bias_per_log_negative: float = -1.3
    own_dropout: float = 0.1  # the chance that an occurrence trains as a cold item
    value_dropout: float = 0.3  # otherwise, the chance that each of its values is left out
    logit_rate: float = 0.1  # as a share of the learning rate
    cosine_tile: int = 36
    cosine_pool_per_negative: float = 0.64

    # Plain SGD overshoots if many pairs move a row at once, so under "dot" and CBOW the tile may shrink.
    safe_load: float = 2.0  # the learning rate times the weight of the pairs that move one row in one step
    top_item_repeats: float = 4  # how often the commonest item may come up, as a multiple of its share
    most_pairs: float = 20  # of one centre, at the default rate
    dot_tile: int = 18
    dot_pool_per_draw: float = 0.6  # a draw is one negative of one of a centre's pairs
    dot_pool_offset: float = -10
    cbow_tile: int = 12
    cbow_pool_per_negative: float = 3
    cbow_small_vocabulary: int = 2000  # below this, the largest pool is used
    least_pool: int = 8
    most_pool: int = 32

    # Measuring how useful each field is.
    sampled_chunks: int = 64
    sampled_chunk_tokens: int = 1024
    noise_gain: float = 3e-4  # nats; random fields stay well below this
    half_weight_gain: float = 0.02  # a field with this share of the best field's gain gets half weight
    least_field_weight: float = 0.01

    # Threads keep private copies of busy rows.
    busy_writes: float = 0.01  # a tile, above which a row is copied
    missed_writes: float = 32  # how far a copy falls behind the other threads, however many they are
