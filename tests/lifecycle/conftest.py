import copy

import planted
import pytest

from eges_c import EGES


@pytest.fixture(scope="session")
def first_model():
    side = planted.side_info(range(210))
    return EGES(planted.sessions(), side, vector_size=16, epochs=2, workers=1, sample=0).train()


@pytest.fixture
def model(first_model):
    return copy.deepcopy(first_model)
