"""The HTTP service of one worker."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version

import prometheus_client as prometheus
from fastapi import APIRouter, Response
from fastapi.applications import FastAPI
from fastapi.exceptions import FastAPIDeprecationWarning
from fastapi.routing import APIRoute, request_response
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from whyldr.api import admin, console, data, experiments, lists, metrics, overview, scenarios
from whyldr.api.access import Access, get_endpoint, set_access
from whyldr.api.common import KEYED, Served
from whyldr.api.errors import EXPECTED_ERRORS, handle_error
from whyldr.api.guard import Guard
from whyldr.api.large_requests import offload_large_requests
from whyldr.api.outages import call_while_reachable, require_neo4j
from whyldr.api.responses import describe_problems
from whyldr.errors import WhyldrError
from whyldr.service import logs
from whyldr.service.serving.runtime import Service
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database

# A thread's longest turn with the GIL. The event loop waits for several turns in each request.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005
probes = APIRouter(tags=["Probes"])


@probes.get("/healthz")
@set_access(Access.OPEN)
async def get_health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@probes.get("/readyz", responses=describe_problems(503))
@set_access(Access.OPEN)
async def get_readiness(service: Served) -> dict[str, int | bool]:
    """Lists can be given. They still can while Neo4j is down."""
    return {"model": service.recommender.version, "neo4j": service.is_neo4j_reachable}


@probes.get(
    "/metrics",
    response_class=Response,
    dependencies=KEYED,
    responses={200: {"content": {"text/plain": {}}}} | describe_problems(401),
)
async def get_metrics(service: Served) -> Response:
    """For Prometheus."""
    activity = None
    with suppress(WhyldrError):  # the other metrics matter most during an outage
        activity = await call_while_reachable(service, partial(run_in_threadpool, metrics.read_activity, service))
    text = await run_in_threadpool(prometheus.generate_latest, metrics.Report(service, activity))
    return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


def build_app() -> FastAPI:
    # fastapi-offline passes parameters that FastAPI has deprecated, which an operator can do nothing about.
    with warnings.catch_warnings(action="ignore", category=FastAPIDeprecationWarning):
        app = FastAPIOffline(
            title="whyldr",
            summary="Recommendations from a Neo4j graph, with the paths that explain them",
            version=version("whyldr"),
            redoc_url=None,
            redirect_slashes=False,
            swagger_ui_parameters={"validatorUrl": None},
            lifespan=_run_service,
            exception_handlers=dict.fromkeys([*EXPECTED_ERRORS, 500], handle_error),
        )
    for route in app.routes:  # so far, only the API's manual
        set_access(Access.OPEN)(get_endpoint(route))
    for router in (
        lists.router,
        data.router,
        admin.router,
        overview.router,
        scenarios.router,
        experiments.router,
        probes,
        console.router,
    ):
        for route in router.routes:
            assert isinstance(route, APIRoute)
            handler = offload_large_requests(route.get_route_handler(), has_body=route.body_field is not None)
            uses_neo4j = router is data.router or router.prefix == "/admin"
            route.app = request_response(require_neo4j(handler) if uses_neo4j else handler)
            app.router.routes.append(route)
    return app


def create_worker_app() -> ASGIApp:
    logs.configure_logging()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    app = build_app()
    app.state.settings = Settings()
    return Guard(app, app.state.settings)


@asynccontextmanager
async def _run_service(app: FastAPI) -> AsyncIterator[None]:
    with connect_database(app.state.settings, fail_fast=True) as database:
        app.state.service = Service(app.state.settings, database)
        with app.state.service.running():
            yield


def _exit_with_parent(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker that outlived a killed service would keep its port, and Neo4j running."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
