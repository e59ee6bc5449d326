from whyldr.graph.changes import get_id_columns, select_rows

__all__ = ["get_id_columns", "select_rows"]
