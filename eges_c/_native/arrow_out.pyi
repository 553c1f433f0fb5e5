from collections.abc import Iterator
from typing import Any

def as_stream(example: tuple[Any, ...], nodes: Iterator[tuple[Any, ...]]) -> object: ...
