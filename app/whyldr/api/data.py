"""Routes for the stored data. A batch is committed whole or not at all, and sending it again changes nothing."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import FailFast, Field
from starlette.concurrency import run_in_threadpool

from whyldr import limits
from whyldr.api.common import KEYED, Segment, Served
from whyldr.api.direct_routes import call_directly
from whyldr.api.responses import Labelled, Written, build_json_response, describe_problems
from whyldr.graph.changes import Change
from whyldr.lists.access import get_property_role, require_role
from whyldr.schema.schema import Schema
from whyldr.service.serving import edits
from whyldr.service.serving.requests import BatchNode, Edge, Node, Pair, Post, SiteEvent, TaggedPost, UserMerge
from whyldr.service.serving.runtime import Service
from whyldr.service.serving.write_queue import WriteRequest
from whyldr.service.users import users
from whyldr.store.data.nodes import read_node
from whyldr.store.records import metadata
from whyldr.store.records.erasures import get_user_label

router = APIRouter(tags=["Data"], dependencies=KEYED, responses=describe_problems(400, 401, 404, 409, 413, 422, 503))
_ROWS = Body(max_length=limits.BATCH_ROWS)


class StoredNode(Labelled):
    properties: dict[str, Any] = Field(examples=[{"hidden": True}])


class UserData(StoredNode, extra="allow"):
    relationships: list[dict[str, Any]]
    merged_ids: list[str]


def _build_answer(is_changed: bool, skipped_row_count: int = 0) -> Response:
    return build_json_response({"changed": is_changed} | ({"skipped": skipped_row_count} if skipped_row_count else {}))


async def _write(
    service: Service,
    build_changes: Callable[[Schema], Sequence[Change]],
    row_count: int = 1,
    extend_schema: Callable[[Schema], Schema] | None = None,
) -> Response:
    result = service.submit_write(WriteRequest(build_changes, row_count, extend_schema))
    return _build_answer(*await asyncio.wrap_future(result))


@router.post("/events", response_model=Written)
@call_directly
async def put_events(
    request: Request, body: Annotated[list[SiteEvent], FailFast(), _ROWS], service: Served
) -> Response:
    """Adds what users did to items. Users, items and the usual types of event are created as needed."""
    return await _write(service, partial(edits.put_events, body), len(body), partial(edits.add_event_types, body))


@router.post("/annotations", response_model=Written)
async def put_annotations(posts: Annotated[list[TaggedPost], FailFast(), _ROWS], service: Served) -> Response:
    """Adds posts, and tags to those that exist. Users, items and tags are created as needed."""
    return await _write(service, partial(edits.put_annotations, posts, service.find_tag_id), len(posts))


@router.delete("/annotations", response_model=Written)
async def delete_annotations(posts: Annotated[list[Post], FailFast(), _ROWS], service: Served) -> Response:
    """Removes posts, with their tags."""
    return await _write(service, partial(edits.delete_annotations, posts), len(posts))


@router.post("/edges", response_model=Written)
@call_directly
async def put_edges(request: Request, body: Annotated[list[Edge], FailFast(), _ROWS], service: Served) -> Response:
    """Adds events, ratings or links of any relation. Nodes are created as needed."""
    return await _write(service, partial(edits.put_edges, body), len(body))


@router.delete("/edges", response_model=Written)
async def delete_edges(edges: Annotated[list[Pair], FailFast(), _ROWS], service: Served) -> Response:
    """Removes pairs, each with all its events."""
    return await _write(service, partial(edits.delete_edges, edges), len(edges))


@router.put("/nodes", response_model=Written)
async def put_nodes(nodes: Annotated[list[BatchNode], FailFast(), _ROWS], service: Served) -> Response:
    """Sets the names and properties of many nodes, as from a stock feed. Nodes are created as needed."""
    return await _write(service, partial(edits.put_nodes, nodes), len(nodes))


@router.get("/nodes/{label}/{id:path}", response_model=StoredNode, responses=describe_problems(403))
def get_node(request: Request, label: Segment, id: Segment, service: Served) -> Response:
    """A node's name and properties, as stored. Users, and what they own, need the admin key."""
    schema = metadata.read_state(service.database).require_schema()
    node_type = schema.get_plain_type(label)
    require_role(request["role"], get_property_role(schema, label), f"Reading a {label} node")
    return build_json_response(read_node(service.database, node_type, node_type.clean_id(id)))


@router.put("/nodes/{label}/{id:path}", response_model=Written)
async def put_node(label: Segment, id: Segment, node: Node, service: Served) -> Response:
    """Sets a node's name and properties, and creates the node if need be."""
    return await _write(service, partial(edits.put_node, label, id, node))


@router.delete("/nodes/{label}/{id:path}", response_model=Written)
async def delete_node(label: Segment, id: Segment, service: Served) -> Response:
    """Removes a node and its edges. A user or an item takes its annotations along, and a user stays erased."""
    state = await run_in_threadpool(metadata.read_state, service.database)
    if label != get_user_label(state.require_schema()):
        return await _write(service, partial(edits.delete_node, label, id))
    commit = await run_in_threadpool(users.erase_user, service.database, service.settings, id)
    await run_in_threadpool(service.apply_commit, commit)
    return _build_answer(bool(commit.applied))


@router.post("/users/{user:path}/merge", response_model=Written)
def merge_users(user: Segment, body: UserMerge, service: Served) -> Response:
    """Moves another id's events and posts to the user, as at sign-in. Later events under that id follow them."""
    commit, is_erased = users.merge_users(service.database, service.settings, body.source, user)
    service.apply_commit(commit)
    return _build_answer(bool(commit.applied), int(is_erased))


@router.get("/admin/users/{id:path}", tags=["Admin"], response_model=UserData, responses=describe_problems(403))
def export_user(id: Segment, service: Served) -> Response:
    """All that the store holds about a user: properties, relationships, posts, and logged lists and clicks."""
    return build_json_response(users.export_user(service.database, id))


@router.delete("/admin/erasures/{id:path}", tags=["Admin"], response_model=Written, responses=describe_problems(403))
def lift_erasure(id: Segment, service: Served) -> Response:
    """Lets loads and requests write an erased user's rows again."""
    users.lift_erasure(service.database, service.settings, id)
    return _build_answer(True)
