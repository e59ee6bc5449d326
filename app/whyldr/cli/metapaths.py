"""Commands for metapaths."""

from pathlib import Path
from typing import Annotated, Any

import typer

from whyldr import limits
from whyldr.cli import models
from whyldr.cli.terminal import Json, format_table, open_database, print_result

app = typer.Typer(no_args_is_help=True, help="List, add, remove and show metapaths.")
Metapath = Annotated[str, typer.Argument(help="As UTR, User-[FRIEND]-User-Artist or User-Item-[NEXT]->Item@2visits.")]


@app.command("list")
def list_metapaths(as_json: Json = False) -> None:
    """Each metapath's entropy, accuracy alone and α, and why it was kept or dropped."""
    from whyldr.service.versions import registry

    with open_database() as (database, _):
        version = registry.require_active(database)
    rows = [
        (
            record.task,
            record.name,
            record.entropy,
            record.alone,
            record.alpha if record.kept else None,
            f"{'kept' if record.kept else 'dropped'}: {record.reason}",
        )
        for record in sorted(version.parts, key=lambda record: (record.task, not record.kept))
    ]
    result = {"model": version.version, "metapaths": [part.model_dump() for part in version.parts]}
    print_result(
        result, as_json, lambda _: format_table(["Task", "Component", "Entropy", "NDCG@10 alone", "α", "Why"], rows)
    )


@app.command("add")
def add_metapath(
    path: Metapath,
    method: Annotated[
        str | None,
        typer.Option(help="As walk, user-knn, item-knn, cosine or peers. The path's ends decide by default."),
    ] = None,
    k: Annotated[
        int, typer.Option(min=0, max=limits.NEIGHBOURS, help="Neighbours; 0 for the method's own number.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Add a metapath to the model, and learn α again, except for manual weights. Later trainings keep it."""
    from whyldr.service.jobs import trainer
    from whyldr.service.versions.model_files import open_active_model
    from whyldr.store.records import metadata

    with open_database() as (database, settings):
        request = trainer.make_add_request(
            path, method, k, metadata.read_state(database).require_schema(), open_active_model(database, settings)
        )
        models.print_training(models.run_training(database, settings, request), as_json)


@app.command("remove")
def remove_metapath(
    name: Annotated[str, typer.Argument(help="A component's name, or its path.")], as_json: Json = False
) -> None:
    """Remove a component, and learn α again, except for manual weights. Later trainings leave it out."""
    from whyldr.service.jobs import trainer
    from whyldr.service.versions import registry

    with open_database() as (database, settings):
        request = trainer.make_remove_request(name, registry.require_active(database))
        models.print_training(models.run_training(database, settings, request), as_json)


@app.command("show")
def show_metapath(
    path: Metapath,
    start: Annotated[str | None, typer.Option("--from", metavar="ID", help="Draw the walks from this node.")] = None,
    as_json: Json = False,
) -> None:
    """A metapath's Cypher, and a link that draws it in Neo4j Browser."""
    from whyldr.learning.presets import split_name
    from whyldr.metapath.parser import parse_metapath
    from whyldr.service.inspection import browser_links
    from whyldr.store.records import metadata

    with open_database() as (database, _):
        schema = metadata.read_state(database).require_schema()
        print_result(
            browser_links.compile_metapath(database, parse_metapath(split_name(path)["path"], schema), schema, start),
            as_json,
            _format_queries,
        )


def project(
    path: Metapath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .npz file.")],
    as_json: Json = False,
) -> None:
    """Write the number of walks between each pair along a metapath."""
    from whyldr.service.exports import exports

    with open_database() as (database, settings):
        pairs = exports.write_projection(database, settings, path, out)
    print_result({"file": str(out), "pairs": pairs}, as_json, lambda _: f"Wrote {pairs:,} pairs to {out}.")


def _format_queries(queries: dict[str, Any]) -> str:
    sections = [
        f"// The whole path\n{queries['cypher']}",
        "// The plan: scipy multiplies these results.",
        *queries["plan"],
    ]
    advice = "To draw a few walks, run `whyldr db up`, take the password from `whyldr db credentials`, and open:"
    return "\n\n".join([*sections, f"{advice}\n{queries['browser']}"] if queries["plan"] else sections[:1])
