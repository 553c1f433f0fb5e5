"""The kernel's naive twin in NumPy, and the paper's algorithm pair by pair."""

import numpy as np

MASK = 2**64 - 1


class Random:
    """SplitMix64, so that the twin draws what the kernel draws."""

    def __init__(self, seed):
        self.state = seed

    def bits(self):
        z = self.state = (self.state + 0x9E3779B97F4A7C15) & MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        return z ^ z >> 31

    def below(self, bound):
        return (self.bits() >> 32) * bound >> 32

    def unit(self):
        return (self.bits() >> 40) / 2**24


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Twin:
    """A bag is (own row or None, [(row, field, share), ...]). A pair is (bag, bag, label, weight)."""

    def __init__(self, weights, config):
        self.weights, self.config, self.width = weights, config, weights.layout.width
        self.cosine, self.cbow = weights.settings.objective == "cosine", weights.settings.cbow
        self.table = weights.table.astype(float)

    def item_bag(self, item, random):
        side, config = self.weights.side, self.config
        codes = side.codes[side.offsets[item] : side.offsets[item + 1]]
        fields = (side.field_of[codes] + 1).tolist()
        values = [
            (self.weights.first_value + c, f, 1 / fields.count(f)) for c, f in zip(codes, fields, strict=True)
        ]
        if values and config.loss.own_dropout and random.unit() < config.loss.own_dropout:
            return None, values
        return item, [
            (item, 0, 1),
            *(
                v
                for v in values
                if not config.loss.value_dropout or random.unit() >= config.loss.value_dropout
            ),
        ]

    def combine(self, bag):
        """Return each member's weight, and H."""
        own, members = bag
        rows, fields, alpha = (np.array(column) for column in zip(*members, strict=True))
        if fields[0] >= 0:  # other bags have fixed weights
            if self.weights.attends:
                logits = self.table[-1] + (0 if own is None else self.table[own])
                alpha = alpha * np.exp(logits[self.width + 1 + fields])
            alpha = alpha / alpha.sum()
        return alpha, alpha @ self.table[rows, : self.width]

    def loss_and_errors(self, bags, pairs):
        """Return the loss, and E = dL/dH for each bag."""
        H = np.array([self.combine(bag)[1] for bag in bags])
        norms = np.linalg.norm(H, axis=1, keepdims=True) if self.cosine else 1
        h, D, loss = H / norms, np.zeros_like(H), 0.0
        for v, u, y, weight in pairs:
            x = self.config.loss.slope * h[v] @ h[u] + self.config.loss.bias
            loss += weight * np.logaddexp(0, -x if y else x)
            g = weight * (sigmoid(x) - y) * self.config.loss.slope
            D[v] += g * h[u]
            D[u] += g * h[v]
        return loss, (D - (D * h).sum(1, keepdims=True) * h) / norms if self.cosine else D

    def gradients(self, bags, errors):
        """Yield (row, columns, gradient) for every vector and logit that the bags use."""
        for bag, E in zip(bags, errors, strict=True):
            (own, members), (alpha, H) = bag, self.combine(bag)
            for (row, field, _), a in zip(members, alpha, strict=True):
                yield row, slice(self.width), a * E
                if self.weights.attends and own is not None:
                    yield own, self.width + 1 + field, a * (self.table[row, : self.width] - H) @ E

    def tile(self, items, sequence, strengths, centres, reach, negatives, random):
        """Return a tile's bags and pairs."""
        config, first_context = self.config, self.weights.first_context

        def window(i):
            near = range(max(i - reach, 0), min(i + reach + 1, len(items)))
            return [j for j in near if j != i and sequence[j] == sequence[i]]

        def pair_weight(i, j):
            return float(config.by_distance[abs(i - j)] * strengths[i] * strengths[j])

        def target(item):
            return self.item_bag(item, random) if self.cosine else (None, [(first_context + item, -1, 1)])

        def source(i):
            if not self.cbow:
                return self.item_bag(items[i], random)
            return None, [(items[j], -1, 1 / len(window(i)) if self.cbow == "mean" else 1) for j in window(i)]

        places = sorted({*centres, *(j for i in centres for j in window(i) if j > i or not self.cosine)})
        bags = [target(item) for item in [*negatives, *(items[j] for j in places)]]
        slot = {j: len(negatives) + at for at, j in enumerate(places)}
        pairs, self.damping = [], 1
        for i in centres:
            v = slot[i] if self.cosine else len(bags)
            bags += [] if self.cosine else [source(i)]
            if not self.cosine and not self.cbow:
                self.damping = min(
                    self.damping, config.shape.most_pairs / sum(pair_weight(i, j) for j in window(i))
                )
            for j in [i] if self.cbow else window(i):
                if self.cosine and items[i] == items[j]:
                    continue
                weight = 1 if self.cbow else pair_weight(i, j)
                self.mass += weight
                if j > i or not self.cosine:  # the earlier end of a cosine stands for both
                    pairs.append((v, slot[j], 1, weight * (1 + self.cosine)))
                for u, negative in enumerate(negatives):
                    if negative != items[j] and not (self.cosine and negative == items[i]):
                        pairs.append((v, u, 0, weight * config.negative / config.shape.pool))
        return bags, pairs

    def tiles(self, chunk, seed, first_draw=0):
        config, random, kept, self.mass = self.config, Random(seed), [], 0.0
        for number, (start, stop) in enumerate(zip(chunk.offsets, chunk.offsets[1:], strict=False)):
            lucky = [
                at
                for at in range(start, stop)
                if config.keep is None or random.unit() < config.keep[chunk.tokens[at]]
            ]
            known = [
                (config.item_of[chunk.tokens[at]], number, at)
                for at in lucky
                if config.item_of[chunk.tokens[at]] >= 0
            ]
            kept += known if len(known) > 1 else []
        items, sequence, origins = zip(*kept, strict=True) if kept else ((), (), ())
        strengths = [1 if chunk.strengths is None else chunk.strengths[at] for at in origins]
        centres = [i for i, at in enumerate(origins) if chunk.first <= at < chunk.last]
        tiles = [
            centres[at : at + config.shape.centres] for at in range(0, len(centres), config.shape.centres)
        ]
        window = len(config.by_distance) - 1
        reaches = [
            1 + random.below(window) if self.weights.settings.shrink_windows else window for _ in tiles
        ]

        def negative(draw):
            item, rest = divmod((first_draw + draw) * (5**0.5 - 1) / 2 % 1 * len(config.accept), 1)
            return int(item) if rest < config.accept[int(item)] else config.alias[int(item)]

        pools = [
            [negative(tile * config.shape.pool + at) for at in range(config.shape.pool)]
            for tile in range(len(tiles))
        ]
        for at, plan in enumerate(zip(tiles, reaches, pools, strict=True)):
            yield at / len(tiles), *self.tile(items, sequence, strengths, *plan, random)

    def train(self, chunk, start_rate, end_rate, seed, first_draw):
        total, period = 0.0, self.config.loss.logit_period
        for index, (progress, bags, pairs) in enumerate(self.tiles(chunk, seed, first_draw)):
            rate = (start_rate + (end_rate - start_rate) * progress) * self.damping
            loss, errors = self.loss_and_errors(bags, pairs)
            total += loss
            if self.cbow:  # word2vec's scaling; a context's bag has one row, so it is unchanged
                errors *= np.array([[len(members)] for _, members in bags]) ** (
                    1.0 if self.cbow == "mean" else -1.0
                )
            for row, columns, gradient in list(self.gradients(bags, errors)):
                if not isinstance(columns, slice):
                    gradient *= self.config.loss.logit_rate * period * (index % period == 0)
                elif self.cosine:
                    self.table[row, self.width] += np.sum(gradient**2) / self.weights.settings.vector_size
                    gradient /= np.sqrt(self.table[row, self.width])
                self.table[row, columns] -= rate * gradient
        return total, self.mass


