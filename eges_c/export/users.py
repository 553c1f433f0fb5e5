"""A list for every user of a log, streamed to a file."""

from dataclasses import dataclass

import numpy as np

from eges_c._util.arrays import Mask, Rows
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.export.list_file import ListFile, short_note

KIND = {"users": True}


@dataclass
class UsersReport:
    """What an export for users wrote. The `unknown` users have no item that the model serves."""

    users: int
    rows: int
    short: int
    unknown: int

    def __str__(self) -> str:
        unknown = f"; {self.unknown:,} with no known item get what is trending" if self.unknown else ""
        return f"{self.rows:,} rows for {self.users:,} users{short_note(self.short)}{unknown}"


def export(file: ListFile, corpus: Sequences, owners: Owners) -> UsersReport:
    items, users = file.lister.snapshot.items, _distinct(owners.rows)
    if not len(users):
        return export_nobody(file)
    served = items.rows(corpus.vocabulary) >= 0
    n_known = len(_distinct(owners.rows[_holding(corpus, served)]))
    if not n_known and not file.force:
        raise ValueError(
            f"no user has an item of the model: the log has ids such as {corpus.vocabulary.examples()}, and "
            f"the model {items.examples()}. To give everybody what is trending, use force=True"
        )
    file.check(owners.ids.take(users))
    rows, short = file.write(file.lister.for_users(corpus, owners), len(users), KIND, owners.ids)
    return UsersReport(len(users), rows, short, len(users) - n_known)


def export_nobody(file: ListFile) -> UsersReport:
    file.refuse_empty("the log has no user")
    return UsersReport(0, *file.write([], 0, KIND, Vocabulary()), 0)


def _distinct(users: Rows) -> Rows:
    return np.flatnonzero(np.bincount(users[users >= 0])).astype(np.int32)


def _holding(corpus: Sequences, marked: Mask) -> Mask:
    """Return which sequences hold a marked id."""
    filled = np.diff(corpus.offsets) > 0
    filled[filled] = np.logical_or.reduceat(marked[corpus.tokens], corpus.offsets[:-1][filled])
    return filled
