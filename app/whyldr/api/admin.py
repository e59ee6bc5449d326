"""Admin routes for metapaths, weights, jobs, model versions and nodes."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from whyldr import limits
from whyldr.api import admin_answers as answers
from whyldr.api.common import KEYED, Segment, Served
from whyldr.api.responses import build_json_response, describe_problems
from whyldr.components import METHODS
from whyldr.errors import InvalidError
from whyldr.graph.overlay import GraphOverlay
from whyldr.learning import presets
from whyldr.lists.answers import Answer
from whyldr.lists.options import Id, Ids, ListOptions
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.metapath import parser
from whyldr.model.records import Preset
from whyldr.service.inspection import browser_links, schema_summary, status
from whyldr.service.inspection.metapath_preview import check_methods, get_current_graph, measure_metapath
from whyldr.service.jobs import background, comparison, trainer
from whyldr.service.serving.requests import Body, Number, Text
from whyldr.service.versions import registry, retention
from whyldr.store.records import jobs, metadata, models

router = APIRouter(
    prefix="/admin",
    tags=["Admin"],
    dependencies=KEYED,
    responses=describe_problems(400, 401, 403, 404, 409, 413, 422, 503),
)


type EditableTask = Literal["items", "visit"]


class NewMetapath(Body, frozen=True):
    path: Text = Field(examples=["UTUR"])
    method: Text | None = Field(None, description=f"One of {', '.join(METHODS)}. The path's ends decide by default.")
    k: int = Field(0, ge=0, le=limits.NEIGHBOURS, strict=True, description="Neighbours; 0 for the method's own number")


class NewWeights(Body, frozen=True):
    weights: dict[str, Number] = Field(description="Components left out keep their α", examples=[{"popular:UR": 0.1}])
    task: EditableTask = Field("items", description="The blend: of known users' lists, or of lists with `items`")


class WeightsUpdate(NewWeights, frozen=True):
    model: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        strict=True,
        description="The version that the change is based on: 409 unless it is active",
    )


class WeightsPreview(NewWeights, ListOptions, frozen=True, strict=True):
    user: Id | None = None
    items: Ids = Field([], description="What the person is looking at, oldest first")


class NewTraining(Body, frozen=True):
    """What is left out stays as in the active version."""

    preset: Preset | None = None
    seed: int | None = Field(None, ge=0, lt=2**63, strict=True)
    budget: Number | None = Field(None, gt=0, le=1e6)
    activate: bool = Field(True, strict=True, description="False stores the version and leaves the active one in use")


class NewComparison(Body, frozen=True):
    version: int = Field(ge=0, lt=2**63, strict=True)
    baseline: int | None = Field(None, ge=0, lt=2**63, strict=True, description="The active version by default")


@router.get("/metapaths")
def list_metapaths(service: Served) -> answers.Metapaths:
    """The active model's components, and the candidates that were dropped."""
    version = registry.require_active(service.database)
    return answers.Metapaths(model=version.version, metapaths=list(version.parts))


@router.post("/metapaths", status_code=202)
def add_metapath(body: NewMetapath, service: Served) -> answers.QueuedJob:
    """Checks the path at once; then a job builds its component and learns α again, except for manual weights."""
    schema, current = metadata.read_state(service.database).require_schema(), service.current
    request = trainer.make_add_request(body.path, body.method, body.k, schema, current.model if current else None)
    if request.add and (component := request.add.get_component()).needs_times(schema):
        # A load since the training may have added times, so the model's own graph cannot decide.
        presets.check_component(component, _get_current_graph(service).base.copy())
    return answers.QueuedJob(job=service.submit_job(request))


@router.delete("/metapaths/{name:path}", status_code=202)
def remove_metapath(name: Segment, service: Served) -> answers.QueuedJob:
    """By the component's name, or its path. Later trainings leave it out too, until it is added again."""
    return answers.QueuedJob(
        job=service.submit_job(trainer.make_remove_request(name, registry.require_active(service.database)))
    )


@router.post("/preview/metapath")
def preview_metapath(body: NewMetapath, service: Served) -> answers.MetapathPreview:
    """A path's Cypher, size, entropy and a few walks. Changes nothing."""
    schema, name, refusal = metadata.read_state(service.database).require_schema(), None, None
    path = parser.parse_metapath(presets.split_name(body.path)["path"], schema)
    try:
        name = presets.parse_component(body.path, schema, body.method).name
    except InvalidError as error:
        refusal = str(error)
    graph = _get_current_graph(service)
    errors = check_methods(graph, body.path)
    return answers.MetapathPreview(
        component=name,
        refusal=refusal,
        methods=presets.list_methods(path, schema),
        method_refusals={method: str(error) for method, error in errors.items()},
        costly_methods=[method for method, error in errors.items() if "entries" in error.details],
        **browser_links.compile_metapath(service.database, path, schema),
        **measure_metapath(graph, path),
    )


