import numpy as np
import planted

from eges_c import EGES


def test_a_field_that_says_nothing_gets_little_attention():
    rng = np.random.default_rng(0)
    side = {item: {"group": item % 10, "noise": int(rng.integers(10))} for item in range(210)}
    attention = EGES(planted.sessions(), side, vector_size=8, epochs=1).train().attention(205)
    assert attention["group"] > 0.9 > 0.1 > attention["noise"]
