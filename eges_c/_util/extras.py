"""Import optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the line that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"this feature needs {module.partition('.')[0]}: pip install 'eges-c[{extra}]'"
        raise ImportError(message) from error
