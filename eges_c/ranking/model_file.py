"""A trained model as a file. docs/file-format.md describes what it holds."""

from dataclasses import asdict
from typing import Any

import numpy as np

from eges_c._util import storage
from eges_c._util.arrays import freeze
from eges_c._util.atomic import PathLike
from eges_c._util.storage import Arrays, checked, nested, section, whole_record
from eges_c.data.catalogue import Catalogue
from eges_c.data.provenance import Provenance
from eges_c.data.side_info import SideInfo
from eges_c.data.weights import RowLayout, Weights
from eges_c.errors import ModelFileError
from eges_c.ranking.migrations import migrate
from eges_c.ranking.popularity import ColdGuess
from eges_c.ranking.ranker import Ranker
from eges_c.ranking.snapshot import Snapshot
from eges_c.settings import Settings
from eges_c.tuning import Learning, Scoring

KIND = "EGES"
# A section is JSON with the arrays under its name. A feature adds one, and models without it leave it out.
SECTIONS = {"inventory", "trained", "provenance", "ranker"}


def save(path: PathLike, snapshot: Snapshot, settings: Settings) -> None:
    storage.write(path, KIND, *contents(snapshot, settings))


def contents(snapshot: Snapshot, settings: Settings) -> tuple[dict[str, Any], Arrays]:
    """Return all that a file or a pickle holds."""
    weights = snapshot.weights
    guess = snapshot.kept_guess
    parts = {"inventory": snapshot.catalogue.to_arrays(), "provenance": snapshot.provenance.to_arrays()}
    if weights.side is not snapshot.catalogue.side:
        parts["trained"] = weights.side.without_vectors().to_arrays()
    if snapshot.ranker:
        parts["ranker"] = snapshot.ranker.to_arrays()
    meta = {
        "settings": asdict(settings),
        "layout": weights.layout._asdict(),
        "losses": snapshot.losses,
        "cold_guess": guess and guess[1:],
        "sections": {name: about for name, (about, _) in parts.items()},
    }
    arrays = {
        "vectors": snapshot.vectors,
        "warm": snapshot.warm,
        "bias": snapshot.bias,
        **({"effects": guess.effects} if guess else {}),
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
        "learning": whole_record(Learning, stored["learning"]),
        "scoring": whole_record(Scoring, stored["scoring"]),
    }
    settings = whole_record(Settings, stored | constants)
    catalogue = Catalogue.from_arrays(sections["inventory"], section("inventory", arrays))
    side = catalogue.side
    if "trained" in sections:
        side = SideInfo.from_arrays(sections["trained"], section("trained", arrays))
    weights = Weights.stored(side, settings, arrays["table"], RowLayout(**meta["layout"]))
    n_served = min(len(arrays["vectors"]), len(catalogue))
    vectors = checked(arrays, "vectors", np.float32, n_served, settings.vector_size)
    warm, bias = checked(arrays, "warm", np.bool_, n_served), checked(arrays, "bias", np.float32, n_served)
    ranker = None
    if "ranker" in sections:
        ranker = Ranker.from_arrays(sections["ranker"], section("ranker", arrays), catalogue.items)
    provenance = Provenance()
    if "provenance" in sections:
        provenance = Provenance.from_arrays(sections["provenance"], section("provenance", arrays))
    freeze(bias)
    snapshot = Snapshot(
        weights, catalogue, provenance, ranker, tuple(map(float, meta["losses"])), vectors, warm
    )
    if meta["cold_guess"]:
        effects = checked(arrays, "effects", np.float64, catalogue.side.n_values)
        snapshot.knowing(cold_guess=ColdGuess(effects, *map(float, meta["cold_guess"])))
    return snapshot.knowing(bias=bias)