@router.get("/weights")
def get_weights(service: Served, task: EditableTask = "items") -> answers.Weights:
    """The stored α of one blend."""
    version = registry.require_active(service.database)
    return answers.Weights(model=version.version, weights=version.get_weights(task))


@router.put("/weights")
def set_weights(body: WeightsUpdate, service: Served) -> answers.Weights:
    """Makes a new version with these α, and activates it. Later trainings keep them until they are cleared."""
    version = registry.save_weights(service.database, body.weights, body.model, body.task)
    service.reload_model()
    retention.prune_versions(service.database, service.settings)
    return answers.Weights(model=version.version, weights=version.get_weights(body.task))


@router.delete("/weights", status_code=202)
def clear_weights(service: Served) -> answers.QueuedJob:
    """Queues a training that discards the manual weights and learns α again."""
    return answers.QueuedJob(job=service.submit_job(trainer.TrainingRequest(cause="clear weights", clear_weights=True)))


@router.post("/preview/weights", response_model=Answer)
def preview_weights(body: WeightsPreview, service: Served) -> Response:
    """A user's or a visitor's list under other α. Changes nothing."""
    request = ListRequest(ListKind.ITEMS, body, body.user, body.items, reveal=True)
    return build_json_response(service.recommender.replace_weights(body.weights, body.task).answer(request))


@router.post("/train", status_code=202)
def start_training(service: Served, body: NewTraining | None = None) -> answers.QueuedJob:
    """Queues a training on today's graph."""
    body = body or NewTraining()
    recipe = body.model_dump(exclude_none=True, exclude={"activate"})
    return answers.QueuedJob(job=service.submit_job(trainer.TrainingRequest(recipe=recipe, activate=body.activate)))


@router.get("/jobs")
def list_jobs(service: Served) -> list[answers.Job]:
    """The last jobs, newest first."""
    return [answers.Job(**job) for job in reversed(jobs.read_jobs(service.database))]


@router.get("/jobs/{id}")
def get_job(id: Segment, service: Served) -> answers.Job:
    """One job's state."""
    job = answers.Job(**jobs.get_job(service.database, id))
    if job.state == "done":
        service.reload_model()  # so that the caller's next list is from the new model
    return job


@router.post("/jobs/{id}/cancel")
def cancel_job(id: Segment, service: Served) -> answers.Job:
    """Stops a queued or running job, on any replica or command line. The model is unchanged."""
    return answers.Job(**jobs.cancel_job(service.database, id))


@router.get("/models")
def list_models(service: Served) -> answers.Versions:
    """The versions that are kept, newest first."""
    return answers.Versions(**status.list_versions_with_retention(service.database, service.settings))


@router.post("/models/compare", status_code=202)
def compare_models(body: NewComparison, service: Served) -> answers.QueuedJob:
    """Queues a job that scores two versions on the same held-out events. The result is the job's `comparison`."""
    request = comparison.make_request(service.database, body.version, body.baseline)
    return answers.QueuedJob(job=background.submit_comparison(service.database, service.settings, request))


@router.post("/models/{version}/activate")
def activate_model(version: Annotated[int, Field(ge=0, lt=2**63)], service: Served) -> answers.Versions:
    """Rolls back, or forward. Changes to the data since then still apply."""
    models.activate_model(service.database, version)
    service.reload_model()
    return list_models(service)


@router.get("/schema")
def get_schema(service: Served) -> dict[str, Any]:
    """Types and relations with their counts, and the steps that a metapath can take."""
    return schema_summary.describe_schema(service.database)


@router.get("/search")
def search_nodes(
    service: Served, label: Text, q: Text = "", n: Annotated[int, Query(ge=1, le=100)] = 10
) -> answers.Matches:
    """Nodes by id or by any part of their name. With no text, the best linked."""
    return answers.Matches.model_validate({"nodes": service.recommender.catalog.search_nodes(label, q, n)})


@router.get("/nodes/{label}/{id:path}")
def get_node(
    label: Segment, id: Segment, service: Served, n: Annotated[int, Query(ge=1, le=1000)] = 20
) -> answers.Profile:
    """A node with its properties, and its strongest neighbours by each relation."""
    catalog = service.recommender.catalog
    row = catalog.require_row(label, id)
    properties = catalog.get_properties(label, row, catalog.graph.get_property_types(label))
    return answers.Profile(
        **catalog.describe_neighbors(label, id, n),
        properties={name: value for name, value in properties.items() if value is not None},
    )


def _get_current_graph(service: Served) -> GraphOverlay:
    return get_current_graph(service.database, service.current.graph if service.current else None)
