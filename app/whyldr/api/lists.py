"""Routes that give lists. lists/access.py decides what each caller may see of them."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Annotated, Any, TypedDict

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from whyldr import limits
from whyldr.api import metrics
from whyldr.api.access import Access, set_access
from whyldr.api.common import Segment, Served
from whyldr.api.direct_routes import call_directly
from whyldr.api.responses import build_json_response, describe_problems
from whyldr.lists.answers import Answer
from whyldr.lists.options import Id, Ids, ListOptions
from whyldr.lists.requests import ListKind, ListRequest, Role
from whyldr.machine import CORES
from whyldr.service.inspection.browser_links import add_browser_links
from whyldr.service.serving.requests import Text
from whyldr.service.serving.runtime import Service

router = APIRouter(tags=["Lists"], responses=describe_problems(400, 401, 403, 404, 413, 422, 503))
_KEYED: dict[str, Any] = {"response_model": Answer, "openapi_extra": {"security": [{"HTTPBearer": []}]}}
_PUBLIC: dict[str, Any] = {"response_model": Answer, "openapi_extra": {"security": [{"HTTPBearer": []}, {}]}}
_SLOW_KINDS = frozenset({ListKind.USERS, ListKind.COMPLEMENTARY, ListKind.AUDIENCE})
INLINE_LIST_LENGTH, INLINE_REASON_COUNT = 100, 20
CHUNK_BYTES = 256_000
_scoring_pool = ThreadPoolExecutor(min(CORES, 4))  # more threads would wait for the GIL


class TagOptions(ListOptions, frozen=True):
    item: Id | None = Field(None, description="The item that the user is tagging")


class UserOptions(ListOptions, frozen=True):
    user: Id | None = Field(None, description="Leave out what this user has or dislikes")


class SimilarOptions(UserOptions, frozen=True):
    path: Text | None = Field(None, description="A metapath from the node's type. A symmetric one scores by PathSim.")


class Visit(ListOptions, frozen=True, strict=True):
    items: Ids = Field([], description="What the person has looked at, oldest first", examples=[["Miles Davis"]])
    tags: Ids = Field([], description="Tags that the person likes, by id or by name", examples=[["jazz"]])


class Cart(UserOptions, frozen=True, strict=True):
    items: list[Id] = Field(max_length=limits.CART_ITEMS, examples=[["Miles Davis", "Chet Baker"]])


class Batch(ListOptions, frozen=True, strict=True):
    users: list[Id] = Field(max_length=limits.BATCH_USERS, examples=[["listener-1", "listener-2"]])


class Answers(TypedDict):
    lists: list[Answer]


@router.get("/recommend/{user}/tags", **_KEYED)
@call_directly
async def recommend_tags(
    request: Request, user: Segment, options: Annotated[TagOptions, Query()], service: Served
) -> Response:
    """Tags for a user to put on an item."""
    return await _send_list(request, service, ListKind.TAGS, options, user, [options.item] if options.item else ())


@router.get("/recommend/{user}/users", **_KEYED)
@call_directly
async def recommend_users(
    request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """People to follow."""
    return await _send_list(request, service, ListKind.USERS, options, user)


@router.get("/recommend/{user}/repeat", **_KEYED)
@call_directly
async def recommend_repeats(
    request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """The user's own items, by the estimated probability that they take them again."""
    return await _send_list(request, service, ListKind.REPEAT, options, user)


