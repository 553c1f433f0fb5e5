"""Decide which column of a log plays which role, from the names and from counts over all rows."""

import re
from collections.abc import Mapping, Sequence

from eges_c.data import names
from eges_c.data.names import fold
from eges_c.errors import MissingColumnError
from eges_c.tables.table import Table, literal

_NEARLY_ALL = 0.9
_TIME_WORDS = re.compile(r"time|date|\b(ts|dt|dat|at|when|epoch)\b")


def find_columns(
    table: Table,
    given: Mapping[str, str | None],
    needs: Mapping[str, Sequence[str]],
    missing: Sequence[str],
    by_user: bool,
) -> dict[str, int]:
    """Return each role's column. A role that is given as None is looked for, and "" leaves it out.

    Args:
        needs: For each purpose, the roles of which it needs one.
        missing: The ids that stand for none.
        by_user: Look for sessions only where there are no users.
    """
    found = {role: names.named(table.names, name, role) for role, name in given.items() if name}
    for role in (role for role, name in given.items() if name is None):
        taken = list(found.values())
        if role == "user":
            taken += _emptier_users(table, taken, missing)
        fits = names.candidates(table.names, role, taken)
        if role == "action" and ["action"] not in needs.values():  # too minor to refuse a log over
            fits = fits[:1]
        if role == "session" and "user" in found:
            fits = [at for at in fits if not by_user and _groups_well(table, at, found["user"], missing)]
        if (at := names.only(table.names, role, fits)) is not None:
            found[role] = at
    for need, roles in needs.items():
        if roles and not found.keys() & roles:
            raise MissingColumnError(
                f"{need} needs the {' or '.join(roles)} column of {table.label}: name it with "
                f"{' or '.join(f'{role}=' for role in roles)}. The columns are: {names.listing(table.names)}"
                + _other_remedy(table)
            )
    if table.types[found["item"]].endswith("]"):
        table.unnest([at for at in set(found.values()) if table.types[at].endswith("]")])
    return {role: found[role] for role in given if role in found}


def likely_times(table: Table, taken: Sequence[int]) -> list[str]:
    """Return the columns that look like times, but may as well be a birthday or a duration."""
    return [
        name
        for at, (name, kind) in enumerate(zip(table.names, table.types, strict=True))
        if at not in taken and (kind.startswith(("TIME", "DATE")) or _TIME_WORDS.search(names.words(name)))
    ]


def refuse_partial_order(table: Table, at: int) -> None:
    """Refuse to sort by mere numbers beside a date or its parts, since they may start again each day."""
    dated = names.usual("time") | {"day", "month", "year"}
    if rivals := [name for other, name in enumerate(table.names) if other != at and fold(name) in dated]:
        raise ValueError(
            f"{table.names[at]!r} only gives an order, which may hold only within one {rivals[0]!r}. "
            "Choose a column with time=, or join them with query="
        )


def _filled(table: Table, at: int, missing: Sequence[str]) -> str:
    return f"count_if({table.text(at)} NOT IN ({', '.join(map(literal, ['', *missing]))}))"


def _emptier_users(table: Table, taken: Sequence[int], missing: Sequence[str]) -> list[int]:
    """Return the user columns that another beats by far, as a cookie does the id of those who signed in."""
    users = [
        at for at, name in enumerate(table.names) if fold(name) in names.usual("user") and at not in taken
    ]
    if len(users) < 2:
        return []
    [counts] = table.aggregate(*(f"coalesce({_filled(table, at, missing)}, 0)" for at in users))
    return [at for at, count in zip(users, counts, strict=True) if count < _NEARLY_ALL * max(counts)]


def _groups_well(table: Table, at: int, user: int, missing: Sequence[str]) -> bool:
    """Tell whether a session column covers the rows that have a user, and is no mere serial number."""
    sessions, users = _filled(table, at, missing), _filled(table, user, missing)
    sure = fold(table.names[at]) in names.surest("session")
    repeats = "true" if sure else f"count(DISTINCT c{at}) < count(c{at})"
    return bool(table.aggregate(f"{sessions} >= {_NEARLY_ALL} * {users} AND {repeats}")[0][0])


def _other_remedy(table: Table) -> str:
    for name, kind in zip(table.names, table.types, strict=True):
        if kind.startswith("STRUCT") and names.usual("item") & set(map(fold, re.findall(r"\w+", kind))):
            column = name if name.isidentifier() else "COLUMN"
            query = f"SELECT * EXCLUDE ({column}), unnest({column}, recursive := true) FROM source"
            return f". To unpack {name!r:.60}, give query={query!r}"
    return ". If those are data, name the columns with header=" if table.delimiter else ""
