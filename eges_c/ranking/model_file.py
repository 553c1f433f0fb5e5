"""A trained model as a file. docs/file-format.md describes what it holds."""

from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np

from eges_c._util import storage
from eges_c._util.atomic import PathLike
from eges_c._util.storage import Arrays, nested, section
from eges_c.data.catalogue import Catalogue
from eges_c.data.provenance import Provenance
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import RowLayout, Weights
from eges_c.errors import ModelFileError
from eges_c.ranking.migrations import migrate
from eges_c.ranking.snapshot import Snapshot
from eges_c.settings import Settings
from eges_c.tuning import Learning, Scoring

KIND = "EGES"
# A section is JSON with the arrays under its name. A feature adds one, and models without it leave it out.
SECTIONS = {"inventory", "trained", "provenance"}

Record = TypeVar("Record", Settings, Learning, Scoring)


def save(path: PathLike, snapshot: Snapshot, settings: Settings) -> None:
    storage.write(path, KIND, *contents(snapshot, settings))


def contents(snapshot: Snapshot, settings: Settings) -> tuple[dict[str, Any], Arrays]:
    """Return all that a file or a pickle holds."""
    weights = snapshot.weights
    parts = {"inventory": snapshot.catalogue.to_arrays(), "provenance": snapshot.provenance.to_arrays()}
    if weights.side is not snapshot.catalogue.side:
        parts["trained"] = weights.side.to_arrays()
    meta = {
        "settings": asdict(settings),
        "layout": weights.layout._asdict(),
        "losses": snapshot.losses,
        "sections": {name: about for name, (about, _) in parts.items()},
    }
    arrays = {
        "vectors": snapshot.vectors,
        "warm": snapshot.warm,
        "bias": snapshot.bias,
        "table": weights.table,
    }
    for name, (_, own_arrays) in parts.items():
        arrays |= nested(name, own_arrays)
    return meta, arrays


def load(path: PathLike, mmap: bool) -> Snapshot:
    return from_contents(path, *storage.read(path, KIND, mmap))


def from_contents(path: PathLike, version: int, meta: dict[str, Any], arrays: Arrays) -> Snapshot:
    try:
        meta = migrate(version, meta, arrays)
        if not (unknown := meta["sections"].keys() - SECTIONS):
            return _snapshot(meta, arrays)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is damaged: {error}") from error
    # Answering without a part of the model would be silently wrong.
    raise ModelFileError(f"{path} holds {min(unknown)!r}, which only a newer version reads: upgrade eges-c")


def _snapshot(meta: dict[str, Any], arrays: Arrays) -> Snapshot:
    """Check every shape that native loops trust."""
    sections, stored = meta["sections"], meta["settings"]
    constants = {
        "learning": _whole(Learning, stored["learning"]),
        "scoring": _whole(Scoring, stored["scoring"]),
    }
    settings = _whole(Settings, stored | constants)
    catalogue = Catalogue.from_arrays(sections["inventory"], section("inventory", arrays))
    side = catalogue.side
    if "trained" in sections:
        side = SideInfo.from_arrays(sections["trained"], section("trained", arrays))
    weights = Weights.stored(side, settings, arrays["table"], RowLayout(**meta["layout"]))
    vectors, warm, bias = arrays["vectors"], arrays["warm"], arrays["bias"]
    n_served = min(len(vectors), len(catalogue))
    expected = [
        ((n_served, settings.vector_size), np.float32),
        ((n_served,), np.bool_),
        ((n_served,), np.float32),
    ]
    found: list[Any] = [(array.shape, array.dtype) for array in (vectors, warm, bias)]
    if found != expected:
        raise ValueError("the served vectors do not match the items")
    provenance = Provenance()
    if "provenance" in sections:
        provenance = Provenance.from_arrays(sections["provenance"], section("provenance", arrays))
    return Snapshot(weights, catalogue, provenance, tuple(map(float, meta["losses"])), vectors, warm, bias)


def _whole(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Take every field from the file, since today's default may not be what the model was made with."""
    return kind(**{field.name: stored[field.name] for field in fields(kind)})
