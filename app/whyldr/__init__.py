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
    from whyldr.library.functions import (
        evaluate_models,
        load_model,
        read_dataset,
        read_frame,
        read_neo4j,
        save_model,
        train_model,
    )
    from whyldr.library.model import Model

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


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `whyldr --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'whyldr' has no attribute {name!r}")
    return getattr(import_module("whyldr.errors" if name.endswith("Error") else "whyldr.library.functions"), name)


def __dir__() -> list[str]:
    return __all__
