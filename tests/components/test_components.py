"""The contract of every method but the visit task's. A new method needs a function under `@register_formula`."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
import whyldr
from pydantic import ValidationError
from support.graphs import (
    DAY,
    LIKES,
    SCHEMA,
    START_TIME,
    build_graph_from_changes,
    build_overlay,
    generate_changes,
    index_by_ids,
    list_rows,
)
from whyldr.components import METHODS
from whyldr.components.neighbors import Similarity
from whyldr.components.visits import VisitComponent
from whyldr.graph.changes import Change
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.learning import presets
from whyldr.metapath.parser import parse_metapath
from whyldr.model.assembly import fit_model
from whyldr.model.fitting import fit_fallback, fit_term
from whyldr.model.records import ComponentRecord, TrainingConfig
from whyldr.scoring.blend import Blend
from whyldr.scoring.scorers import PriorScorer
from whyldr.tasks import ITEMS, SIMILAR, get_tasks

NO_LIMIT = 500  # so that no limit truncates, and ties between neighbors cannot matter
SOLO_ITEMS = ["n7", "n3", "n12", "n5"]  # the whole history of the user "solo", oldest first
SOLO_EDGES = {"source": ["solo"] * 4, "target": SOLO_ITEMS, "time": [START_TIME + DAY * day for day in (9, 20, 31, 50)]}
CHANGES = [
    *generate_changes(np.random.default_rng(1), node_count=30, row_count=70, has_times=True),
    Change("edges", LIKES.name, SOLO_EDGES),
]
FORMULAS = {}
CASES = {}  # each component's name, and its hyperparameters that are not the defaults


def register_formula(method, *paths, **settings):
    def register(function):
        FORMULAS[method] = function
        CASES.update({f"{method}:{path}": settings for path in paths})
        return function

    return register


@pytest.fixture(scope="module")
def graph():
    return build_graph_from_changes(CHANGES)


def create_component(name, **settings):
    method, path = name.split(":", 1)
    component = Similarity(path=path) if method == "similarity" else presets.parse_component(name, SCHEMA)
    fields = type(component).model_fields
    limits = {field: NO_LIMIT for field in fields if field == "k" or field.endswith("_limit")}
    iterations = {"iteration_count": 60} if "iteration_count" in fields else {}
    return type(component)(**component.model_dump() | limits | iterations | CASES.get(name, {}) | settings)


def score_all_rows(graph, component, scorer=None):
    label = component.get_task(SCHEMA).query_label
    query = Query(graph, label, list_rows(graph, label))
    return (scorer or component.fit_scorer(graph)).score_candidates(query, list_rows(graph, "Item"))


def project(graph, text):
    return graph.project_metapath(text).matrix.toarray()


def split_steps(text):
    """A path of letters, or of one step."""
    return [text] if "-" in text else [text[index : index + 2] for index in range(len(text) - 1)]


def normalize_rows(rows, order=2):
    norms = np.linalg.norm(rows, order, axis=1, keepdims=True)
    return rows / np.where(norms > 1e-9, norms, np.inf)


def compute_cosines(rows, k=NO_LIMIT):
    cosines = normalize_rows(rows) @ normalize_rows(rows).T
    np.fill_diagonal(cosines, 0)
    return np.where(cosines >= np.sort(cosines, axis=1)[:, -min(k, len(cosines)), None], cosines.clip(0), 0)


def compute_paper_profile(graph, text):
    """0/1 over users or items; over tags, the share of the annotations."""
    if text[-1] != "T":
        return (project(graph, text) > 0) * 1.0
    return project(graph, text) / np.maximum(project(graph, text[0] + "A").sum(axis=1, keepdims=True), 1)


def compute_weighted_profile(graph, text):
    first, *rest = split_steps(text)
    walks = project(graph, first)
    if rest:
        return normalize_rows(np.log1p(walks) @ compute_weighted_profile(graph, text[1:]))
    return normalize_rows(np.log1p(walks) * np.log1p(len(walks) / (1 + (walks > 0).sum(axis=0))))


def solve_ridge(graph, component):
    rows = normalize_rows(np.hstack([compute_weighted_profile(graph, text) for text in component.profiles]))
    weights = np.zeros((len(rows), len(rows)))
    for row, is_neighbor in enumerate(compute_cosines(rows) > 0):
        neighbors = rows[is_neighbor]
        gram = neighbors @ neighbors.T + component.penalty * np.eye(len(neighbors))
        weights[row, is_neighbor] = np.linalg.solve(gram, neighbors @ rows[row])
    return weights


def list_events(graph, relation_name=None):
    """For each pair of rows, its (time, weight) events over LIKES and the annotations, oldest first."""
    events = defaultdict(list)
    for change in CHANGES:
        if change.name in ([relation_name] if relation_name else [LIKES.name, "Annotation"]):
            users, items, *_ = change.columns.values()
            weights = change.columns.get("weight", [1] * len(change))
            for user, item, *event in zip(users, items, change.columns["time"], weights, strict=True):
                events[graph.nodes["User"].ids.find_row(user), graph.nodes["Item"].ids.find_row(item)].append(event)
    return {pair: np.array(sorted(pair_events)) for pair, pair_events in events.items()}


def build_pair_matrix(graph, compute_value, relation_name=None):
    matrix = np.zeros((graph.count_nodes("User"), graph.count_nodes("Item")))
    for pair, events in list_events(graph, relation_name).items():
        matrix[pair] = compute_value(*events.T)
    return matrix


@register_formula("walk", "URTR", "UTR", "UUR")
def compute_walk(graph, component):
    scores, *transitions = (project(graph, step) for step in split_steps(component.path))
    for matrix in transitions:
        scores = scores @ normalize_rows(matrix, 1)
    return scores


@register_formula("user-knn", "UR", "UT", "URT", "UTR")
def compute_user_knn(graph, component):
    rows = compute_paper_profile(graph, component.path)
    return compute_cosines(rows - rows.mean(axis=1, keepdims=True), component.k) @ project(graph, "UR")


@register_formula("item-knn", "RT", "RU")
def compute_item_knn(graph, component):
    rows = compute_paper_profile(graph, component.path)
    return project(graph, "UR") @ compute_cosines((rows - rows.mean(axis=0)) * rows.any(axis=1, keepdims=True)).T


@register_formula("cosine", "URTR", "UTR")
def compute_cosine(graph, component):
    return normalize_rows(project(graph, component.path[:-1])) @ normalize_rows(project(graph, "RT")).T


@register_formula("peers", "UR", "UT", "URT", exponent=3)
def compute_peers(graph, component):
    return compute_cosines(compute_weighted_profile(graph, component.path)) ** 3 @ project(graph, "UR")


@register_formula("item-peers", "RU", "RT", exponent=1.5)
def compute_item_peers(graph, component):
    return project(graph, "UR") @ compute_cosines(compute_weighted_profile(graph, component.path)).T ** 1.5


@register_formula("strength", "User-[LIKES]-Item")
def compute_strength(graph, component):
    weights = build_pair_matrix(graph, lambda times, weights: weights.sum(), LIKES.name)
    return np.log1p(normalize_rows(weights, 1) * (weights > 0).sum(axis=1, keepdims=True))


@register_formula("popular", "UR", "TR")
def compute_popular(graph, component):
    counts = (project(graph, component.path) > 0).sum(axis=0)
    return np.tile(counts / counts.max(), (graph.count_nodes("User"), 1))


@register_formula("trending", "User-[LIKES]-Item@10days")
def compute_trending(graph, component):
    now = graph.timeline.now
    counts = build_pair_matrix(graph, lambda times, _: 2 ** ((times[-1] - now) / (10 * DAY)), LIKES.name).sum(axis=0)
    return np.tile(counts / counts.max(), (graph.count_nodes("User"), 1))


@register_formula("repeat", "UR", prior_count=7)
def compute_repeat(graph, component):
    counts = build_pair_matrix(graph, lambda times, _: len(times))
    events, repeats = counts.sum(axis=0), (counts - 1).clip(0).sum(axis=0)
    return counts * (repeats + 7 * repeats.sum() / events.sum()) / (events + 7)


@register_formula("due", "User-[LIKES]-Item", tolerance="3days")
def compute_due(graph, component):
    def compute_value(times, weights):
        interval = np.ptp(times) / max(len(times) - 1, 1)
        ratio = (graph.timeline.now - times[-1] + 3 * DAY) / (interval + 3 * DAY)
        return (len(times) - 1) / (len(times) + 1) * min(ratio, 1 / ratio)

    return build_pair_matrix(graph, compute_value, LIKES.name)


@register_formula("user-ridge", "UR", profiles=("UR", "UT"), penalty=0.7)
def compute_user_ridge(graph, component):
    return solve_ridge(graph, component) @ (np.log(2) * normalize_rows(project(graph, "UR")))


@register_formula("item-ridge", "UR", profiles=("RU", "RT"), penalty=0.7)
def compute_item_ridge(graph, component):
    return project(graph, "UR") @ solve_ridge(graph, component).T


@register_formula("factors", "UR", profiles=("RU", "RT"), rank=6, penalty=0.3)
def compute_factors(graph, component):
    """The fold-in, given the items' factors."""
    factors, scores = component.fit_scorer(graph).item_factors.astype(np.float64), []
    for is_own in project(graph, "UR") > 0:
        own = factors[is_own]
        scores.append(factors @ np.linalg.solve(np.eye(component.rank) + own.T @ own, own.sum(axis=0)))
    return np.maximum(scores, 0)