def paper_eges(sequences, values, size, epochs, window=5, negative=5, rate=0.025):
    """Algorithm 2 of Wang et al., one pair at a time. values[v] holds item v's value in each field."""
    rng, n_items = np.random.default_rng(0), len(values)
    rows = np.column_stack(
        [np.arange(n_items), values + n_items + np.arange(values.shape[1]) * (values.max() + 1)]
    )
    W = rng.uniform(-1 / size, 1 / size, (rows.max() + 1, size))
    Z, a = np.zeros((n_items, size)), np.zeros(rows.shape)
    noise = np.bincount(np.concatenate(sequences), minlength=n_items) ** 0.75
    draws = iter(
        rng.choice(n_items, (epochs * sum(map(len, sequences)) * 2 * window, negative), p=noise / noise.sum())
    )
    for done, sequence in enumerate(sequences * epochs):
        step = rate * (1 - done / (len(sequences) * epochs))
        for i, v in enumerate(sequence):
            reach = rng.integers(1, window + 1)
            for u in sequence[max(i - reach, 0) : i] + sequence[i + 1 : i + reach + 1]:
                targets = [u, *(n for n in next(draws) if n != u)]
                alpha = np.exp(a[v]) / np.exp(a[v]).sum()
                H = alpha @ W[rows[v]]
                g = sigmoid(Z[targets] @ H) - (np.arange(len(targets)) == 0)
                E = g @ Z[targets]
                np.subtract.at(Z, targets, step * np.outer(g, H))
                a[v] -= step * alpha * ((W[rows[v]] - H) @ E)
                W[rows[v]] -= step * np.outer(alpha, E)
    alpha = np.exp(a) / np.exp(a).sum(1, keepdims=True)
    return np.einsum("vs,vsd->vd", alpha, W[rows]), Z
