"""Saving and loading a model: format 3, which only adds classes and fields to format 2."""

from pathlib import Path

from whyldr.components import METHODS
from whyldr.errors import InvalidError, NotFoundError
from whyldr.graph.events import EventTable
from whyldr.graph.graph import Graph
from whyldr.graph.history import History
from whyldr.graph.nodes import NodeTable, PropertyColumn
from whyldr.graph.search import NameIndex
from whyldr.graph.strings import StringArray
from whyldr.graph.timeline import Timeline
from whyldr.linalg.correlation import CorrelationIndex
from whyldr.metapath.path import Hop, Step
from whyldr.model.model import Model
from whyldr.model.ranking import Lists
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics
from whyldr.model_files import tree
from whyldr.schema.schema import AnnotationKind, NodeType, RatingScale, Relation, Schema
from whyldr.scoring.blend import Term
from whyldr.scoring.expressions import Expression
from whyldr.scoring.scorers import Scorer

FORMAT, MIN_FORMAT = 3, 2


def _list_subclasses(base: type) -> list[type]:
    subclasses: list[type] = base.__subclasses__()
    return [descendant for subclass in subclasses for descendant in (subclass, *_list_subclasses(subclass))]


# Only these are ever constructed from a file. Their names and fields are the format.
_CLASSES: list[type] = [
    *(Model, ComponentRecord, TrainingConfig, ValidationMetrics, Term, Lists, NameIndex, CorrelationIndex),
    *(Graph, NodeTable, PropertyColumn, StringArray, EventTable, History, Timeline),
    *(Schema, NodeType, Relation, RatingScale, AnnotationKind, Hop, Step),
    *_list_subclasses(Expression),
    *_list_subclasses(Scorer),
    *METHODS.values(),
]


def save_model(model: Model, directory: Path) -> None:
    """Replaces a model that is there, and nothing else."""
    if directory.exists() and not (directory.is_dir() and all(map(tree.is_tree_file, directory.iterdir()))):
        raise InvalidError(f"Cannot save to {directory}: it exists and is not a model. Choose another directory.")
    tree.save_tree(directory, model, FORMAT)


def load_model(directory: Path) -> Model:
    """Raises DamagedFilesError, or ConflictError for a newer format."""
    if not (directory / tree.INDEX_FILE).exists():
        raise NotFoundError(f"There is no model in {directory}.")
    if (version := tree.read_format(directory, FORMAT)) < MIN_FORMAT:
        raise InvalidError(
            f"The model in {directory} has format {version}. Open its home with whyldr, which migrates it."
        )
    return tree.load_tree(directory, _CLASSES)
