"""Measuring a Parquet file by its footer. Polars exposes the row count, but not the sizes of lists and pages."""

import io
from pathlib import Path
from typing import IO, Any

from whyldr.ingest.readers import sizes

# Field ids of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData in parquet.thrift.
_ROW_GROUPS, _COLUMNS, _META_DATA, _NUM_VALUES, _TOTAL_UNCOMPRESSED_SIZE = 4, 1, 3, 5, 6
# Type ids of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = *range(1, 10), 12


def check_parquet(path: Path, file: IO[bytes]) -> None:
    footer_end = file.seek(-8, io.SEEK_END)
    footer_length = int.from_bytes(file.read(4), "little")
    file.seek(footer_end - footer_length)
    footer = _read_value(io.BytesIO(file.read(footer_length)), _STRUCT)
    chunks = [chunk[_META_DATA] for row_group in footer[_ROW_GROUPS] for chunk in row_group[_COLUMNS]]
    sizes.check_expansion(path, sum(chunk[_NUM_VALUES] for chunk in chunks))
    sizes.check_bytes(path, sum(chunk[_TOTAL_UNCOMPRESSED_SIZE] for chunk in chunks), path.stat().st_size)


def _read_value(stream: io.BytesIO, type_id: int) -> Any:
    """A struct becomes a dict by field id."""
    if type_id in (_I16, _I32, _I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_id in (_TRUE, _FALSE, _BYTE):
        return stream.read(1)[0]
    if type_id in (_DOUBLE, _BINARY):
        return stream.read(8 if type_id == _DOUBLE else _read_varint(stream))
    if type_id == _LIST:
        length, element_type = divmod(stream.read(1)[0], 16)
        return [_read_value(stream, element_type) for _ in range(_read_varint(stream) if length == 15 else length)]
    if type_id != _STRUCT:
        raise ValueError(f"the footer has the unknown Thrift type {type_id}")
    fields, field_id = {}, 0
    while header := stream.read(1)[0]:
        delta, field_type = divmod(header, 16)
        field_id = field_id + delta if delta else _read_value(stream, _I16)
        # A boolean field's type is its value.
        fields[field_id] = field_type == _TRUE if field_type in (_TRUE, _FALSE) else _read_value(stream, field_type)
    return fields


def _read_varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
