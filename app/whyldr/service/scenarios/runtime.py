"""Lists under a scenario: the stored options, the variant, the exposures, and then the log."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from math import inf

import orjson
import polars as pl

from whyldr.errors import InvalidError, UnavailableError, WhyldrError
from whyldr.experiments import attribution
from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.graph.changes import Change
from whyldr.lists.answers import Answer
from whyldr.lists.options import ListOptions
from whyldr.lists.recommender import Recommender
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.service.periodic import start_periodic
from whyldr.service.scenarios import log, outcomes, plans
from whyldr.service.scenarios.buffer import LogBuffer
from whyldr.service.scenarios.exposures import COMMIT_DELAY_SECONDS, ExposureFollower
from whyldr.service.scenarios.plans import ScenarioPlan, VariantPlan
from whyldr.service.scenarios.values import ValueRecorder
from whyldr.service.versions import registry
from whyldr.service.versions.model_files import open_recommender
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import impressions, scenarios

POLL_SECONDS = 0.25
FLUSH_SECONDS = 0.4
FOLD_SECONDS = 5
EXPIRE_SECONDS = 3_600
MAX_UPKEEP_DUTY_CYCLE = 0.2
_USER_TEXT = pl.col("user").cast(pl.String)  # an export has integers where the graph does

type Click = tuple[str, str, str, float]  # recommendation_id, user, item, time
type BuildLists = Callable[..., pl.DataFrame]  # as `lists.frames.build_user_lists`


class ScenarioRuntime:
    """`get_recommender` takes a version, or None for the active one, and raises UnavailableError if it is not open."""

    def __init__(
        self, database: Database, settings: Settings, get_recommender: Callable[[int | None], Recommender]
    ) -> None:
        self.database, self.settings, self.get_recommender = database, settings, get_recommender
        self.plans: dict[str, ScenarioPlan] = {}
        self.buffer = LogBuffer(database)
        self._follower = ExposureFollower(database, self.buffer.writer_id)
        self._values = ValueRecorder(database, self.buffer)
        self._revisions: list[str] | None = None
        self._refresh_lock = threading.Lock()
        self._is_running = False
        self._expiry_time = -inf

    @property
    def pinned_versions(self) -> frozenset[int]:
        return frozenset(version for plan in self.plans.values() for version in plan.versions)

    @property
    def value_properties(self) -> dict[str, str | None]:
        return {name: plan.scenario.value_property for name, plan in self.plans.items()}

    @contextmanager
    def running(self) -> Iterator[None]:
        """For a serving process. Each job has a thread, so that a slow one delays no other."""
        stopped, self._is_running = threading.Event(), True
        with suppress(WhyldrError):  # the threads log it, and try again
            self.refresh()
            self._follower.refresh()
        start_periodic(self.refresh, POLL_SECONDS, stopped)
        start_periodic(self.buffer.flush, FLUSH_SECONDS, stopped)
        start_periodic(self._follow_exposures, FLUSH_SECONDS, stopped)
        start_periodic(self.record_values, 1, stopped, MAX_UPKEEP_DUTY_CYCLE)
        start_periodic(partial(self._maintain_log, COMMIT_DELAY_SECONDS), FOLD_SECONDS, stopped, MAX_UPKEEP_DUTY_CYCLE)
        try:
            yield
        finally:
            stopped.set()
            with suppress(WhyldrError):
                self.buffer.flush()

    def refresh(self) -> None:
        """Reads the scenarios again, if any has changed."""
        with self._refresh_lock:
            if (revisions := scenarios.read_revisions(self.database)) not in (None, self._revisions):
                self.plans, self._revisions = self.database.transact(plans.read_plans), revisions
                self._values = ValueRecorder(self.database, self.buffer)  # a restore may have replaced the history

    def synchronize(self) -> None:
        """Brings the log's sums up to date with this process, and with what the others have stored."""
        self.refresh()
        self.record_values()
        self.buffer.flush()
        self._maintain_log(0)

    def get_plan(self, name: str) -> ScenarioPlan:
        if self._revisions is None:
            raise UnavailableError("The scenarios could not be read from Neo4j yet. Try again in a moment.")
        return plans.get_plan(self.plans, name)

    def get_options(self, name: str) -> ListOptions:
        return self.get_plan(name).default.options

    def answer(self, request: ListRequest) -> Answer:
        """Logs the list as shown, so do not call it twice for one request."""
        if (name := request.options.scenario) is None:
            return self.get_recommender(None).answer(request)
        recommender, now = self.get_recommender(None), time.time()
        user = _clean_user(recommender, request.user)
        experiment, variant = self.assign_variant(self.get_plan(name), user)
        recommender, variant_request = self.apply_variant(recommender, request, variant)
        offset, exposures = _get_option(request, variant, "offset"), None
        if user and _get_option(variant_request, variant, "rotation"):
            exposures = self._get_exposures(name, user, now, not offset)
        answer = recommender.answer(variant_request, variant.options, exposures)
        if variant.is_holdout and request.kind in (ListKind.ITEMS, ListKind.REPEAT):  # as in the other variants
            answer["user"] = request.user

        answer["recommendation_id"] = id = attribution.create_list_id(now)
        if variant.name:
            answer["variant"] = variant.name
        items = orjson.dumps([item["id"] for item in answer["items"]])
        row = now, id, user, name, offset, len(answer["items"]), items, recommender.version, experiment, variant.name
        self.buffer.append("lists", row, len(items))
        if user:
            self._follower.index.add_list(now, id, user, name, offset, items)
        return answer

    @contextmanager
    def export_lists(
        self, users: Sequence[str] | None, options: ListOptions, build_lists: BuildLists
    ) -> Iterator[pl.DataFrame]:
        """The lists of `users`, or of everyone, with their ids. They are logged if the block succeeds."""
        active, request = self.get_recommender(None), ListRequest(ListKind.ITEMS, options)
        if options.scenario is None:
            yield build_lists(active, request, users, None, None)
            return
        plan, graph, now = self.get_plan(options.scenario), active.graph, time.time()
        if users is None:
            rows = set(range(graph.count_nodes(active.user_label))) - graph.deleted_rows[active.user_label]
            users = [graph.get_id(active.user_label, row) for row in sorted(rows)]
        logged_ids = {user: _clean_user(active, user) for user in users}
        groups: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
        for user, id in logged_ids.items():
            experiment, variant = self.assign_variant(plan, id)
            groups[experiment, variant.name].append(user)

        frames, logs = [], []
        for (experiment, name), group in (groups or {(None, None): []}).items():
            variant = plan.variants[name] if name else plan.default
            recommender, variant_request = self.apply_variant(active, request, variant)
            offset = _get_option(request, variant, "offset")
            get_exposures = partial(self._get_exposures, plan.name, now=now, is_first_page=not offset)
            frame = build_lists(recommender, variant_request, group, variant.options, get_exposures)
            lists = _describe_lists(frame, group, offset).with_columns(
                scenario=pl.lit(plan.name),
                model=recommender.version,
                experiment=pl.lit(experiment, pl.String),
                variant=pl.lit(name, pl.String),
            )
            columns = {"recommendation_id": "id"} | ({"variant": "variant"} if name else {})
            added = {key: _USER_TEXT.replace_strict(lists["user"], lists[column]) for key, column in columns.items()}
            frames.append(frame.with_columns(**added))
            logs.append(lists.with_columns(user=pl.Series(list(map(logged_ids.get, group)), dtype=pl.String)))
        frame = pl.concat(frames, how="diagonal_relaxed")
        order = _USER_TEXT.replace_strict(list(logged_ids), range(len(logged_ids)))
        yield frame.sort(order, maintain_order=True) if frames[1:] else frame
        self.buffer.flush({"lists": pl.concat(logs)})

    def record_write(self, changes: Iterable[Change], clicks: Iterable[Click] = ()) -> None:
        """For a committed HTTP write. It does no I/O."""
        if not self.plans:
            return
        now, index = time.time(), self._follower.index
        for id, user, item, click_time in clicks:
            if (list_time := attribution.parse_list_time(id)) and 0 < list_time < now + DAY_SECONDS:
                self.buffer.append("pending_clicks", (list_time, id.lower(), user, item, click_time))
                index.add_event(click_time, user, item)
        with suppress(UnavailableError):  # there is no model
            schema, names = self.get_recommender(None).schema, set(self.value_properties.values())
            for change in changes:
                for user, item, weight in attribution.list_written_events(schema, change):
                    self.buffer.append("writes", (now, user, item, weight))
                    index.add_event(now, user, item)
                for row in attribution.list_written_values(schema, change, names):
                    self.buffer.append("values", (now, *row))

    def record_values(self) -> None:
        if names := set(filter(None, self.value_properties.values())):
            self._values.record_values(self.get_recommender(None).graph, names)

    def assign_variant(self, plan: ScenarioPlan, user: str | None) -> tuple[str | None, VariantPlan]:
        """The name of the experiment in which the list counts, and its variant."""
        if not (plan.experiment and self.has_versions(plan)):  # starting some variants early would bias the result
            return None, plan.default
        return user and plan.experiment.name, plan.variants[plan.experiment.assign_variant(user)]

    def has_versions(self, plan: ScenarioPlan) -> bool:
        """Whether this process has opened every version of the running experiment."""
        try:
            return all(map(self.get_recommender, plan.versions))
        except UnavailableError:
            return False

    def apply_variant(
        self, active: Recommender, request: ListRequest, variant: VariantPlan
    ) -> tuple[Recommender, ListRequest]:
        recommender = self.get_recommender(variant.model) if variant.model else active
        if not variant.is_holdout:
            return recommender, request
        recommender.build_context(request, variant.options)  # so that every variant refuses the same requests
        items = request.items if request.label in (None, recommender.item_label) else ()
        options = plans.remove_rules(request.options)
        return recommender, ListRequest(ListKind.TRENDING, options, request.user, items, role=request.role)

    def _get_exposures(self, scenario: str, user: str, now: float, is_first_page: bool) -> Mapping[str, float]:
        if not (self._is_running or self._follower.is_loaded):  # a command reads the log only if it needs it
            self._follower.refresh()
        return self._follower.index.get_exposures(scenario, user, now, is_first_page)

    def _follow_exposures(self) -> None:
        if self.plans or self._follower.index.size:
            self._follower.refresh()

    def _maintain_log(self, min_age: float) -> None:
        log.fold_log(self.database, min_age)
        keep_days = self.settings.keep_impression_days
        if time.monotonic() - self._expiry_time > min(EXPIRE_SECONDS, keep_days * DAY_SECONDS / 10):
            if self.database.transact(impressions.list_segments).segments:
                outcomes.expire_log(self.database, self.get_recommender(None).graph, self.value_properties, keep_days)
            self._expiry_time = time.monotonic()


