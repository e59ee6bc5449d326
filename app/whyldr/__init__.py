"""Recommendations from a graph, with the paths that explain them. docs/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whyldr.errors import (
        ConflictError,
        DamagedFilesError,
        InvalidError,
        NotFoundError,
        UnavailableError,
        WhyldrError,
    )
    from whyldr.graph.graph import Graph
    from whyldr.library.evaluation import evaluate_models
    from whyldr.library.model import Model
    from whyldr.library.reading import read_dataset, read_frame, read_neo4j
    from whyldr.library.training import load_model, save_model, train_model

__all__ = [
    "ConflictError",
    "DamagedFilesError",
    "Graph",
    "InvalidError",
    "Model",
    "NotFoundError",
    "UnavailableError",
    "WhyldrError",
    "evaluate_models",
    "load_model",
    "read_dataset",
    "read_frame",
    "read_neo4j",
    "save_model",
    "train_model",
]
_MODULE_NAMES = ("whyldr.errors", "whyldr.library.training", "whyldr.library.reading", "whyldr.library.evaluation")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `whyldr --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'whyldr' has no attribute {name!r}")
    modules = map(import_module, _MODULE_NAMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
