"""Item embeddings from behaviour sequences and side information (EGES)."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eges_c.data.line_sentence import LineSentence as LineSentence
    from eges_c.errors import DivergenceError as DivergenceError
    from eges_c.errors import GateError as GateError
    from eges_c.errors import ModelFileError as ModelFileError
    from eges_c.evaluation import Evaluation as Evaluation
    from eges_c.graph.item_graph import ItemGraph as ItemGraph
    from eges_c.model import EGES as EGES
    from eges_c.ranking.explanation import Explanation as Explanation
    from eges_c.tables.events import read_events as read_events
    from eges_c.tables.items import read_items as read_items
    from eges_c.validation import evaluate as evaluate
    from eges_c.vectors.keyed_vectors import KeyedVectors as KeyedVectors
    from eges_c.word2vec import Word2Vec as Word2Vec

__version__ = "0.1.0"

# Names load on first use, so that `eges --help` does not wait for NumPy.
_MODULES = {
    "DivergenceError": "errors",
    "EGES": "model",
    "Evaluation": "evaluation",
    "Explanation": "ranking.explanation",
    "GateError": "errors",
    "ItemGraph": "graph.item_graph",
    "KeyedVectors": "vectors.keyed_vectors",
    "LineSentence": "data.line_sentence",
    "Word2Vec": "word2vec",
    "evaluate": "validation",
    "read_events": "tables.events",
    "read_items": "tables.items",
    "ModelFileError": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "distributed":
        return importlib.import_module("eges_c.distributed")
    if name not in _MODULES:
        raise AttributeError(f"module 'eges_c' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eges_c.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
