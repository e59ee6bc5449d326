"""Logs as one JSON object a line, on standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter

_OMITTED_ATTRIBUTES = [*vars(logging.makeLogRecord({})), "color_message"]


def configure_logging() -> None:
    formatter = JsonFormatter(
        ["levelname", "name", "process", "message"],
        rename_fields={"levelname": "level", "name": "logger"},
        timestamp="time",
        reserved_attrs=_OMITTED_ATTRIBUTES,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("whyldr", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
