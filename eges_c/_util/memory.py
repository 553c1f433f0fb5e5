"""Refuse at once a run that cannot fit in memory."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def require_memory(needs: dict[str, int]) -> None:
    """`needs` gives the bytes that each part of a run is about to take."""
    needed, free = sum(needs.values()), min(_headrooms())
    if needed > free:
        parts = ", ".join(f"{size / 1e9:,.2f} GB for {name}" for name, size in needs.items())
        raise MemoryError(
            f"training needs {needed / 1e9:,.2f} GB of memory ({parts}), but {free / 1e9:,.2f} GB are free: "
            "lower vector_size, or raise min_count"
        )


def _headrooms() -> Iterator[int]:
    import proclimits  # here, so that queries do not wait for it

    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, KeyError):  # Linux alone has these files
        machine, process = _figures(Path("/proc/meminfo")), _figures(Path("/proc/self/status"))
        yield 1024 * (machine["MemAvailable"] + machine["SwapFree"])
        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            yield limit - 1024 * process["VmSize"]
        if budget := proclimits.get_memory_budget():
            # `budget.available` counts recently read files as used, and would refuse runs that fit.
            yield budget.limit - 1024 * process.get("RssAnon", 0)


def _figures(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):?\s+(\d+)", path.read_text())}