@register_formula("similarity", "RT", "RU", shrinkage=2)
def compute_similarity(graph, component):
    rows = compute_weighted_profile(graph, component.path)
    sizes = (rows > 0).sum(axis=1)
    return rows @ rows.T * sizes / (sizes + 2)


def get_first_case(method):
    return next(name for name in CASES if name.startswith(f"{method}:"))


DECAYED_NAMES = ["walk:URTR@2visits", "item-peers:RU@2visits", "peers:UR@2visits", "walk:User-Item-[NEXT]->Item"]
ALL_NAMES = [*CASES, *DECAYED_NAMES]


def test_every_method_has_a_formula():
    assert FORMULAS.keys() == {method for method, class_ in METHODS.items() if not issubclass(class_, VisitComponent)}


@pytest.mark.parametrize("name", CASES)
def test_scores_equal_dense_formula(graph, name):
    component = create_component(name)
    expected = FORMULAS[component.method](graph, component)
    assert expected.any() and score_all_rows(graph, component) == pytest.approx(expected, abs=2e-4)


def test_user_knn_keeps_k_neighbors(graph):
    component = create_component("user-knn:URT", k=3)
    assert score_all_rows(graph, component) == pytest.approx(compute_user_knn(graph, component), abs=2e-4)


@pytest.mark.parametrize("half_life", ["2visits", "10days"])
def test_decayed_step_halves_events_from_users_last_event(graph, half_life):
    events, expected = list_events(graph), np.zeros_like(project(graph, "UR"))
    friendships = graph.events["User-[FRIEND]->User"]
    for (user, item), pair_events in events.items():
        item_times = [time for pair, own_events in events.items() if pair[0] == user for time, _ in own_events]
        visit_times = np.union1d(item_times, friendships.select_rows(np.array([user]))["time"])  # over any relation
        for time, _ in pair_events:
            visit_count, age = (visit_times > time).sum(), max(item_times) - time
            expected[user, item] += 2 ** -(visit_count / 2 if half_life == "2visits" else age / (10 * DAY))
    # An event of negligible weight may be truncated.
    assert score_all_rows(graph, create_component(f"walk:UR@{half_life}")) == pytest.approx(expected, abs=0.01)


