"""Choose among the builds of the vectorised native modules."""

import importlib
import importlib.util
import os
from functools import cache
from types import ModuleType

from eges_c._native.cpu import instruction_sets

SUFFIXES = {"baseline": "", "avx2": "_avx2", "avx512": "_avx512"}


@cache
def runnable_variants() -> list[str]:
    """Return the variants that were built and that this processor can run, fastest last."""
    return [name for name in instruction_sets() if importlib.util.find_spec(f"eges_c._train{SUFFIXES[name]}")]


def chosen_variant() -> str:
    runnable = runnable_variants()
    variant = os.environ.get("EGES_SIMD") or runnable[-1]
    if variant not in runnable:
        raise ValueError(f"EGES_SIMD={variant!r} cannot run on this machine; choose from {runnable}")
    return variant


def load(module: str, variant: str | None = None) -> ModuleType:
    return importlib.import_module(module + SUFFIXES[variant or chosen_variant()])
