"""Scenarios and a running experiment for `whyldr demo`, with synthetic traffic."""

import time
from collections import defaultdict
from random import Random
from typing import Any

import orjson

from whyldr.experiments import attribution
from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.experiments.definitions import ExperimentDefinition, Scenario
from whyldr.lists.options import ListOptions
from whyldr.lists.recommender import Recommender
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.service.scenarios import experiments, scenarios
from whyldr.service.scenarios.runtime import ScenarioRuntime
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import impressions

EXPERIMENT = "synthetic-traffic"
SCENARIOS = {"home": {"n": 8, "reason": True}, "artist-page": {"n": 5, "diversity": 0.3}}
DAY_COUNT, MAX_USER_COUNT = 14, 400
VISIT_PROBABILITY = 0.4  # for a user, a day and a scenario
CLICK_PROBABILITIES = {True: 0.3, False: 0.1}  # at the first position, by whether the item suits the user
CONVERSION_PROBABILITY = 0.2


def create_demo_traffic(database: Database, settings: Settings, recommender: Recommender) -> None:
    """Does nothing if the store has a scenario or an experiment. The graph's data is not changed."""
    runtime = ScenarioRuntime(database, settings, lambda _: recommender)
    if scenarios.list_scenarios(runtime) or experiments.list_experiments(database):
        return
    for name, options in SCENARIOS.items():
        scenarios.save_scenario(runtime, name, Scenario(options=options))
    start_time, random = time.time() - DAY_COUNT * DAY_SECONDS, Random(0)
    fields = experiments.define_holdout(runtime, EXPERIMENT, "home", 0.5) | {"metric": "clicks"}
    experiments.start_experiment(runtime, ExperimentDefinition(**fields), start_time)

    rows: dict[str, list[Any]] = defaultdict(list)
    for row in range(min(recommender.graph.count_nodes(recommender.user_label), MAX_USER_COUNT)):
        user = recommender.graph.get_id(recommender.user_label, row)
        request = ListRequest(ListKind.ITEMS, ListOptions(n=20, reason=False), user)
        if not (suitable_items := [item["id"] for item in recommender.answer(request)["items"]]):
            continue
        requests = {"home": request, "artist-page": request._replace(kind=ListKind.SIMILAR, items=suitable_items[:1])}
        for name, request in requests.items():
            experiment, variant = runtime.assign_variant(runtime.get_plan(name), user)
            request = request._replace(options=ListOptions(reason=False))
            answer = recommender.answer(runtime.apply_variant(recommender, request, variant)[1], variant.options)
            items = [item["id"] for item in answer["items"]]
            for day in (day for day in range(DAY_COUNT) if random.random() < VISIT_PROBABILITY):
                id = attribution.create_list_id(shown := start_time + (day + 0.99 * random.random()) * DAY_SECONDS)
                page = name, 0, len(items), orjson.dumps(items)
                rows["lists"].append((shown, id, user, *page, recommender.version, experiment, variant.name))
                for position, item in enumerate(items, 1):
                    if random.random() < CLICK_PROBABILITIES[item in suitable_items] / position:
                        rows["pending_clicks"].append((shown, id, user, item, shown + 10))
                        rows["writes"] += [(shown + 60, user, item, 1.0)] * (random.random() < CONVERSION_PROBABILITY)
    runtime.buffer.flush({table: impressions.build_frame(table, rows[table]) for table in rows})