@pytest.fixture(scope="module")
def loaded_terms(graph, tmp_path_factory):
    record = ComponentRecord.describe(create_component("popular:UR"), alpha=1)
    model, directory = fit_model(graph.copy(), TrainingConfig(), [record], {}), tmp_path_factory.mktemp("model")
    terms = [fit_term(graph, create_component(name)) for name in ALL_NAMES]
    whyldr.save_model(whyldr.Model(**vars(model) | {"terms": {ITEMS: terms}}), directory)
    loaded = whyldr.load_model(directory)
    return {name: (loaded.graph, term) for name, term in zip(ALL_NAMES, loaded.terms[ITEMS], strict=True)}


@pytest.mark.parametrize("name", ALL_NAMES)
def test_loaded_scorer_has_same_config_and_scores(graph, loaded_terms, name):
    component, (loaded_graph, term) = create_component(name), loaded_terms[name]
    assert term.component == component == ComponentRecord.describe(component).get_component()
    assert (score_all_rows(loaded_graph, component, term.scorer) == score_all_rows(graph, component)).all()


@pytest.mark.parametrize("name", ALL_NAMES)
def test_batch_equals_single_rows_and_explanations_sum(graph, name):
    component, items = create_component(name), list_rows(graph, "Item")[::-1].copy()
    scorer, label = component.fit_scorer(graph), component.get_task(SCHEMA).query_label
    rows = np.append(list_rows(graph, label), np.int32(VISITOR_ROW))
    batch = scorer.score_candidates(Query(graph, label, rows), items)
    assert batch.any()
    assert scorer.retrieve_candidates(Query(graph, label, rows)).toarray()[:, items] == pytest.approx(batch, abs=1e-5)
    for index, expected in enumerate(batch):
        query = Query(graph, label, rows[index : index + 1])
        assert scorer.score_candidates(query, items)[0] == pytest.approx(expected, abs=1e-5)
        nodes, shares = scorer.explain_score(query, items)
        assert len(nodes) == len(shares) and shares.sum(axis=0) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", [name for name in ALL_NAMES if not name.startswith("similarity")])
