"""Save a run at intervals, so that it can resume."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from eges_c._util import storage
from eges_c._util.atomic import PathLike, check_writable
from eges_c._util.checks import real_number
from eges_c.data.corpus import digest
from eges_c.training.trainer import Trainer

KIND = "checkpoint"


@dataclass
class Position:
    """How far a run has come. `loss` and `mass` are sums over the unfinished epoch."""

    step: int = 0
    loss: float = 0.0
    mass: float = 0.0
    total_loss: float = 0.0
    losses: list[float] = field(default_factory=list)


class Checkpoint:
    """A run's weights and position in a file, saved every so many seconds."""

    def __init__(self, path: PathLike, seconds: float, trainer: Trainer) -> None:
        check_writable(path)
        self.path, self._trainer = Path(path).expanduser(), trainer
        self._seconds = real_number("checkpoint_every", seconds, 0)
        self._last_saved = time.monotonic()
        items, table = trainer.weights.items, trainer.weights.table
        # A sample of the starting weights stands for the model that an update continues.
        start = table[:: len(table) // 4096 + 1].ravel()
        self._identity = {
            **asdict(trainer.settings),
            "sentences": trainer.corpus.fingerprint(),
            "side information": digest(items, *trainer.weights.side.to_arrays()[1].values()),
            "starting weights": digest(items, start, trainer.config.accept),
        }

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._last_saved + self._seconds

    def restore(self) -> Position:
        """Load the saved weights, if there are any, and return where the run goes on."""
        if not self.path.exists():
            return Position()
        _, meta, arrays = storage.read(self.path, KIND, mmap=self._trainer.weights.on_disk)
        for name, value in json.loads(json.dumps(self._identity)).items():
            if meta["run"].get(name) != value:
                raise ValueError(
                    f"the checkpoint {self.path} is from a run with other {name}: "
                    "repeat that run's input and settings, or delete the file to start again"
                )
        self._trainer.weights.table[:] = arrays["table"]
        return Position(**meta["position"])

    def save(self, position: Position) -> None:
        meta = {"run": self._identity, "position": asdict(position)}
        storage.write(self.path, KIND, meta, {"table": self._trainer.current_weights().table})
        self._last_saved = time.monotonic()
