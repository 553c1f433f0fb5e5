"""Give a model's ids one type, although a CSV table spells the integers of a log as text."""

import re

import numpy as np

from eges_c._util.arrays import Mask
from eges_c.data.vocabulary import Vocabulary

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")  # as Python writes one: "007" is another id than 7


def typed_like(ids: Vocabulary, known: Vocabulary, logged: Mask) -> Vocabulary:
    """Return the ids in the type of the known ones that `logged` marks, if these have just one."""
    arrays = ids.to_arrays()
    integral = arrays["integral"]
    wanted = known.to_arrays()["integral"][: len(logged)][logged]
    if not len(wanted) or wanted.min() != wanted.max() or (integral == wanted[0]).all():
        return ids
    integral = integral * wanted[0]
    if wanted[0]:
        texts = np.flatnonzero(integral == 0)
        integral[texts] = [bool(INTEGER.fullmatch(str(key))) for key in ids.keys(texts)]
    return Vocabulary.from_arrays(arrays | {"integral": integral})
