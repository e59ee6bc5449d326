"""Training, saving and loading models in Python."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rich import progress as rich_progress
from rich.console import Console

from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.learning import pipeline, presets
from whyldr.learning.training import Progress
from whyldr.library.model import Model
from whyldr.model.records import ComponentRecord, Preset, TrainingConfig
from whyldr.model_files import current_format as model_files


def train_model(
    graph: Graph,
    *,
    preset: Preset = "auto",
    seed: int = 0,
    metapaths: str | Iterable[str] | None = None,
    budget: float = TrainingConfig().budget,
    progress: bool = True,
) -> Model:
    """`metapaths` are kept beside those of the preset. Each is a path or a component's name, as `walk:UTUR`."""
    check_graph(graph)
    texts = [metapaths] if isinstance(metapaths, str) else () if metapaths is None else metapaths
    added = tuple(ComponentRecord.describe(presets.parse_component(str(text), graph.schema)) for text in texts)
    config = build_config(preset=preset, seed=seed, budget=budget, added=added)
    with show_progress(progress) as report_progress:
        return Model(**vars(pipeline.train_model(graph.copy(), config, report_progress)))


def save_model(model: Model, directory: str | PathLike[str]) -> None:
    """Replaces a model that is there. Raises InvalidError if the directory holds anything else, or OSError."""
    if not isinstance(model, Model):
        raise InvalidError(f"model must be a Model, not a {type(model).__name__}. Call save_model(model, directory).")
    model_files.save_model(model, Path(directory).expanduser())


def load_model(directory: str | PathLike[str]) -> Model:
    """Raises NotFoundError, DamagedFilesError, or ConflictError if a newer whyldr saved it."""
    return Model(**vars(model_files.load_model(Path(directory).expanduser())))


def build_config(**settings: Any) -> TrainingConfig:
    try:
        return TrainingConfig(**settings)
    except ValidationError as error:
        raise InvalidError("{loc[0]}: {msg}.".format(**error.errors()[0])) from None


def check_graph(graph: Any) -> None:
    if not isinstance(graph, Graph):
        raise InvalidError(f"graph must be a Graph, not a {type(graph).__name__}. Pass a frame to read_frame() first.")


@contextmanager
def show_progress(is_shown: bool) -> Iterator[Progress]:
    """In a terminal or a notebook, and not in a log."""
    console = Console(stderr=True)
    columns = rich_progress.TextColumn("{task.description}", markup=False), rich_progress.TimeElapsedColumn()
    is_disabled = not (is_shown and (console.is_terminal or console.is_jupyter))
    with rich_progress.Progress(*columns, console=console, transient=True, disable=is_disabled) as display:
        task_id = display.add_task("", total=None)
        yield lambda step: display.update(task_id, description=step)
