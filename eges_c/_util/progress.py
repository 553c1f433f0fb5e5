"""Progress bars on standard error."""

import sys
from typing import Any


def progress_bar(show: bool | None, total: int, description: str, **options: Any) -> Any:
    """Return a tqdm bar. With `show=None` it appears on terminals and in notebooks."""
    from tqdm import tqdm

    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's watcher thread would outlive the bar, and make forking unsafe

    return Bar(total=total, desc=description, disable=not show, **options)
