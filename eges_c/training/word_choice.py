"""gensim's rules for which words get a vector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Rows
from eges_c._util.checks import whole_number
from eges_c.data.corpus import Corpus
from eges_c.data.vocabulary import Vocabulary

TrimRule = Callable[[Any, int, int], int | None]
RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = range(3)  # gensim's values


def effective_min_count(counts: Doubles, min_count: int, max_final_vocab: int | None) -> int:
    if max_final_vocab is None or whole_number("max_final_vocab", max_final_vocab, 1) >= len(counts):
        return min_count
    return max(min_count, int(np.sort(counts)[-1 - max_final_vocab]) + 1)


def apply_rules(words: Vocabulary, counts: Doubles, min_count: int, trim_rule: TrimRule | None) -> Rows:
    """Return a rule for each word, where RULE_DEFAULT is left only to those frequent enough."""
    rules = np.zeros(len(words), np.int32)
    if trim_rule:
        rules[:] = [
            trim_rule(word, int(n), min_count) or RULE_DEFAULT for word, n in zip(words, counts, strict=True)
        ]
    rules[(counts < min_count) & (rules != RULE_KEEP)] = RULE_DISCARD
    return rules


def choose_words(corpus: Corpus, rules: Rows, known: Mask) -> tuple[Mask, Mask]:
    """Mark the words to keep, and the new ones among them that never meet another word."""
    keep = (rules != RULE_DISCARD) | known
    return keep, keep & ~known & ~corpus.paired(keep)
