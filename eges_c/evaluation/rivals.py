"""Lists from a user's own systems, for the same cases as the model's."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from eges_c._util.ragged import Ragged
from eges_c.data.files import is_path, is_table
from eges_c.data.vocabulary import KEY_TYPES, Key, Vocabulary, as_list
from eges_c.tables.neighbor_table import read_neighbors

Rival = Callable[[list[list[Key]]], Iterable[Any]]  # from histories, oldest first, to a list for each


def as_rivals(given: Mapping[str, Any] | None, logged: Vocabulary) -> dict[str, Rival]:
    if not isinstance(given, Mapping | None) or not all(isinstance(name, str) for name in given or ()):
        raise TypeError("rivals is a dict of names to tables or functions, such as {'ours': 'table.csv'}")
    return {name: _as_rival(name, rival, logged) for name, rival in (given or {}).items()}


def _as_rival(name: str, rival: Any, logged: Vocabulary) -> Rival:
    if callable(rival):
        return rival  # type: ignore[no-any-return]
    if not (is_path(rival) or is_table(rival)):
        raise TypeError(f"the rival {name!r} is a {type(rival).__name__}, not a path, a table or a function")
    ids, neighbors = read_neighbors(rival)
    if (logged.rows(ids) < 0).all():
        raise ValueError(
            f"no id of the rival {name!r} is in the log, whose ids look like {logged.examples()}"
        )
    return lambda histories: map(partial(_looked_up, ids, neighbors), histories)


def _looked_up(ids: Vocabulary, neighbors: Ragged, history: list[Key]) -> Iterable[Key]:
    """List the last item's neighbours, and then those of the items before it."""
    spans = (slice(*neighbors.offsets[row : row + 2]) for row in ids.rows(history)[::-1] if row >= 0)
    return chain.from_iterable(ids.keys(neighbors.values[span]) for span in spans)


def rival_lists(
    name: str, rival: Rival, histories: list[list[Key]], topn: int, exclude_seen: bool
) -> list[list[Key]]:
    """Hold a rival to the rules of the other methods. It may give ids, or pairs of an id and a score."""
    answers = as_list(rival([history.copy() for history in histories]))
    if len(answers) != len(histories) or any(isinstance(answer, KEY_TYPES) for answer in answers):
        raise ValueError(
            f"the rival {name!r} is given a list of {len(histories):,} histories, "
            "and must return a list of ids for each"
        )
    return [
        list(islice(_distinct(answer, history if exclude_seen else []), topn))
        for answer, history in zip(answers, histories, strict=True)
    ]


def _distinct(answer: Iterable[Any], seen: list[Key]) -> Iterable[Key]:
    listed = set(map(str, seen))  # 12 and "12" are one id
    for entry in answer:
        key = entry[0] if isinstance(entry, tuple | list) else entry
        if str(key) not in listed:
            listed.add(str(key))
            yield key
