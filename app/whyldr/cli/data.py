"""Commands that bring data in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyldr.cli.terminal import Json, format_table, open_database, print_message, print_result
from whyldr.errors import ConflictError, InvalidError

if TYPE_CHECKING:
    from whyldr.events.contents import Contents
    from whyldr.store.connection.database import Database
    from whyldr.store.connection.lazy_connection import LazyConnection

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="For one table, where its headers are ambiguous.")]


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A folder of tables.")] = Path(),
    from_neo4j: Annotated[bool, typer.Option("--from-neo4j", help="Describe the graph in NEO4J_URI instead.")] = False,
) -> None:
    """Draft a dataset.toml in a folder, from its tables or from a graph that is in Neo4j already."""
    from whyldr.ingest.inference.drafts import draft

    if (out := folder / "dataset.toml").exists():
        raise ConflictError(f"{out} exists. Move it away to draft another.")
    if from_neo4j:
        from whyldr.service.loading import loading

        with open_database() as (database, _):
            text = loading.draft_from_neo4j(database)
        folder.mkdir(parents=True, exist_ok=True)
    else:
        text = draft(folder)
    out.write_text(text, "utf-8")
    print(f"Wrote {out}. Read it through, then run: whyldr load {out}")


def load(
    source: Annotated[str, typer.Argument(help="A table, a dataset.toml, or lastfm, movielens, bibsonomy or sample.")],
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where a loader's files are.")] = None,
    user: Column = None,
    item: Column = None,
    tag: Column = None,
    rating: Column = None,
    weight: Column = None,
    time: Column = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How one table is written, as encoding=latin-1."),
    ] = None,
    sync: Annotated[bool, typer.Option("--sync", help="Also change and delete, so that the store matches.")] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="TIME",
            help="For --sync: when the export was made, in ISO 8601. Default: the oldest table's modification time.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="For --sync: delete more than a fifth of a table.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the schema and counts, and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Add data to the graph. Loading the same data again changes nothing."""
    from whyldr.ingest.single import parse_settings
    from whyldr.ingest.sources import get_export_time, read_source
    from whyldr.neo4j_server import is_new_home
    from whyldr.service.loading import loading
    from whyldr.service.users import users
    from whyldr.settings import Settings
    from whyldr.store.connection.lazy_connection import LazyConnection
    from whyldr.store.data import discovery
    from whyldr.store.data.counts import count_elements
    from whyldr.store.records import load_reports, metadata

    if (as_of or yes) and not sync:
        raise InvalidError("--as-of and --yes are options of --sync. Add it, or remove them.")
    source_name = str(Path(source).resolve()) if Path(source).exists() else source
    given = {"user": user, "item": item, "tag": tag, "rating": rating, "weight": weight, "time": time}
    columns = {role: name for role, name in given.items() if name is not None}
    layout = parse_settings(keys or [])
    with closing(LazyConnection(settings := Settings())) as connection:
        is_new = is_new_home(settings) and not users.read_erasure_copy(settings).erasures  # so Neo4j is not needed yet
        # Before the tables are read, in case a newer export replaces them meanwhile.
        export_time = sync and (as_of.timestamp() if as_of else get_export_time(source, folder))
        stored_schema = None if is_new else metadata.read_state(connection.open()).schema
        contents = read_source(source, folder, stored_schema, settings.cache, columns, layout)
        if not is_new:
            if not dry_run:
                users.reapply_erasures(connection.open(), settings)
            contents = users.drop_erased_rows(connection.open(), contents)
        if contents.in_place:
            is_filled = not loading.row_count(contents)
            contents.notes.extend(discovery.check(connection.open(), contents.schema, filled=is_filled))
        for note in contents.notes:
            print_message(note)
        if sync:
            sync_source(
                connection.open(),
                source_name,
                contents,
                export_time,
                is_confirmed=yes,
                dry_run=dry_run,
                as_json=as_json,
            )
            return
        if dry_run and not is_new:
            loading.check_labels(connection.open(), contents)
        if not dry_run:
            if stored_schema or not _try_offline_import(connection, source_name, contents):
                write(connection.open(), source_name, contents)
            load_reports.save_report(
                connection.open(), "load", source_name, loading.row_count(contents), contents.notes
            )
            for other_source in metadata.read_state(connection.open()).loading:
                print_message(
                    f"The load of {other_source} has not finished. If it was killed, run `whyldr db abandon-loads`."
                )
        from_tables = dry_run and (loading.row_count(contents) or not contents.in_place)
        counts = loading.counts(contents) if from_tables else count_elements(connection.open(), contents.schema)
    for name, count in loading.counts(contents)["edges"].items() if stored_schema and not dry_run else ():
        if (surplus := counts["edges"][name] - count) > 0:
            print_message(
                f"{name}: stored edges that this source lacks: {surplus:,}. They stay; --sync would delete them."
            )
    letters = {node.label: node.letter for node in contents.schema.types}
    result = counts | {"letters": letters, "target": contents.schema.target, "notes": contents.notes}
    ending = "Nothing was written." if dry_run else "Next, run `whyldr train`."
    print_result(
        result,
        as_json,
        lambda _: f"{format_counts(result)}\n\nTarget: {', '.join(contents.schema.target)}. {ending}",
    )


def write(database: Database, source: str, contents: Contents) -> None:
    from whyldr.service.loading import loading

    with show_progress("Loading", loading.row_count(contents)) as advance:
        loading.load(database, source, contents, advance)


def _try_offline_import(connection: LazyConnection, source: str, contents: Contents) -> bool:
    from whyldr.service.loading import offline_import
    from whyldr.store.data.import_files import NotImportableError

    if not offline_import.is_import_faster(connection.settings, contents):
        return False
    print_message("Loading with Neo4j's offline importer.")
    connection.close()
    try:
        offline_import.import_contents(connection.settings, source, contents)
    except NotImportableError as error:
        print_message(f"Loading in transactions instead: {error}.")
        return False
    offline_import.finish_import(connection.open(), source, contents)
    return True


def sync_source(
    database: Database,
    source: str,
    contents: Contents,
    export_time: float,
    *,
    is_confirmed: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Prints the plan, and then applies it."""
    from whyldr.service.loading import loading, sync
    from whyldr.store.records import load_reports

    plan = sync.plan_sync(database, contents, export_time)
    for note in plan.notes:
        print_message(note)
    rows = [(name, *counts.values()) for name, counts in plan.counts.items()]
    result = {"changes": plan.counts, "large_deletions": plan.large_deletions, "notes": contents.notes + plan.notes}
    print_result(
        result,
        as_json,
        lambda _: format_table(["Type or relation", "Added", "Changed", "Deleted", "Kept (HTTP)"], rows),
    )
    if dry_run:
        print_message(
            " ".join([*(f"Deleting {each} needs --yes." for each in plan.large_deletions), "Nothing was written."])
        )
        return
    if not is_confirmed:
        plan.check_deletions()
    with show_progress("Syncing", plan.count_writes()) as advance:
        sync.apply_sync(database, source, contents, plan, advance)
    load_reports.save_report(database, "sync", source, loading.row_count(contents), contents.notes + plan.notes)
    print_message("The store matches the source.")


@contextmanager
def show_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(description, total=total)
        yield lambda count: progress.advance(bar, count)


def format_counts(counts: dict[str, Any]) -> str:
    letters = counts["letters"]
    rows = [(f"{label} ({letters[label]})", count) for label, count in counts["nodes"].items()]
    return format_table(["Type or relation", "Count"], [*rows, *counts["edges"].items()])
