"""Neo4j's driver, without pandas and pyarrow. It would spend half a second importing them, for types we never send."""

import sys

_hidden = dict.fromkeys({"pandas", "pyarrow"} - sys.modules.keys())
sys.modules.update(_hidden)  # type: ignore[arg-type]
try:
    import neo4j
finally:
    for name in _hidden:
        del sys.modules[name]

__all__ = ["neo4j"]
