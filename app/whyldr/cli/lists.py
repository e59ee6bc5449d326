"""Commands that give lists."""

import json
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from whyldr.cli.list_options import add_list_options
from whyldr.cli.terminal import (
    Json,
    Scheduler,
    escape_controls,
    format_table,
    open_database,
    print_message,
    print_result,
)
from whyldr.errors import InvalidError
from whyldr.lists.answers import Answer
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest

Item = Annotated[str, typer.Argument(help="The item's id.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="Leave out what this user has or dislikes.")]


@add_list_options
def recommend(
    user: Annotated[str | None, typer.Argument(help="The user's id. Leave it out for a visitor.")] = None,
    item: Annotated[list[str] | None, typer.Option(metavar="ID", help="An item being looked at, oldest first.")] = None,
    repeat: Annotated[bool, typer.Option("--repeat", help="The user's own items that they may take again.")] = False,
    as_json: Json = False,
    *,
    options: ListOptions,
) -> None:
    """One user's or visitor's list."""
    if (user is None and not item) or (repeat and (user is None or item)):
        raise InvalidError("Give a user, or --item for a visitor. --repeat takes a user and no --item.")
    _print_list(ListRequest(ListKind.REPEAT if repeat else ListKind.ITEMS, options, user, item or ()), as_json)


@add_list_options
def trending(user: User = None, as_json: Json = False, *, options: ListOptions) -> None:
    """What is being taken up now. With no times, what is popular."""
    _print_list(ListRequest(ListKind.TRENDING, options, user), as_json)


@add_list_options
def similar(item: Item, user: User = None, as_json: Json = False, *, options: ListOptions) -> None:
    """Items like this one."""
    _print_list(ListRequest(ListKind.SIMILAR, options, user, [item]), as_json)


@add_list_options
def complementary(
    items: Annotated[list[str], typer.Argument(help="An item's id, or those of a whole cart.")],
    user: User = None,
    as_json: Json = False,
    *,
    options: ListOptions,
) -> None:
    """Items that are taken together with these."""
    _print_list(ListRequest(ListKind.COMPLEMENTARY, options, user, items, is_cart=len(items) > 1), as_json)


@add_list_options
def audience(item: Item, as_json: Json = False, *, options: ListOptions) -> None:
    """The users most likely to take this item."""
    _print_list(ListRequest(ListKind.AUDIENCE, options, items=[item]), as_json)


@add_list_options
def export(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file.")] = None,
    to_neo4j: Annotated[bool, typer.Option("--to-neo4j", help="Write the lists as RECOMMENDED relationships.")] = False,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only these users: a list or a table of ids.")
    ] = None,
    names: Annotated[bool, typer.Option("--names", help="Add the items' display names.")] = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    options: ListOptions,
) -> None:
    """Every user's list, with the columns user, item, rank and score."""
    from whyldr.atomic_output import replace_atomically
    from whyldr.service.exports import exports
    from whyldr.service.jobs import cluster
    from whyldr.service.scenarios.runtime import open_runtime
    from whyldr.store.data import recommendations
    from whyldr.store.records import metadata

    if not (out or to_neo4j):
        raise InvalidError("Give --out FILE, --to-neo4j, or both.")
    result: dict[str, Any] = {}
    with (
        replace_atomically(out, exports.LISTS) if out else nullcontext() as draft,
        open_database() as (database, settings),
        open_runtime(database, settings) as runtime,
    ):
        if to_neo4j:  # before the lists are computed
            recommendations.check_writable(metadata.read_state(database).require_schema())
        recommender = runtime.get_recommender(None)
        user_ids = _read_users(users, recommender) if users else None
        build_lists = partial(exports.build_export, has_names=names)
        with cluster.use_scheduler(scheduler), runtime.export_lists(user_ids, options, build_lists) as lists:
            if draft:
                exports.write_table(lists, draft)
                result |= {"file": str(out), "rows": len(lists)}
            if to_neo4j:
                result["relationships"] = exports.write_relationships(database, recommender, lists, user_ids)
    lines = [f"Wrote {len(lists):,} rows to {out}."] if out else []
    lines += [f"Wrote {result['relationships']:,} RECOMMENDED relationships."] if to_neo4j else []
    print_result(result, as_json, lambda _: "\n".join(lines))


def format_list(answer: Answer, offset: int = 0, max_contribution_count: int = 3) -> str:
    if not (items := answer["items"]):
        return "The list is empty."
    columns: dict[str, list[Any]] = {
        "#": list(range(offset + 1, offset + 1 + len(items))),
        "Score": [item["score"] for item in items],
        "Name": [item["name"] for item in items],
        "Id": [item["id"] * (item["id"] != item["name"]) for item in items],
        "Placement": [item.get("placement") for item in items],
        "Reason": [item["reason"]["text"] if "reason" in item else None for item in items],
    }
    columns = {name: values for name, values in columns.items() if name in ("#", "Score", "Name") or any(values)}
    fields = list(items[0].get("properties", ()))
    field_columns = [_format_property_column(name, [item["properties"][name] for item in items]) for name in fields]
    header, *lines = format_table([*columns, *fields], zip(*columns.values(), *field_columns, strict=True)).split("\n")
    for index, item in enumerate(items):
        entries = sorted(item.get("why", []), key=lambda entry: not entry["paths"])  # paths say more
        for entry in entries[:max_contribution_count]:
            lines[index] += (
                f"\n    {entry['contribution']:+.3f}  {escape_controls(entry['sentence'])} "
                f"({escape_controls(entry['component'])})"
            )
        if rest := entries[max_contribution_count:]:
            lines[index] += f"\n    {sum(entry['contribution'] for entry in rest):+.3f}  from {len(rest)} more"
    notes = [f"This list is not personal: these are {answer['source']} items."] * (answer["source"] != "personal")
    lines += [f"recommendation_id: {answer['recommendation_id']}"] if "recommendation_id" in answer else []
    return "\n".join([*notes, header, *lines])


def _format_property_column(name: str, values: list[Any]) -> list[str]:
    """Values as they are stored, since a number may be a year or a code. Numbers align on the right."""
    texts = [
        "" if value is None else value.removesuffix("T00:00:00+00:00") if isinstance(value, str) else json.dumps(value)
        for value in values
    ]
    is_numeric = any(type(value) in (int, float) for value in values)
    width = max(map(len, [name, *texts])) * is_numeric
    return [text.rjust(width) for text in texts]


def _read_users(path: Path, recommender: Any) -> list[str]:
    from whyldr.service.exports.user_files import read_user_ids

    def is_known(id: str) -> bool:
        return recommender.catalog.find_row(recommender.user_label, id) is not None

    ids = read_user_ids(path, is_known)
    if unknown_ids := [id for id in ids if not is_known(id)]:
        print_message(
            f"{path.name}: unknown users, whose lists are not personal: {len(unknown_ids):,} of {len(ids):,}, "
            f"the first being {unknown_ids[0]!r:.60}."
        )
    return ids


def _print_list(request: ListRequest, as_json: bool) -> None:
    from whyldr.service.versions.model_files import open_recommender

    with open_database() as (database, settings):
        if request.options.scenario:
            from whyldr.service.scenarios.runtime import open_runtime  # it imports polars, which is slow

            with open_runtime(database, settings) as runtime:
                answer = runtime.answer(request)
        else:
            answer = open_recommender(database, settings).answer(request)
    print_result(answer, as_json, lambda _: format_list(answer, request.options.offset))