@contextmanager
def open_runtime(database: Database, settings: Settings) -> Iterator[ScenarioRuntime]:
    """For a command. It opens each version on first use, and stores the log if the block succeeds."""

    @cache
    def get_recommender(version: int | None) -> Recommender:
        return open_recommender(database, settings, registry.get_version(database, version) if version else None)

    runtime = ScenarioRuntime(database, settings, get_recommender)
    runtime.refresh()
    yield runtime
    runtime.buffer.flush()


def _clean_user(recommender: Recommender, user: str | None) -> str | None:
    """The id as events have it. None also for an id that no user can have."""
    try:
        return None if user is None else recommender.schema.labels[recommender.user_label].clean_id(user)
    except InvalidError:
        return None


def _get_option(request: ListRequest, variant: VariantPlan, name: str) -> int:
    return getattr(request.options if name in request.options.model_fields_set else variant.options, name)


def _describe_lists(frame: pl.DataFrame, users: list[str], offset: int) -> pl.DataFrame:
    """A row for each of the `users`, also one whose list is empty."""
    pages = frame.group_by(_USER_TEXT).agg(pl.col("item").cast(pl.String))
    lists = pl.DataFrame({"user": users}, {"user": pl.String}).join(pages, "user", "left", maintain_order="left")
    rows = []
    for items in lists["item"].fill_null([]).to_list():
        rows.append((now := time.time(), attribution.create_list_id(now), len(items), orjson.dumps(items)))
    schema = {name: impressions.SCHEMAS["lists"][name] for name in ("time", "id", "length", "items")}
    return pl.DataFrame(rows, schema, orient="row").with_columns(lists["user"], offset=offset)
