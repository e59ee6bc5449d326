"""Failures that a user can act on. Each message names the cause and, where there is one, the next step."""

from typing import Any


class WhyldrError(Exception):
    """Shown as one line by the command line, and as JSON with `details` over HTTP."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


class InvalidError(WhyldrError):
    """The input is wrong, or past a limit."""


class NotFoundError(WhyldrError):
    """The thing named does not exist."""


class ForbiddenError(WhyldrError):
    """The caller's key does not allow it."""


class ConflictError(WhyldrError):
    """The request is sound, but the store's state does not allow it."""


class UnavailableError(WhyldrError):
    """Neo4j or a model is not there yet; the same request may work later."""


class DamagedFilesError(WhyldrError):
    """A model's files are incomplete, or differ from what was written."""
