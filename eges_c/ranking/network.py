"""The ranker's small network, and its fitting by softmax over each case's candidates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eges_c._native import builds
from eges_c._util.arrays import Floats, Offsets, round_up
from eges_c._util.lazy import lazy
from eges_c._util.storage import Arrays, checked
from eges_c._util.threads import run_jobs
from eges_c.tuning import Reranking

MEASURED = 500  # cases from which the features' means and spreads are taken
RARE = 0.01  # the share of a feature's values that are too low to learn much about
WARM_UP = 20  # steps over which the rate rises


class Examples(NamedTuple):
    """What `Batch.sample` in _native/reranking.pyx writes."""

    # [case, feature, candidate], the right candidate first; the last row is added to the scores
    cases: Floats
    importance: Floats
    usable: Offsets  # the cases whose target was a candidate


@dataclass(frozen=True)
class Network:
    """Several networks whose scores are averaged. Each has one hidden layer beside a linear term."""

    # The lowest and the highest value of each feature that fitting saw. Beyond them a network only guesses:
    # it would take a cold item's lack of events for an extreme, and might put such items first.
    ranges: Floats
    standardise: Floats  # [feature, feature]; it can shift too, since the first feature is always 1
    weights: Floats  # [member, unit, feature], where the last unit is the linear term
    output: Floats  # [member, unit]

    @classmethod
    def blank(cls, examples: Examples, tuning: Reranking, seed: int) -> "Network":
        """Return a network that adds nothing to the formula yet."""
        some = examples.cases[examples.usable[:: len(examples.usable) // MEASURED + 1]].transpose(0, 2, 1)
        features = some[some[:, :, 0] == 1][:, :-1]  # the first feature is 0 in the padding
        mean, spread = features.mean(0, dtype=float), features.std(0, dtype=float)
        # A feature that never varied here, such as attributes that come later, must stay without effect.
        scale = np.where(spread > 1e-6, 1 / (spread + 0.05), 0)
        standardise = np.diag(scale)
        standardise[:, 0] = -mean * scale
        standardise[0, 0] = 1
        ranges = np.quantile(features, [RARE, 1], axis=0)
        # More counts for a pair are more evidence, however few of them fitting saw.
        ranges[1, builds.load("eges_c._native.reranking").ROWS["votes"]] = np.inf
        shape = tuning.members, tuning.hidden + 1, len(mean)
        weights, output = np.random.default_rng(seed).normal(0, len(mean) ** -0.5, shape), np.zeros(shape[:2])
        weights[:, -1], output[:, -1] = 0, 1
        return cls(*(array.astype(np.float32) for array in (ranges, standardise, weights, output)))

    @lazy
    def merged(self) -> tuple[Floats, Floats, Floats]:
        """The ranges, weights and output of one network over raw features: the members' mean."""
        raw = self.weights @ self.standardise
        weights = np.concatenate([*raw[:, :-1], raw[:, -1:].mean(0)])
        return self.ranges, weights, np.append(self.output[:, :-1] / len(raw), np.float32(1))

    def scores(self, features: Floats) -> Floats:
        """Return what the network adds for each column of a table of features."""
        native, (n_features, n) = builds.load("eges_c._native.reranking"), features.shape
        padded = np.zeros((n_features, round_up(n, native.PADDING)), np.float32)
        padded[:, :n], scores = features, np.empty(n, np.float32)
        native.apply_network(self.merged, padded, scores)
        return scores

    def fitted(
        self, examples: Examples, rate: float, tuning: Reranking, seed: int, workers: int
    ) -> "Network":
        network = Network(self.ranges, self.standardise, self.weights.copy(), self.output.copy())

        def fit(_: int, member: int) -> None:
            network._fit(member, examples, rate, tuning, np.random.default_rng([seed, member]))

        run_jobs(fit, range(len(self.weights)), min(workers, len(self.weights)))
        return network

    def gradient(self, member: int, examples: Examples, batch: Offsets) -> tuple[float, Floats, Floats]:
        """Return a member's loss on some cases, with its gradients by the weights and by the output."""
        raw, output = self.weights[member] @ self.standardise, self.output[member]
        to_raw, to_output = np.zeros_like(raw), np.zeros_like(output)
        loss = builds.load("eges_c._native.reranking").add_gradient(
            (self.ranges, raw, output), examples.cases, examples.importance, batch, to_raw, to_output
        )
        return loss, to_raw @ self.standardise.T, to_output

    def _fit(
        self, member: int, examples: Examples, rate: float, tuning: Reranking, rng: np.random.Generator
    ) -> None:
        """Run AdamW, with a rate that rises and then falls to 0."""
        n_cases = len(examples.usable)
        n_batches = -(-n_cases // tuning.batch)
        batches = [
            b
            for _ in range(max(tuning.passes, min(tuning.steps // n_batches, tuning.most_passes)))
            for b in np.array_split(rng.permutation(examples.usable), n_batches)
        ]
        weights, output = self.weights[member].reshape(-1), self.output[member, :-1]
        decay = tuning.decay + tuning.decay_cases / n_cases
        mean, square = np.zeros((2, len(weights) + len(output)), np.float32)
        for step, batch in enumerate(batches, 1):
            _, to_weights, to_output = self.gradient(member, examples, batch)
            gradient = np.concatenate([to_weights.ravel(), to_output[:-1]])
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            now = rate * min(step / WARM_UP, 1 - (step - 1) / len(batches))
            change = mean * (now * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)) / (np.sqrt(square) + 1e-6)
            for values, part in (weights, change[: len(weights)]), (output, change[len(weights) :]):
                values *= 1 - rate / tuning.rate * now * decay  # a gentle refit also forgets gently
                values -= part

    def to_arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in ("ranges", "standardise", "weights", "output")}

    @classmethod
    def from_arrays(cls, arrays: Arrays, tuning: Reranking) -> "Network":
        n_features: Any = builds.load("eges_c._native.reranking").FEATURES
        units = tuning.members, tuning.hidden + 1
        return cls(
            checked(arrays, "ranges", np.float32, 2, n_features),
            checked(arrays, "standardise", np.float32, n_features, n_features),
            checked(arrays, "weights", np.float32, *units, n_features),
            checked(arrays, "output", np.float32, *units),
        )
