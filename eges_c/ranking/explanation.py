"""Why an item got its score: what `model.explain` returns, and how it prints."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from eges_c._util.text import short
from eges_c.data.vocabulary import Key

BASELINE, VECTORS, PAIRS, ATTRIBUTES = "baseline", "similar vectors", "counted pairs", "shared attributes"
CONTENT, POPULARITY, REPEATS = "similar content", "popularity", "repeats"
SHOWN = 3  # of a list's items, where it is printed


@dataclass(frozen=True)
class Link:
    """A history item behind a part."""

    item: Key
    strength: float  # the vectors' match, the share of its pairs, or the likeness of values or of content
    shared: dict[str, list[Key]]  # by field, the values that the two items have in common


@dataclass(frozen=True)
class Part:
    name: str
    score: float
    reason: str
    links: list[Link] = field(default_factory=list)  # the weightiest first


@dataclass(frozen=True, repr=False)
class Explanation:
    item: Key
    history: list[Key]  # without the unknown ids
    unknown: list[Key]
    by: str
    score: float
    parts: list[Part]  # the baseline, and then the largest first
    cold: bool
    candidate: bool  # whether a list of the usual length, without rules, scores the item at all

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def text(self, title: Callable[[Key], object] = str) -> str:
        """`title` names an id, as a dict's `get` does. Where it gives None, the id is shown."""

        def name(key: Key) -> str:
            return short(title(key) or key)

        earlier = f"{len(self.history) - SHOWN:,} earlier, " * (len(self.history) > SHOWN)
        latest = ", ".join(map(name, self.history[-SHOWN:])) or "no known item"
        lines = [f"{name(self.item)} scores {self.score:.2f} after {earlier}{latest}"]
        for part in self.parts:
            lines.append(f"{part.score:+8.2f}  {part.name}: {part.reason}")
            lines += [f"{'':12}{name(link.item)} ({self._evidence(part, link)})" for link in part.links]
        return "\n".join(lines + self._notes())

    def __repr__(self) -> str:
        return self.text()

    def _evidence(self, part: Part, link: Link) -> str:
        shared = "; ".join(f"{name}: {', '.join(map(str, values))}" for name, values in link.shared.items())
        if part.name == PAIRS:
            return f"{100 * link.strength:.2g}% of its pairs"
        if part.name == ATTRIBUTES:
            return short(shared)
        told = not shared or any(other.name == ATTRIBUTES for other in self.parts)
        return f"match {link.strength:.2f}" + ("" if told else f"; {short(shared)}")

    def _notes(self) -> list[str]:
        unknown = ", ".join(map(short, self.unknown[:SHOWN])) + ", ..." * (len(self.unknown) > SHOWN)
        notes = {
            f"Unknown ids were skipped: {unknown}": bool(self.unknown),
            "It is a cold item: its vector comes from its attributes alone.": self.cold,
            "It is in the history, so it is listed only with exclude_seen=False.": self.item in self.history,
            "It is not among the ranker's candidates, so only a longer list or narrower rules can show it.": (
                not self.candidate
            ),
        }
        return [note for note, holds in notes.items() if holds]
