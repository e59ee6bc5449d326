"""The use case of `whyldr load`: read a source, resolve its users, and add it to the store or sync the store to it."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import ReadWriteLock, Timeout

from whyldr.errors import InvalidError, UnavailableError, WhyldrError
from whyldr.events.contents import Contents
from whyldr.ingest.sources import get_modification_time, read_source
from whyldr.neo4j_server import is_new_home
from whyldr.schema.schema import Schema
from whyldr.service.loading import batches, offline_import, source_tables, stored_schema, sync
from whyldr.service.loading.user_rows import resolve_user_rows
from whyldr.service.startup import prepare_store
from whyldr.service.users import erasure_copy
from whyldr.settings import Settings
from whyldr.store.connection.lazy_connection import LazyConnection
from whyldr.store.data import discovery
from whyldr.store.data.counts import count_elements
from whyldr.store.data.import_files import NotImportableError
from whyldr.store.data.live_writes import LiveWrites
from whyldr.store.records import load_reports, metadata
from whyldr.store.records.load_reports import LoadReport


@dataclass(frozen=True)
class LoadRequest:
    """The first four fields are those of `read_source`."""

    source: str
    directory: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    table_settings: dict[str, str] = field(default_factory=dict)
    export_time: float | None = None  # seconds since 1970; by default, the time of the source's newest event
    is_sync: bool = False
    is_confirmed: bool = False  # a sync may delete more than `sync.MAX_DELETED_SHARE` of a table
    is_dry_run: bool = False


@dataclass(frozen=True)
class LoadResult:
    """The counts are the store's, or in a dry run the source's."""

    nodes: dict[str, int]
    edges: dict[str, int]
    letters: dict[str, str]
    target: tuple[str, ...]
    notes: list[str]


@dataclass(frozen=True)
class SyncResult:
    changes: dict[str, dict[str, int]]
    large_deletions: list[str]
    notes: list[str]


def load_source(
    settings: Settings,
    request: LoadRequest,
    notify: Callable[[str], None] = lambda _: None,
    advance: Callable[[int, int], None] = lambda *_: None,
) -> LoadResult | SyncResult:
    """`notify` gets each note as it arises. `advance` gets the row counts of each written batch, and of them all."""
    if request.export_time and request.export_time > time.time() + source_tables.MAX_CLOCK_SKEW_SECONDS:
        raise InvalidError(
            f"--as-of {sync.format_time(request.export_time)} is in the future, so HTTP writes since the export "
            "would be undone. Give the export's time with its UTC offset."
        )
    with closing(LazyConnection(settings)) as connection:
        load = _Load(connection, request, notify, advance)
        try:
            while True:
                with suppress(stored_schema.StaleSchemaError):
                    return load.run()
                notify("Another load or a write changed the schema meanwhile, so the source is read again.")
        except (WhyldrError, OSError) as error:
            if not (request.is_dry_run or isinstance(error, UnavailableError) or is_new_home(settings)):
                with suppress(WhyldrError):  # the store may be what refused the load
                    report = LoadReport(source=load.source_name, error=str(error))
                    load_reports.save_report(connection.open(), "refusal", report)
            raise


@dataclass
class _Load:
    connection: LazyConnection
    request: LoadRequest
    notify: Callable[[str], None]
    advance: Callable[[int, int], None]
    notes: list[str] = field(default_factory=list)

    @property
    def source_name(self) -> str:
        path = Path(self.request.source)
        return str(path.resolve()) if path.exists() else self.request.source

    def run(self) -> LoadResult | SyncResult:
        request, settings, open_database = self.request, self.connection.settings, self.connection.open
        # Neo4j is then not started yet, as the offline importer would have to stop it.
        is_empty = is_new_home(settings) and not erasure_copy.read_erasure_copy(settings).erasures
        if not is_empty:
            prepare_store(open_database(), settings)
        base_schema = None if is_empty else metadata.read_state(open_database()).schema
        contents, live_writes = self._read_source(base_schema)
        if not is_empty:
            state = metadata.run_locked(open_database(), lambda _, state: state)
            open_database().read(lambda transaction: live_writes.refresh(transaction, state))
            contents = resolve_user_rows(open_database(), contents, live_writes.deleted)
            stored_schema.check_labels(open_database(), contents)
        self.notes = []
        self._add_notes(*contents.notes)
        if contents.in_place:
            self._add_notes(*discovery.check(open_database(), contents.schema, not source_tables.count_rows(contents)))
        with self._lock_loads():
            return (self._sync if request.is_sync else self._add)(contents, base_schema, live_writes)

    def _read_source(self, base_schema: Schema | None) -> tuple[Contents, LiveWrites]:
        request, cache_directory = self.request, self.connection.settings.cache
        # Before the tables are read, in case a newer export replaces them meanwhile.
        modification_time = get_modification_time(request.source, request.directory)
        contents = read_source(
            request.source, request.directory, base_schema, cache_directory, request.columns, request.table_settings
        )
        export_time = request.export_time
        if export_time is None:
            export_time = source_tables.compute_export_time(contents, modification_time)
        return contents, LiveWrites(contents.schema, export_time, with_writes=request.is_sync)

    def _add(self, contents: Contents, base_schema: Schema | None, live_writes: LiveWrites) -> LoadResult:
        schema, row_count = contents.schema, source_tables.count_rows(contents)
        if not self.request.is_dry_run:
            if base_schema or not self._import_offline(contents):
                stored_schema.begin_load(self.connection.open(), self.source_name, contents, base_schema)
                self._write_contents(contents, live_writes)
            self._finish(contents)
        is_from_tables = self.request.is_dry_run and (row_count or not contents.in_place)
        counts = (
            source_tables.count_elements(contents) if is_from_tables else count_elements(self.connection.open(), schema)
        )
        if base_schema and not self.request.is_dry_run:
            for name, count in source_tables.count_elements(contents)["edges"].items():
                if (surplus := counts["edges"][name] - count) > 0:
                    self.notify(
                        f"{name}: stored edges that this source lacks: {surplus:,}. "
                        "They stay; --sync would delete them."
                    )
        letters = {node.label: node.letter for node in schema.types}
        return LoadResult(counts["nodes"], counts["edges"], letters, schema.target, self.notes)

    def _write_contents(self, contents: Contents, live_writes: LiveWrites) -> None:
        database, row_count = self.connection.open(), source_tables.count_rows(contents)
        if count := batches.write_contents(database, contents, live_writes, lambda n: self.advance(n, row_count)):
            self._add_notes(
                f"Skipped rows that were deleted over HTTP after the export: {count:,}. "
                "If the export is newer than that, give its time with --as-of."
            )
        batches.write_first_names(database, contents)

    def _import_offline(self, contents: Contents) -> bool:
        """Whether the importer was used."""
        if not offline_import.is_import_faster(self.connection.settings, contents):
            return False
        self.notify("Loading with Neo4j's offline importer.")
        self.connection.close()
        try:
            offline_import.import_contents(self.connection.settings, self.source_name, contents)
        except NotImportableError as error:
            self.notify(f"Loading in transactions instead: {error}.")
            return False
        stored_schema.create_constraints(self.connection.open(), contents)  # Community's importer cannot
        return True

    def _sync(self, contents: Contents, base_schema: Schema | None, live_writes: LiveWrites) -> SyncResult:
        database = self.connection.open()
        plan = sync.plan_sync(database, contents, live_writes)
        self._add_notes(*plan.notes)
        if self.request.is_dry_run:
            self._add_notes(*filter(None, [plan.expired_writes]))
        else:
            plan.check_deletions(is_confirmed=self.request.is_confirmed)
            stored_schema.begin_load(database, self.source_name, contents, base_schema)
            for count in sync.apply_plan(database, plan):
                self.advance(count, plan.count_keys())
            batches.write_first_names(database, contents)
            self._finish(contents, plan.counts)
        return SyncResult(plan.counts, plan.large_deletions, self.notes)

    def _finish(self, contents: Contents, changes: dict[str, dict[str, int]] | None = None) -> None:
        database, row_count = self.connection.open(), source_tables.count_rows(contents)
        for source in stored_schema.end_load(database, self.source_name):
            self.notify(f"The load of {source} has not finished. If it was killed, run `whyldr db abandon-loads`.")
        report = LoadReport(source=self.source_name, row_count=row_count, notes=self.notes, changes=changes or {})
        load_reports.save_report(database, "sync" if self.request.is_sync else "load", report)

    def _add_notes(self, *notes: str) -> None:
        self.notes += notes
        for note in notes:
            self.notify(note)

    @contextmanager
    def _lock_loads(self) -> Iterator[None]:
        """Loads may overlap. A sync may not, since its plan would delete nodes that the other had just used."""
        if self.request.is_dry_run:
            yield
            return
        (home := self.connection.settings.home.expanduser()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(ReadWriteLock(home / "load.lock", is_singleton=False)) as lock:
            acquire = lock.acquire_write if self.request.is_sync else lock.acquire_read
            for attempt in itertools.count():
                with suppress(Timeout):
                    acquire(timeout=1)  # SQLite ignores Ctrl-C while it waits
                    break
                if attempt == 0:
                    self.notify("Waiting for another load or sync of this home.")
            yield
