"""The objectives: what each one scores, and how it steps. Each has a class of its name in `_train.pyx`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from eges_c.tuning import Learning, Scoring

LONG = 2e7  # events
MOST_REPEATS = 50


class Load(NamedTuple):
    """How hard a run pushes on its rows."""

    alpha: float
    negative: int
    pairs: float  # of the average centre
    top_share: float  # of the commonest item, among the events or among the negatives
    n_items: int
    on_walks: bool = False
    values: float = 0  # of the average item


class TileShape(NamedTuple):
    centres: int  # the consecutive events of one step
    pool: int  # the negatives that they share
    most_pairs: float  # a centre with more takes a step no longer than these would give
    negative_writes: float  # how many plain updates the pool's steps amount to


class Loss(NamedTuple):
    """A pair's logit is `slope * score + bias`. `Learning` explains the rest."""

    slope: float = 1
    bias: float = 0
    own_dropout: float = 0
    value_dropout: float = 0
    logit_rate: float = 1
    logit_period: int = 1


class Effort(NamedTuple):
    """How much a run does by default."""

    visits: int  # to the average item
    most_epochs: int
    negative: int
    negative_if_long: int  # many help sparse logs most, and there they are cheap
    least_events: float = 2e6  # a tiny corpus is repeated until it gives so many

    def n_negatives(self, n_tokens: float) -> int:
        return self.negative if n_tokens < LONG else self.negative_if_long

    def n_epochs(self, n_tokens: float, n_items: int) -> int:
        by_visits = min(round(self.visits * n_items / n_tokens), self.most_epochs)
        return max(by_visits, min(math.ceil(self.least_events / n_tokens), MOST_REPEATS))


@dataclass(frozen=True)
class Objective(ABC):
    learning: Learning
    scoring: Scoring

    has_contexts: ClassVar[bool]  # whether targets are rows of their own, or else the items' unit vectors
    adagrad: ClassVar[bool]
    measures_fields: ClassVar[bool]  # whether all items share a measured logit for each field
    # Defaults.
    alpha: ClassVar[float]
    from_noise: ClassVar[Effort]
    from_counts: ClassVar[Effort | None] = None  # where the weights can start from counted partners
    on_walks: ClassVar[Effort]  # which repeat their edges, and need less

    @abstractmethod
    def tile_shape(self, load: Load) -> TileShape: ...

    def pair_weight(self, distance: int) -> float:
        return 1

    def start_bound(self, vector_size: int) -> float:
        return 1 / vector_size

    def n_learned(self, vector_size: int) -> int:
        """Return how many coordinates train. The others start at zero in every row, and so stay there."""
        return vector_size

    def loss(self, load: Load, best_field_weight: float) -> Loss:
        return Loss()

    def _pool(self, wanted: float) -> int:
        """The kernel scores negatives in fours."""
        return min(max(4 * math.ceil(wanted / 4), self.learning.least_pool), self.learning.most_pool)


class Cosine(Objective):
    """x = tau cos(H_v, H_u) + b, by Adagrad, whose steps are bounded however many pairs move a row."""

    has_contexts, adagrad, measures_fields = False, True, True
    alpha = 0.03
    from_noise = Effort(visits=2000, most_epochs=20, negative=50, negative_if_long=20)
    from_counts = Effort(visits=300, most_epochs=4, negative=32, negative_if_long=20, least_events=4e5)
    on_walks = from_noise._replace(visits=100)

    def tile_shape(self, load: Load) -> TileShape:
        learning = self.learning
        pool = self._pool(load.negative * learning.cosine_pool_per_negative)
        return TileShape(learning.walk_tile if load.on_walks else learning.cosine_tile, pool, math.inf, pool)

    def pair_weight(self, distance: int) -> float:
        return 1 / distance

    def start_bound(self, vector_size: int) -> float:
        return self.learning.cosine_start / vector_size

    def n_learned(self, vector_size: int) -> int:
        return vector_size - (vector_size >= self.scoring.evidence_from_size)

    def loss(self, load: Load, best_field_weight: float) -> Loss:
        learning = self.learning
        surplus = 1 - learning.walk_values / max(load.values, 1) if load.on_walks else 0
        return Loss(
            slope=self.scoring.temperature,
            bias=learning.bias + learning.bias_per_log_negative * math.log(load.negative),
            # Useless fields cannot stand in for an item.
            own_dropout=learning.own_dropout * best_field_weight,
            value_dropout=max(learning.value_dropout, min(surplus, learning.most_dropout)),
            logit_rate=learning.logit_rate,
            logit_period=learning.logit_period,
        )


class Dot(Objective):
    """x = H_v . Z_u, by plain SGD: the paper's objective, and word2vec's skip-gram."""

    has_contexts, adagrad, measures_fields = True, False, False
    alpha = 0.025
    from_noise = Effort(visits=1000, most_epochs=30, negative=5, negative_if_long=5)
    on_walks = from_noise._replace(visits=250)

    def tile_shape(self, load: Load) -> TileShape:
        learning, pairs = self.learning, min(load.pairs, self._most_pairs(load))
        pool = self._pool(learning.dot_pool_per_draw * pairs * load.negative + learning.dot_pool_offset)
        return self._stable_shape(load, pairs, pool, learning.dot_tile)

    def _most_pairs(self, load: Load) -> float:
        crowding = self.learning.top_item_repeats * load.top_share
        safe = self.learning.safe_load / (self.alpha * load.negative * crowding)
        return max(min(self.learning.most_pairs, safe), 1)

    def _stable_shape(self, load: Load, pairs: float, pool: int, longest: int) -> TileShape:
        """Return the longest tile whose centres, all together, do not move any one row too far."""
        share = max(1 / pool, self.learning.top_item_repeats * load.top_share)
        centres = int(
            min(max(self.learning.safe_load / (load.alpha * pairs * load.negative * share), 1), longest)
        )
        centres = centres - centres % 3 or centres  # the kernel is fastest in threes
        return TileShape(centres, pool, self._most_pairs(load), centres * load.negative)


@dataclass(frozen=True)
class Cbow(Dot):
    """word2vec's CBOW: `Dot`, where H is the window's rows together, and the target is the centre."""

    mean: bool = True  # of the window's rows, or else their sum

    def start_bound(self, vector_size: int) -> float:
        """A mean of random rows is shorter than one of them, and contexts would be slow to leave zero."""
        return (self.learning.cbow_start if self.mean else 1) / vector_size

    def tile_shape(self, load: Load) -> TileShape:
        # Neighbouring windows overlap, so they all push a negative the same way: fewer must share one.
        learning = self.learning
        small = load.n_items < learning.cbow_small_vocabulary
        pool = learning.most_pool if small else self._pool(learning.cbow_pool_per_negative * load.negative)
        return self._stable_shape(load, 1, pool, learning.cbow_tile)


OBJECTIVES: dict[str, type[Cosine | Dot]] = {"cosine": Cosine, "dot": Dot}
