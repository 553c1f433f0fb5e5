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

    # by="together" divides each item's odds by its traffic plus that of a middling item.
    rare_traffic: float = 0.75  # the share of all traffic that items rarer than that one have
    least_lift_events: float = 10
    bestsellers: int = 50  # are never middling, whatever share they have
    ranked_lift: float = 1.15  # a power of that divisor, since a network adds some popularity of its own
    most_lists: float = 0.08  # the share of sampled lists beyond which a network's favourite is held back

    # New slots go to the cold item with the best log-odds, less its appeal to all lists, plus a lot.
    slot_lottery: float = 0.5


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
    logit_period: int = 4  # logits move slowly, so one tile in so many takes their step, at that multiple
    cosine_tile: int = 36
    cosine_pool_per_negative: float = 0.64
    walk_tile: int = 72  # walks come back to each item often, so more of their events can share a negative
    walk_values: float = 4  # and more values are left out, if the average item would keep over so many
    most_dropout: float = 0.7

    # Plain SGD overshoots if many pairs move a row at once, so under "dot" and CBOW the tile may shrink.
    safe_load: float = 2.0  # the learning rate times the weight of the pairs that move one row in one step
    top_item_repeats: float = 4  # how often the commonest item may come up, as a multiple of its share
    most_pairs: float = 20  # of one centre, at the default rate
    dot_tile: int = 18
    dot_pool_per_draw: float = 0.6  # a draw is one negative of one of a centre's pairs
    dot_pool_offset: float = -10
    cbow_start: float = 4  # as `cosine_start`, where H is a mean; word2vec has 1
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


@dataclass(frozen=True)
class Sketching:
    """How a vector field's codebook is fitted. The model keeps the codebook, and needs these no more."""

    measured: int = 4096  # vectors that the principal components are taken from
    power_steps: int = 5
    ridge: float = 0.1  # components are whitened, but one far below the mean variance stays weak
    items_a_centre: int = 8
    most_centres: int = 4096
    cluster_steps: int = 2


@dataclass(frozen=True)
class Smoothing:
    """How a first run's weights start from counted partners. Nothing later needs it, so it is not saved."""

    steps: int = 4
    own_share: float = 0.5  # beside the partners' 1
    values_share: float = 0.3
    damping: float = 0.5  # a partner pulls by its count over this power of all its counts
    sampled: int = 1024  # items that the whitening is measured on
    ridge: float = 0.01
    value_scale: float = 2  # a value's row ends as so many times the mean of its holders' unit vectors


@dataclass(frozen=True)
class Reranking:
    """What the learned ranker's counts, candidates and features depend on, and how it is fitted."""

    # A first log's half-lives are the spans of these shares of its events, the newest: slow, medium and fast.
    half_life_shares: tuple[float, ...] = (0.3, 0.08, 0.01)

    # Counted partners.
    window: int = 8  # steps
    reach: int = 32  # events on each side, which is how a large basket costs linear time
    partners: float = 36  # for the average item; a busier one keeps more, by the root of its events
    least_partners: int = 4
    most_partners: int = 400
    partner_damping: float = 0.6  # partners compete by their count over this power of their own events
    direct_rate: float = 0.075

    # Candidates.
    nearest: int = 64  # by vectors and popularity, or as many as the list is long
    proposed: int = 120  # among the partners of the history
    trending: int = 24
    voters: int = 200  # the history's latest distinct items, which bring their partners and attributes
    own: int = 1000  # those that are candidates themselves
    trend_share: float = 0.5  # how far the search leans from all-time popularity toward recent
    query_mix: tuple[float, ...] = (0.3, 0.4, 0.3)  # of the last item, the faded mean and the plain mean

    # A cold item borrows the partners of warm ones, by a softmax over their cosine and their popularity.
    stand_ins: int = 24
    lenders: int = 30_000  # the most popular items, among which they are sought
    lender_sharpness: float = 7
    lender_likeness: float = 8  # of their sketches
    lender_popularity: float = 0.5

    # Features. A count x enters as ln(1 + scale x).
    fade: float = 0.6  # a step
    user_step: float = 0.5  # in a user's history, the time that counts as a step, in slow half-lives
    prior_events: float = 5  # an item's repeat rate starts from the usual one, as if seen so often
    popularity_scales: tuple[float, ...] = (1, 10, 10, 10)  # all events, and by each half-life
    share_scale: float = 200
    count_scale: float = 10
    direct_scale: float = 50

    # Fitting.
    most_events: int = 1_000_000  # of a longer log, the newest so many stand for the whole
    held_share: float = 0.1
    hidden_share: float = 0.03  # of the items; the pilot sees none of their events, so they are cold to it
    cold_cases: int = 2000  # after such an item, and as many that rank such items only
    pilot_epochs: float = 0.25  # as a share of the real run's
    most_cases: int = 10_000
    least_cases: int = 100
    cases_a_history: int = 30
    one_item_cases: int = 8000  # further ones, with only their last item
    most_searched: int = 12_000  # items, the most popular, among which a case's nearest are sought
    lesson_nearest: int = 32  # of which a case takes so many; later ones would seldom be drawn
    sampled: int = 32  # candidates of a case
    members: int = 2  # networks, which are averaged
    hidden: int = 24  # units of each
    passes: int = 4
    steps: int = 800  # few cases get more passes, to come near so many
    most_passes: int = 12
    batch: int = 64
    rate: float = 0.02
    refit_rate: float = 0.004
    decay: float = 0.05
    decay_cases: float = 500  # over the number of cases, adds to `decay`: few stay near the formula