def test_stored_history_equals_same_context_nodes(graph, name):
    scorer, items = create_component(name).fit_scorer(graph), list_rows(graph, "Item")
    context_nodes = {"Item": [graph.nodes["Item"].ids.find_row(id) for id in SOLO_ITEMS]}
    twin = Change("edges", LIKES.name, SOLO_EDGES | {"source": ["twin"] * 4})
    overlay = build_overlay(graph, [Change("delete edges", LIKES.name, SOLO_EDGES), twin])

    def score_user(view, id, context_nodes):
        row = overlay.find_row("User", id) if id else VISITOR_ROW
        return scorer.score_candidates(Query(view, "User", np.array([row], np.int32), context_nodes), items)

    # A neighbor search skips the query's own row, so a fitted user is compared under that same row.
    assert score_user(overlay, "solo", context_nodes) == pytest.approx(score_user(graph, "solo", {}), abs=1e-5)
    assert score_user(graph, None, context_nodes) == pytest.approx(score_user(overlay, "twin", {}), abs=1e-5)


@pytest.mark.parametrize("name", ["walk:URTR", "cosine:UTR", "item-peers:RT", "item-ridge:UR", "item-knn:RT"])
def test_stored_items_scored_as_new_items_keep_their_scores(graph, name):
    component = create_component(name)
    extended = component.fit_scorer(graph).extend_to_items(Query(graph, "Item", list_rows(graph, "Item")))
    assert score_all_rows(graph, component, extended) == pytest.approx(score_all_rows(graph, component), abs=1e-5)


@pytest.mark.parametrize("method", FORMULAS)
def test_blend_excludes_seen_items_and_falls_back_for_unknown_user(graph, method):
    component = create_component(get_first_case(method))
    task, term = component.get_task(SCHEMA), fit_term(graph, component)
    fallback, item_count = fit_fallback(graph, get_tasks(SCHEMA)[ITEMS]), graph.count_nodes("Item")
    rows = np.append(list_rows(graph, task.query_label), np.int32(VISITOR_ROW))
    ranking = Blend(graph, task, [term], fallback).rank_items(Query(graph, task.query_label, rows), item_count)
    seen = np.eye(item_count) if task.name == SIMILAR else project(graph, "UR")
    assert [sorted(own[own >= 0]) for own in ranking.items[:-1]] == [list(np.flatnonzero(own == 0)) for own in seen]
    assert not ranking.is_personal[-1]
    assert ranking.scores[-1] == pytest.approx(fallback.scorer.item_scores[ranking.items[-1]])
    scores_unseen_items = (score_all_rows(graph, component)[seen == 0] > 0).any()
    assert ranking.is_personal.any() == (scores_unseen_items and not isinstance(term.scorer, PriorScorer))


@pytest.mark.parametrize("method", FORMULAS)
def test_config_is_frozen_and_refuses_unknown_keys(method):
    component = create_component(get_first_case(method))
    with pytest.raises(ValidationError, match="neighbor_count"):
        METHODS[method](**component.model_dump(), neighbor_count=3)
    with pytest.raises(ValidationError, match="frozen"):
        component.path = "UT"


def test_paper_presets_have_six_and_nine_components():
    assert [len(presets.list_preset_components(name, SCHEMA)) for name in ("h", "hm")] == [6, 9]


def test_next_relation_follows_order_of_visits():
    visits = {"a": ["x", "y", "z"], "b": ["x", "y"], "c": ["w", "x"]}
    rows = [(user, item, START_TIME + day * DAY) for user, items in visits.items() for day, item in enumerate(items)]
    graph = whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "time"], orient="row"))
    (step,) = parse_metapath("Item-[NEXT]->Item", graph.schema)
    links = index_by_ids(graph.get_step_matrix(step), graph, "Item", "Item")
    assert links.keys() == {("w", "x"), ("x", "y"), ("x", "z"), ("y", "z")} and links["x", "y"] > links["x", "z"]


def test_co_occurs_relation_joins_items_of_one_basket():
    baskets = {"user": ["a"] * 4, "item": list("wxyz"), "order_id": [1, 1, 2, 2], "time": [START_TIME] * 4}
    graph = whyldr.read_frame(pl.DataFrame(baskets))
    (step,) = parse_metapath("Item-[CO_OCCURS]-Item", graph.schema)
    links = index_by_ids(graph.get_step_matrix(step), graph, "Item", "Item")
    assert links.keys() == {("w", "x"), ("x", "w"), ("y", "z"), ("z", "y")}
