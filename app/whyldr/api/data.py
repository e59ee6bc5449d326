"""Routes for the stored data. A batch is committed whole or not at all, and sending it again changes nothing."""

import logging
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import FailFast, Field

from whyldr import limits
from whyldr.api.answers import Labelled, Written, problems, sent
from whyldr.api.common import KEYED, Segment, Served
from whyldr.errors import WhyldrError
from whyldr.lists.access import get_property_role, require_role
from whyldr.service.serving import edits
from whyldr.service.serving.requests import BatchNode, Edge, Node, Pair, Post, TaggedPost
from whyldr.service.users import users
from whyldr.store.data.nodes import read_node
from whyldr.store.records import metadata
from whyldr.store.records.erasures import get_user_label

router = APIRouter(tags=["Data"], dependencies=KEYED, responses=problems(400, 401, 404, 409, 413, 422, 503))
_ROWS = Body(max_length=limits.BATCH_ROWS)


class StoredNode(Labelled):
    properties: dict[str, Any] = Field(examples=[{"hidden": True}])


class UserData(StoredNode):
    relationships: list[dict[str, Any]]


@router.post("/annotations")
def put_annotations(posts: Annotated[list[TaggedPost], FailFast(), _ROWS], service: Served) -> Written:
    """Adds posts, and tags to those that exist. Users, items and tags are made as needed."""
    return Written(changed=service.write(partial(edits.put_annotations, posts, service.tag_id)))


@router.delete("/annotations")
def delete_annotations(posts: Annotated[list[Post], FailFast(), _ROWS], service: Served) -> Written:
    """Removes posts, with their tags."""
    return Written(changed=service.write(partial(edits.delete_annotations, posts)))


@router.post("/edges")
def put_edges(edges: Annotated[list[Edge], FailFast(), _ROWS], service: Served) -> Written:
    """Adds events or ratings. A weight with no time or basket replaces the pair's. Nodes are made as needed."""
    return Written(changed=service.write(partial(edits.put_edges, edges)))


@router.delete("/edges")
def delete_edges(edges: Annotated[list[Pair], FailFast(), _ROWS], service: Served) -> Written:
    """Removes pairs, each with all its events."""
    return Written(changed=service.write(partial(edits.delete_edges, edges)))


@router.put("/nodes")
def put_nodes(nodes: Annotated[list[BatchNode], FailFast(), _ROWS], service: Served) -> Written:
    """Sets the names and properties of many nodes, as from a stock feed. Nodes are made as needed."""
    return Written(changed=service.write(partial(edits.put_nodes, nodes)))


@router.get("/nodes/{label}/{id:path}", response_model=StoredNode, responses=problems(403))
def get_node(request: Request, label: Segment, id: Segment, service: Served) -> Response:
    """A node's name and properties, as stored. Users, and what they own, need the admin key."""
    schema = metadata.read_state(service.database).require_schema()
    node_type = schema.get_plain_type(label)
    require_role(request["role"], get_property_role(schema, label), f"Reading a {label} node")
    return sent(read_node(service.database, node_type, node_type.clean_id(id)))


@router.put("/nodes/{label}/{id:path}")
def put_node(label: Segment, id: Segment, node: Node, service: Served) -> Written:
    """Sets a node's name and properties, and makes the node if need be."""
    return Written(changed=service.write(partial(edits.put_node, label, id, node)))


@router.delete("/nodes/{label}/{id:path}")
def delete_node(label: Segment, id: Segment, service: Served) -> Written:
    """Removes a node and its edges. A user or an item takes its annotations along, and a user stays erased."""
    is_changed = service.write(partial(edits.delete_node, label, id))
    if label == get_user_label(metadata.read_state(service.database).require_schema()):
        try:
            users.copy_erasures(service.database, service.settings)
        except (OSError, WhyldrError) as error:  # the erasure is committed, and a restore copies it again
            logging.getLogger("whyldr").warning("Could not copy the record of erasures to the home: %s", error)
    return Written(changed=is_changed)


@router.get("/admin/users/{id:path}", tags=["Admin"], response_model=UserData, responses=problems(403))
def export_user(id: Segment, service: Served) -> Response:
    """All that the graph holds about a user: properties, and every relationship and post."""
    return sent(users.export_user(service.database, id))


@router.delete("/admin/erasures/{id:path}", tags=["Admin"], responses=problems(403))
def lift_erasure(id: Segment, service: Served) -> Written:
    """Lets loads write an erased user's rows again."""
    users.lift_erasure(service.database, service.settings, id)
    return Written(changed=True)
