"""From what a user names to checked contents: a dataset file, its directory, a loader, or one table."""

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from whyldr import resources
from whyldr.errors import InvalidError, UnavailableError
from whyldr.events.contents import Contents
from whyldr.ingest.dataset import Dataset, Download, validate_section
from whyldr.ingest.errors import FileError
from whyldr.ingest.mapping import read_contents
from whyldr.ingest.readers import files
from whyldr.ingest.readers.frames import open_frame
from whyldr.ingest.sample import write_sample
from whyldr.ingest.single import read_single
from whyldr.schema.schema import Schema


def read_source(
    source: str,
    directory: Path | None,
    stored: Schema | None,
    cache_directory: Path,
    columns: dict[str, str] | None = None,
    settings: dict[str, str] | None = None,
    tables: Mapping[str, Any] | None = None,
) -> Contents:
    """Tables are in `directory`, or else are downloaded into `cache_directory` or lie beside the dataset file.

    `columns` (a header for user, item, tag, rating, weight or time) and `settings` (a table's keys, such as
    `encoding`) are for a source that is one table. `tables` are frames that stand in for a dataset file's files.
    """
    stored = stored or Schema((), ())
    path = _locate_source(source, directory)
    if path.suffix.lower() != ".toml":
        if directory:
            raise InvalidError(f"{source} is a table, so it takes no directory. Load one table at a time.")
        if tables:
            raise InvalidError(f"`tables` is for a dataset file, and {source} is a table.")
        return read_single(path, stored, columns or {}, settings or {})
    if columns or settings:
        key = next(iter(columns or settings or {}))
        raise InvalidError(f"`{key}` is an option for one table. For {source}, set it in {path}.")
    dataset = read_dataset(path)
    layouts = [*dataset.nodes, *dataset.edges, *dataset.annotations]
    file_names = _list_files(dataset)
    sheets = {name: open_frame(frame, name) for name, frame in (tables or {}).items()}
    for name in sheets.keys() - file_names:
        raise InvalidError(
            f"`tables` has {name!r}, but the files of {path.name} are {', '.join(file_names)}.", choices=file_names
        )
    with TemporaryDirectory() as temporary_directory:
        if source == "sample":
            directory = write_sample(Path(temporary_directory))
        elif sheets and all(layout.optional or layout.file in sheets for layout in layouts):
            directory = directory or path.parent
        elif directory is None and dataset.download:
            directory = _download_archive(dataset.download, cache_directory, Path(temporary_directory))
        elif directory is None and path.parent == resources.LOADERS:
            raise InvalidError(f"whyldr does not download this data. Give its directory: whyldr load {source} DIR")
        return read_contents(dataset, path, stored, directory or path.parent, sheets)


def read_dataset(path: Path) -> Dataset:
    text = ""
    for chunk in files.read_text_chunks(path):
        if len((text := text + chunk).encode()) > files.MAX_DATASET_FILE_BYTES:
            raise FileError(path, None, f"a dataset file has a limit of {files.MAX_DATASET_FILE_BYTES:,} bytes.")
    try:
        # tomlkit limits nesting, where tomllib overflows the stack or takes quadratic memory.
        return validate_section(Dataset, tomlkit.parse(text).unwrap(), path)
    except TOMLKitError as error:
        raise FileError(path, None, f"this is not a dataset file in TOML: {error}.") from None


def get_modification_time(source: str, directory: Path | None) -> float:
    """That of the source's newest local table, or infinity if it has none."""
    paths = [path := _locate_source(source, directory)]
    if path.suffix.lower() == ".toml":
        paths = [(directory or path.parent) / file for file in _list_files(read_dataset(path))]
    return max((path.stat().st_mtime for path in paths if path.exists()), default=math.inf)


def _list_files(dataset: Dataset) -> list[str]:
    joins = [edges.join for edges in dataset.edges if edges.join]
    return sorted({layout.file for layout in [*dataset.nodes, *dataset.edges, *dataset.annotations, *joins]})


def _locate_source(source: str, directory: Path | None) -> Path:
    loaders = sorted(path.stem for path in resources.LOADERS.glob("*.toml"))
    if source in loaders:
        # A set may be published in several layouts: NAME.toml, NAME-OTHER.toml. The directory shows which.
        paths = [resources.LOADERS / f"{name}.toml" for name in loaders if f"{name}-".startswith(f"{source}-")]
        return max(
            paths, key=lambda path: directory is not None and _count_existing_tables(read_dataset(path), directory)
        )
    path = Path(source)
    if (path / "dataset.toml").exists():
        return path / "dataset.toml"
    if path.is_dir() and not files.list_parts(path):
        raise InvalidError(f"There is no {path / 'dataset.toml'}. Draft one with: whyldr init {source}")
    if not path.exists():
        advice = f"Give a table, a dataset.toml, or one of {', '.join(loaders)}."
        raise InvalidError(f"There is no file {path}. {advice}", choices=loaders)
    return path


def _count_existing_tables(dataset: Dataset, directory: Path) -> int:
    return sum((directory / file).exists() for file in _list_files(dataset))


def _download_archive(download: Download, cache_directory: Path, temporary_directory: Path) -> Path:
    """Only the checked archive is kept, so an interrupted unpacking leaves nothing to trust."""
    import pooch  # slow to import, and seldom needed

    try:
        archive = pooch.retrieve(download.url, f"sha256:{download.sha256}", path=cache_directory)
        shutil.unpack_archive(archive, temporary_directory, "zip")
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"Could not download {download.url}: {error} "
            "Try again, or fetch and unpack it yourself and give its directory after the name."
        ) from None
    return temporary_directory