@router.get("/recommend/{user:path}", **_KEYED)
@set_access(Access.DEMO)
@call_directly
async def recommend(
    request: Request, user: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """Items for a user. Send a slash in an id as %2F. An unknown user gets what is trending."""
    return await _send_list(request, service, ListKind.ITEMS, options, user)


@router.post("/recommend/{user}", **_KEYED)
@call_directly
async def recommend_with_context(request: Request, user: Segment, body: Visit, service: Served) -> Response:
    """Items for a user, with the options in a body. `items` are what they are looking at now."""
    return await _send_list(request, service, ListKind.ITEMS, body, user, body.items, body.tags)


@router.post("/recommend", **_PUBLIC)
@set_access(Access.PUBLIC)
@call_directly
async def recommend_for_visitor(request: Request, body: Visit, service: Served) -> Response:
    """Items for a visitor, from some items or tags. Those that are unknown are ignored."""
    return await _send_list(request, service, ListKind.ITEMS, body, None, body.items, body.tags)


@router.get("/trending", **_PUBLIC)
@set_access(Access.PUBLIC)
@call_directly
async def list_trending(request: Request, options: Annotated[UserOptions, Query()], service: Served) -> Response:
    """What is being taken up now. With no times, what is popular."""
    return await _send_list(request, service, ListKind.TRENDING, options, options.user)


@router.get("/similar/{label}/{id:path}", **_PUBLIC)
@set_access(Access.PUBLIC)
@call_directly
async def find_similar(
    request: Request, label: Segment, id: Segment, options: Annotated[SimilarOptions, Query()], service: Served
) -> Response:
    """Nodes like this one."""
    return await _send_list(request, service, ListKind.SIMILAR, options, options.user, [id], (), label, options.path)


@router.get("/complementary/{label}/{id:path}", **_PUBLIC)
@set_access(Access.PUBLIC)
@call_directly
async def find_complements(
    request: Request, label: Segment, id: Segment, options: Annotated[UserOptions, Query()], service: Served
) -> Response:
    """Items taken together with this one, beyond what popularity explains."""
    return await _send_list(request, service, ListKind.COMPLEMENTARY, options, options.user, [id], (), label)


@router.post("/complementary", **_PUBLIC)
@set_access(Access.PUBLIC)
@call_directly
async def complete_cart(request: Request, body: Cart, service: Served) -> Response:
    """Items that complete a whole cart. Unknown items are ignored."""
    return await _send_list(request, service, ListKind.COMPLEMENTARY, body, body.user, body.items)


@router.get("/audience/{label}/{id:path}", **_KEYED)
@call_directly
async def find_audience(
    request: Request, label: Segment, id: Segment, options: Annotated[ListOptions, Query()], service: Served
) -> Response:
    """The users most likely to take this item. It needs the admin key."""
    return await _send_list(request, service, ListKind.AUDIENCE, options, None, [id], (), label)


@router.post("/batch/recommend", response_model=Answers, openapi_extra=_KEYED["openapi_extra"])
def recommend_batch(request: Request, body: Batch, service: Served) -> Response:
    """Items for many users, in the order given."""
    template = ListRequest(ListKind.ITEMS, body, role=request["role"], reveal=request["role"] is Role.ADMIN)
    chunks = _encode_batch(_build_answer(service, template._replace(user=user)) for user in body.users)
    # The first chunk is computed here, so that a bad filter still gets its error status.
    return StreamingResponse(chain([next(chunks)], chunks), media_type="application/json")


async def _send_list(
    request: Request,
    service: Service,
    kind: ListKind,
    options: ListOptions,
    user: str | None,
    items: Sequence[str] = (),
    tags: Sequence[str] = (),
    label: str | None = None,
    path: str | None = None,
) -> Response:
    role = request.scope["role"]
    list_request = ListRequest(kind, options, user, items, tags, label, path, role, role is Role.ADMIN, label is None)
    if request.scope["is_large"] or _is_slow(service, list_request):
        return await run_in_threadpool(lambda: build_json_response(_build_answer(service, list_request)))
    if kind is ListKind.ITEMS and not items and service.recommender.has_changed_history(user):
        # The kernel takes most of such a list's time, and releases the GIL.
        loop = asyncio.get_running_loop()
        return build_json_response(await loop.run_in_executor(_scoring_pool, _build_answer, service, list_request))
    return build_json_response(_build_answer(service, list_request))


def _is_slow(service: Service, request: ListRequest) -> bool:
    """A short list takes less time than a switch of threads. Any other would delay the event loop."""
    options, is_of_items = request.options, request.label in (None, service.recommender.item_label)
    if request.kind in _SLOW_KINDS or request.path or not is_of_items or _has_slow_options(options):
        return True
    return options.scenario is not None and _has_slow_options(service.scenarios.get_options(options.scenario))


def _has_slow_options(options: ListOptions) -> bool:
    max_length = INLINE_REASON_COUNT if options.reason else INLINE_LIST_LENGTH
    return bool(options.explain or options.diversity or options.offset + options.n > max_length)


def _build_answer(service: Service, request: ListRequest) -> Answer:
    answer = service.scenarios.answer(request)
    metrics.lists(answer["source"]).inc()
    if request.reveal and "task" in answer:
        add_browser_links(answer, service.database, service.recommender.schema)
    return answer


def _encode_batch(answers: Iterable[Answer]) -> Iterator[bytes]:
    """In chunks, as the largest batch is gigabytes, and orjson holds the GIL."""
    buffer = bytearray(b'{"lists":[')
    for index, answer in enumerate(answers):
        buffer += b"," * bool(index) + orjson.dumps(answer)
        if len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer + b"]}")
