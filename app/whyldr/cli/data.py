"""Commands that bring data in, and say what it predicts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from whyldr.cli.terminal import Json, format_table, open_database, print_message, print_result
from whyldr.errors import ConflictError, InvalidError

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="For one table, where its headers are ambiguous.")]


def init(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="A directory of tables.")] = Path(),
    from_neo4j: Annotated[bool, typer.Option("--from-neo4j", help="Describe the graph in NEO4J_URI instead.")] = False,
) -> None:
    """Draft a dataset.toml in a directory, from its tables or from a graph that is in Neo4j already."""
    from whyldr.ingest.inference.drafts import draft

    if (output_path := directory / "dataset.toml").exists():
        raise ConflictError(f"{output_path} exists. Move it away to draft another.")
    if from_neo4j:
        from whyldr.service.loading.stored_schema import draft_from_neo4j

        with open_database() as (database, _):
            text = draft_from_neo4j(database)
        directory.mkdir(parents=True, exist_ok=True)
    else:
        text = draft(directory)
    output_path.write_text(text, "utf-8")
    print(f"Wrote {output_path}. Read it through, then run: whyldr load {output_path}")


def load(
    source: Annotated[str, typer.Argument(help="A table, a dataset.toml, or lastfm, movielens, bibsonomy or sample.")],
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where a loader's files are.")] = None,
    user: Column = None,
    item: Column = None,
    tag: Column = None,
    rating: Column = None,
    weight: Column = None,
    time: Column = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How one table is written, as encoding=latin-1."),
    ] = None,
    sync: Annotated[bool, typer.Option("--sync", help="Also change and delete, so that the store matches.")] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            parser=lambda text: datetime.now() if text == "now" else datetime.fromisoformat(text),
            metavar="TIME",
            help="When the export was made, in ISO 8601, or `now`. Default: the time of its newest event.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="For --sync: delete more than a fifth of a table.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the schema and counts, and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Add data to the graph. Loading the same data again changes nothing."""
    from whyldr.ingest.single import parse_settings
    from whyldr.service.loading.pipeline import LoadRequest, LoadResult, load_source
    from whyldr.settings import Settings

    if yes and not sync:
        raise InvalidError("--yes is one of the options of --sync. Add that, or remove --yes.")
    columns = {"user": user, "item": item, "tag": tag, "rating": rating, "weight": weight, "time": time}
    request = LoadRequest(
        source,
        directory,
        {role: name for role, name in columns.items() if name is not None},
        parse_settings(assignments or []),
        export_time=as_of.timestamp() if as_of else None,
        is_sync=sync,
        is_confirmed=yes,
        is_dry_run=dry_run,
    )
    with _show_progress_bar("Syncing" if sync else "Loading") as advance:
        result = load_source(Settings(), request, print_message, advance)
    if isinstance(result, LoadResult):
        ending = f"Target: {', '.join(result.target)}. "
        ending += "Nothing was written." if dry_run else "Next, run `whyldr train`."
        print_result(asdict(result), as_json, lambda counts: f"{format_counts(counts)}\n\n{ending}")
        return
    headers = ["Type or relation", "Added", "Changed", "Deleted", "Kept (HTTP)"]
    rows = [(name, *counts.values()) for name, counts in result.changes.items()]
    print_result(asdict(result), as_json, lambda _: format_table(headers, rows))
    warnings = "".join(f"Deleting {deletion} needs --yes. " for deletion in result.large_deletions)
    print_message(f"{warnings}Nothing was written." if dry_run else "The store matches the source.")


def target(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RELATION]...", help="Relation types or metapaths, as PURCHASE.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print what the models predict, or replace it. No data changes."""
    from whyldr.service.loading.stored_schema import set_target
    from whyldr.store.records import metadata

    with open_database() as (database, _):
        schema = set_target(database, names) if names else metadata.read_state(database).require_schema()
    ending = " Next, run `whyldr train`." if names else ""
    print_result({"target": schema.target}, as_json, lambda _: f"Target: {', '.join(schema.target)}.{ending}")


def format_counts(counts: dict[str, Any]) -> str:
    letters = counts["letters"]
    rows = [(f"{label} ({letters[label]})", count) for label, count in counts["nodes"].items()]
    return format_table(["Type or relation", "Count"], [*rows, *counts["edges"].items()])


@contextmanager
def _show_progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of a batch's row count and the total. The bar appears at its first call."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, visible=False)
        yield lambda count, total: progress.update(task, advance=count, total=total, visible=True)
