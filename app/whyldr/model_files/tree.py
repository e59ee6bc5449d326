"""A tree of objects and arrays as one immutable directory: .npy files, an index and their checksums, with no pickle."""

import dataclasses
import json
import mmap
import re
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from whyldr.atomic_output import replace_atomically
from whyldr.errors import ConflictError, DamagedFilesError
from whyldr.linalg import sparse
from whyldr.machine import CORES

INDEX_FILE, CHECKSUM_FILE = "index.json", "checksums.json"
_CHUNK_BYTES = 2**20
# numpy parses a .npy header as Python source, hence the last two.
_DECODE_ERRORS = (FileNotFoundError, EOFError, ValueError, LookupError, TypeError, SyntaxError, TokenError)


def is_tree_file(path: Path) -> bool:
    return path.name == CHECKSUM_FILE or (
        path.with_name(CHECKSUM_FILE).exists() and bool(re.fullmatch(rf"\d+\.npy|{INDEX_FILE}", path.name))
    )


def save_tree(directory: Path, root: Any, format_version: int) -> None:
    """The directory appears atomically. An object that occurs several times is saved, and later loaded, once."""
    directory = directory.resolve()
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    entries: list[list[Any]] = []
    indices: dict[int, tuple[int, Any]] = {}  # by identity; holding the object keeps that unique

    def encode(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        if id(value) not in indices:
            entry = _encode_object(value, encode)
            if isinstance(value, np.ndarray):
                np.save(draft / f"{len(entries)}.npy", value, allow_pickle=False)
            indices[id(value)] = len(entries), value
            entries.append(entry)
        return [indices[id(value)][0]]

    with replace_atomically(directory, is_directory=True) as draft:
        encode(root)
        (draft / INDEX_FILE).write_text(json.dumps({"format": format_version, "objects": entries}))
        (draft / CHECKSUM_FILE).write_text(json.dumps(_compute_checksums(list(draft.iterdir()))))


def read_format(directory: Path, newest_format: int) -> int:
    with report_damage(directory):
        version = int(json.loads((directory / INDEX_FILE).read_text())["format"])
    if version > newest_format:
        raise ConflictError(
            f"The model in {directory} has format {version}, from a newer whyldr; "
            f"this one reads {newest_format}. Upgrade whyldr."
        )
    return version


def load_tree(directory: Path, classes: Iterable[type]) -> Any:
    """Its arrays are memory-mapped, so that workers share them. Raises DamagedFilesError."""
    constructors, objects = {class_.__name__: class_ for class_ in classes}, list[Any]()
    with report_damage(directory):
        verify_checksums(directory)
        for kind, *fields in json.loads((directory / INDEX_FILE).read_text())["objects"]:
            values = [objects[field[0]] if isinstance(field, list) else field for field in fields]
            if kind == "array":
                objects.append(map_array(directory / f"{len(objects)}.npy"))
            elif kind == "csr":
                objects.append(sparse.wrap_arrays((values[0], values[1], values[2]), values[3]))
            elif kind in ("list", "tuple"):
                objects.append(values if kind == "list" else tuple(values))
            else:
                named = dict(zip(values[::2], values[1::2], strict=True))
                objects.append(named if kind == "dict" else constructors[kind](**named))
    return objects[-1]


@contextmanager
def report_damage(directory: Path) -> Iterator[None]:
    try:
        yield
    except _DECODE_ERRORS as error:
        raise DamagedFilesError(f"The model files in {directory} are damaged: {error}.") from error


def map_array(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        # numpy's own mapping holds a file descriptor for each array, and a model has hundreds.
        # Copy-on-write, as numba would compile every kernel again for read-only arrays.
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False)
        if dtype.hasobject:
            raise ValueError(f"{path.name} holds Python objects")
        return np.ndarray(shape, dtype, buffer, file.tell(), order="F" if is_fortran else "C")


def verify_checksums(directory: Path) -> None:
    expected = dict(json.loads((directory / CHECKSUM_FILE).read_text()))
    for name, checksum in _compute_checksums([directory / name for name in {INDEX_FILE, *expected}]).items():
        if checksum != expected.get(name):
            raise ValueError(f"{name} does not match its checksum")


def _encode_object(value: Any, encode: Any) -> list[Any]:
    """Its kind, and then its elements, or its fields' names and values in turn."""
    if isinstance(value, np.ndarray):
        return ["array"]
    if isinstance(value, csr_array):
        return ["csr", *map(encode, sparse.get_arrays(value)), int(value.shape[1])]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *map(encode, value)]
    if isinstance(value, dict | BaseModel):
        fields = dict(value)
    else:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return [type(value).__name__, *(encode(element) for pair in fields.items() for element in pair)]


def _compute_checksums(paths: list[Path]) -> dict[str, int]:
    def compute_crc32(path: Path) -> int:
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
        return checksum

    with ThreadPoolExecutor(CORES) as pool:  # zlib releases the GIL
        return dict(zip((path.name for path in paths), pool.map(compute_crc32, paths), strict=True))
