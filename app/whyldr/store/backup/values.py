"""Neo4j's property values as JSON, without loss. A value that JSON lacks becomes an object, which no property is."""

from base64 import b64decode, b64encode
from typing import Any

import pytz

from whyldr.errors import InvalidError
from whyldr.neo4j_server.driver import neo4j
from whyldr.store.backup.chunks import Rows

_PLAIN_TYPES = {str, int, float, bool}
_TEMPORAL_TYPES = {name: getattr(neo4j.time, name) for name in ("Date", "Time", "DateTime")}
_POINT_TYPES = {name: getattr(neo4j.spatial, name) for name in ("CartesianPoint", "WGS84Point")}


def encode_properties(rows: Rows) -> Rows:
    """The last column of each row holds its properties, or null where the element was deleted during the read."""
    for row in rows:
        row[-1] = {name: _encode_value(value) for name, value in (row[-1] or {}).items()}
    return rows


def _encode_value(value: Any) -> Any:
    if type(value) in _PLAIN_TYPES:
        return value
    type_name = type(value).__name__
    match type_name, value:
        case _, list():
            return list(map(_encode_value, value))
        case _, bytes() | bytearray():
            return {"type": "bytes", "value": b64encode(value).decode()}
        case "Duration", _:
            return {"type": type_name, "value": [value.months, value.days, value.seconds, value.nanoseconds]}
        case _ if type_name in _POINT_TYPES:
            return {"type": type_name, "value": list(value)}
        case _ if type_name in _TEMPORAL_TYPES:
            zone = getattr(getattr(value, "tzinfo", None), "zone", None)
            return {"type": type_name, "value": value.iso_format(), "zone": zone}
    raise InvalidError(f"Cannot back up a property of the type {type_name}. Use neo4j-admin for this graph.")


def decode_properties(rows: Rows) -> Rows:
    """The last column of each row holds its properties."""
    return [
        [*row[:-1], {name: _decode_value(value) for name, value in row[-1].items()}] if row[-1] else row for row in rows
    ]


def _decode_value(encoded: Any) -> Any:
    if type(encoded) in _PLAIN_TYPES:
        return encoded
    match encoded:
        case list():
            return list(map(_decode_value, encoded))
        case {"type": "bytes", "value": text}:
            return b64decode(text)
        case {"type": "Duration", "value": [months, days, seconds, nanoseconds]}:
            return neo4j.time.Duration(months=months, days=days, seconds=seconds, nanoseconds=nanoseconds)
        case {"type": type_name, "value": text, "zone": zone}:
            value = _TEMPORAL_TYPES[type_name].from_iso_format(text)
            return value.as_timezone(pytz.timezone(zone)) if zone else value
        case {"type": type_name, "value": coordinates}:
            return _POINT_TYPES[type_name](coordinates)
    return encoded
