"""A connection that starts the managed server only when it is first used."""

from contextlib import ExitStack

from whyldr.settings import Settings
from whyldr.store.connection.database import Database, connect_database


class LazyConnection:
    """`close` releases the server, and a later `open` connects again."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._stack = ExitStack()
        self._database: Database | None = None

    def open(self) -> Database:
        self._database = self._database or self._stack.enter_context(connect_database(self.settings))
        return self._database

    def close(self) -> None:
        self._database = None
        self._stack.close()
