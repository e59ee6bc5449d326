"""Routes that give lists."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse

from whyldr.api import metrics, privacy
from whyldr.api.access import Access, set_access
from whyldr.api.answers import Ranking, Rankings, problems, sent
from whyldr.api.common import Segment, Served
from whyldr.lists.options import Id, ListOptions
from whyldr.lists.recommender import Answer
from whyldr.service.inspection.browser_links import add_browser_links
from whyldr.service.serving.requests import Batch, Text, Visitor
from whyldr.service.serving.runtime import Service

router = APIRouter(tags=["Lists"], responses=problems(400, 401, 404, 413, 422, 503))
_KEYED: dict[str, Any] = {"response_model": Ranking, "openapi_extra": {"security": [{"HTTPBearer": []}]}}
_PUBLIC: dict[str, Any] = {"response_model": Ranking, "openapi_extra": {"security": [{"HTTPBearer": []}, {}]}}
INLINE_LIST_LENGTH, INLINE_REASON_COUNT = 100, 20
CHUNK_BYTES = 256_000


class TagOptions(ListOptions, frozen=True):
    item: Id | None = Field(None, description="The item that the user is tagging")


class SimilarOptions(ListOptions, frozen=True):
    path: Text | None = Field(None, description="A metapath from the node's type. A symmetric one scores by PathSim.")
    user: Id | None = Field(None, description="Leave out what this user has or dislikes")


@router.get("/recommend/{user}/tags", **_KEYED)
async def tags(request: Request, user: Segment, options: Annotated[TagOptions, Query()], service: Served) -> Response:
    """Tags for a user to put on an item."""
    return await _send_list(request, options, partial(service.recommender.recommend_tags, user, options.item))


@router.get("/recommend/{user}/users", **_KEYED)
def people(request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served) -> Response:
    """People to follow."""
    return _build_response(request, options, partial(service.recommender.recommend_users, user))


@router.get("/recommend/{user}/repeat", **_KEYED)
async def repeats(
    request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """The user's own items, by the estimated probability that they take them again."""
    return await _send_list(request, options, partial(service.recommender.recommend_repeats, user))


@router.post("/recommend/{user}", **_KEYED)
async def browsing_user(request: Request, user: Segment, body: Visitor, service: Served) -> Response:
    """Items for a user, with the options in a body. `items` are what they are looking at now."""
    return await _send_list(
        request, body, partial(service.recommender.recommend_items, user, items=body.items, tags=body.tags)
    )


@router.get("/trending", **_PUBLIC)
@set_access(Access.PUBLIC)
async def trending(request: Request, options: Annotated[ListOptions, Query()], service: Served) -> Response:
    """What is being taken up now. With no times, what is popular."""
    if not request["role"]:
        privacy.check_item_list(service.recommender.schema, options)
    return await _send_list(request, options, service.recommender.list_trending)


@router.get("/recommend/{user:path}", **_PUBLIC)
@set_access(Access.PUBLIC)
async def recommend(
    request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """Items for a user. Send a slash in an id as %2F. An unknown user gets what is trending."""
    recommender = service.recommender
    if not request.scope["role"]:
        privacy.check_user_list(recommender.schema, options, recommender.graph.count_nodes(recommender.item_label))
    return await _send_list(request, options, partial(recommender.recommend_items, user))


@router.post("/recommend", **_PUBLIC)
@set_access(Access.PUBLIC)
async def visitor(request: Request, body: Visitor, service: Served) -> Response:
    """Items for a visitor, from some items or tags. Those that are unknown are ignored."""
    if not request["role"]:
        privacy.check_item_list(service.recommender.schema, body)
    return await _send_list(
        request, body, partial(service.recommender.recommend_items, None, items=body.items, tags=body.tags)
    )


@router.post("/batch/recommend", response_model=Rankings, openapi_extra=_KEYED["openapi_extra"])
def batch(request: Request, body: Batch, service: Served) -> Response:
    """Items for many users, in the order given."""
    answers = service.recommender.recommend_batch(body.users, body, request["role"] == "admin")
    chunks = _encode_batch(_finish_answer(request, answer) for answer in answers)
    # The first chunk is computed here, so that a bad filter still gets its error status.
    return StreamingResponse(chain([next(chunks)], chunks), media_type="application/json")


@router.get("/similar/{label}/{id:path}", **_PUBLIC)
@set_access(Access.PUBLIC)
async def similar(
    request: Request,
    label: Segment,
    id: Segment,
    options: Annotated[SimilarOptions, Query()],
    service: Served,
) -> Response:
    """Nodes like this one."""
    if not request["role"]:
        privacy.check_similar_list(service.recommender.schema, options, label, options.path, options.user)
    get_answer = partial(service.recommender.find_similar, label, id, path=options.path, user=options.user)
    return await _send_list(
        request, options, get_answer, is_slow=bool(options.path) or label != service.recommender.item_label
    )


@router.get("/complementary/{label}/{id:path}", **_PUBLIC)
@set_access(Access.PUBLIC)
def complementary(
    request: Request, label: Segment, id: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """Items taken together with this one, beyond what popularity explains."""
    if not request["role"]:
        privacy.check_item_list(service.recommender.schema, options)
    return _build_response(request, options, partial(service.recommender.find_complements, label, id))


@router.get("/audience/{label}/{id:path}", responses=problems(403), **_KEYED)
def audience(
    request: Request, label: Segment, id: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """The users most likely to take this item. It needs the admin key."""
    if request["role"] != "admin":
        raise HTTPException(403, "This needs the admin key, as `Authorization: Bearer KEY`. `whyldr keys` prints it.")
    return _build_response(request, options, partial(service.recommender.find_audience, label, id))


async def _send_list(
    request: Request, options: ListOptions, get_answer: Callable[..., Answer], is_slow: bool = False
) -> Response:
    """A short list takes less time than a switch of threads. Any other would delay the event loop."""
    max_length = INLINE_REASON_COUNT if options.reason else INLINE_LIST_LENGTH
    if is_slow or options.explain or options.diversity or options.offset + options.n > max_length:
        return await run_in_threadpool(_build_response, request, options, get_answer)
    return _build_response(request, options, get_answer)


def _build_response(request: Request, options: ListOptions, get_answer: Callable[..., Answer]) -> Response:
    return sent(_finish_answer(request, get_answer(options, request.scope["role"] == "admin")))


def _finish_answer(request: Request, answer: Answer) -> Answer:
    metrics.lists(answer["source"]).inc()
    if request.scope["role"] != "admin":
        return answer
    service: Service = request.app.state.service
    return add_browser_links(answer, service.database, service.recommender.schema)


def _encode_batch(answers: Iterable[Answer]) -> Iterator[bytes]:
    """In chunks, as the largest batch is gigabytes, and orjson holds the GIL."""
    buffer = bytearray(b'{"lists":[')
    for index, answer in enumerate(answers):
        buffer += b"," * bool(index) + orjson.dumps(answer)
        if len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer + b"]}")
