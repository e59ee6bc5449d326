"""The contract of every method of the visit task, against dense formulas on a log that is small enough to read."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import DAY, START_TIME, index_by_ids
from whyldr.components import METHODS, visits
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.graph.visits import VISIT_GAP_SECONDS
from whyldr.metapath.parser import parse_metapath
from whyldr.model.records import ComponentRecord

ITEM_COUNT = 12
CONTEXT = [7, 2, 5]  # item rows, oldest first
RANDOM = np.random.default_rng(0)
# Each visit is a user, a day and distinct item rows in order. Its last event is a purchase.
VISITS = [(index % 9, index, RANDOM.choice(ITEM_COUNT, 1 + index % 4, replace=False).tolist()) for index in range(40)]
GROUPS, PRICES = np.arange(ITEM_COUNT) % 3, np.arange(ITEM_COUNT) * 2.0  # the first item has no positive price
DATASET = """
[types]
User = "U"
Item = "R"
Group = "G"

[[edges]]
file = "events.csv"
from = "User:user"
to = "Item:item"
time = "time"
relation_column = "type"

[[edges]]
file = "items.csv"
relation = "IN"
from = "Item:item"
to = "Group:group"

[[nodes]]
file = "items.csv"
id = "Item:item"
properties = { price = "number" }
"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    directory, ids = tmp_path_factory.mktemp("visits"), [f"i{row:02}" for row in range(ITEM_COUNT)]
    rows = [
        (f"u{user}", ids[item], START_TIME + day * DAY + position, "purchase" if item == items[-1] else "view")
        for user, day, items in VISITS
        for position, item in enumerate(items)
    ]
    pl.DataFrame(rows, ["user", "item", "time", "type"], orient="row").write_csv(directory / "events.csv")
    pl.DataFrame({"item": ids, "group": GROUPS, "price": PRICES}).write_csv(directory / "items.csv")
    (directory / "dataset.toml").write_text(DATASET)
    return whyldr.read_dataset(directory / "dataset.toml")


def build_visit_matrix():
    """A view weighs 1 and a purchase 2."""
    matrix = np.zeros((len(VISITS), ITEM_COUNT))
    for index, (_, _, items) in enumerate(VISITS):
        matrix[index, items], matrix[index, items[-1]] = 1, 2
    return matrix


def weigh_context(half_life=4):
    weights = np.zeros(ITEM_COUNT)
    weights[CONTEXT[::-1]] = 0.5 ** (np.arange(len(CONTEXT)) / half_life)
    return weights / np.linalg.norm(weights)


def weigh_history():
    is_bought = np.isin(np.arange(ITEM_COUNT), [items[-1] for user, _, items in VISITS if user == 0])
    return is_bought / is_bought.sum()


def compute_next_links():
    links = np.zeros((ITEM_COUNT, ITEM_COUNT))
    for weights, (_, _, items) in zip(build_visit_matrix(), VISITS, strict=True):
        for first, second in zip(*np.triu_indices(len(items), 1), strict=True):
            links[items[first], items[second]] += weights[items[second]] / (second - first)
    maxima = links.max(axis=1, keepdims=True)
    return np.sqrt(links / (maxima + np.median(maxima[maxima > 0]) / 2))


def sum_pairs(values, weights=None):
    """In so small a catalog, each item is paired with every other."""
    return (weigh_context() if weights is None else weights) @ (values * (1 - np.eye(ITEM_COUNT)))


def compute_closeness():
    return sum_pairs(np.minimum.outer(PRICES, PRICES) / np.maximum.outer(PRICES, PRICES).clip(1))


def test_factors_are_alike_within_a_group_of_items_that_share_visits():
    random = np.random.default_rng(0)
    rows = [(f"u{user}", f"{user % 3}{item}") for user in range(90) for item in random.choice(8, 4, replace=False)]
    rows += [("bridge", f"{group}0") for group in range(3)]
    graph = whyldr.read_frame(pl.DataFrame(rows, ["user", "item"], orient="row"))
    scorer = visits.VisitFactors(path="User-Item-[SAME_VISIT]-Item", rank=3).fit_scorer(graph)
    cosines, groups = scorer.item_matrix.toarray(), np.arange(24) // 8
    is_same_group = groups[:, None] == groups
    assert cosines[is_same_group & ~np.eye(24, dtype=bool)].min() > 0.9 and cosines[~is_same_group].max() < 0.2


def compute_session_knn():
    matrix = build_visit_matrix() > 0
    sizes, rarities = matrix.sum(axis=1), np.log1p(len(matrix) / (1 + matrix.sum(axis=0)))
    scores = (matrix @ (weigh_context() * rarities) / np.sqrt(sizes) * (sizes > 1)) ** 2 @ matrix
    return scores / np.linalg.norm(scores)


def compute_counts(half_life_days=np.inf):
    latest = {}
    for weights, (user, day, items) in zip(build_visit_matrix(), VISITS, strict=True):
        latest |= {(user, item): weights[item] * 0.5 ** ((VISITS[-1][1] - day) / half_life_days) for item in items}
    scores = np.log1p(np.bincount([item for _, item in latest], list(latest.values())) / visits.COUNT_FLOOR)
    return scores / scores.max()


NEXT_LINKS = partial(visits.Links, path="User-Item-[VISIT_NEXT]->Item", exponent=0.5)
CASES = [
    (NEXT_LINKS(), lambda: sum_pairs(compute_next_links())),
    (NEXT_LINKS(half_life="0.6visits"), lambda: sum_pairs(compute_next_links(), weigh_context(0.6))),
    (NEXT_LINKS(source="history"), lambda: sum_pairs(compute_next_links(), weigh_history())),
    (visits.Match(path="User-Item", profiles=("Item-Group",)), lambda: sum_pairs(GROUPS[:, None] == GROUPS)),
    (visits.Closeness(path="User-Item", property_name="price"), compute_closeness),
    (visits.OwnHistory(path="User-Item"), weigh_history),
    (visits.SessionKnn(path="User-Item-[SAME_VISIT]-Item"), compute_session_knn),
    (visits.VisitCount(path="User-Item"), compute_counts),
    (visits.VisitTrend(path="User-Item", half_life="10days"), partial(compute_counts, 10)),
]


def test_every_visit_method_has_a_formula():
    expected = {method for method, class_ in METHODS.items() if issubclass(class_, visits.VisitComponent)}
    assert {component.method for component, _ in CASES} | {visits.VisitFactors.method} == expected


@pytest.mark.parametrize(("component", "compute_expected"), CASES, ids=[component.name for component, _ in CASES])
def test_scores_equal_formula_in_a_batch_and_explanations_sum(graph, component, compute_expected):
    scorer, items, expected = component.fit_scorer(graph), np.arange(ITEM_COUNT, dtype=np.int32), compute_expected()
    query = Query(graph, "User", np.array([0], np.int32), {"Item": CONTEXT})
    assert expected.any() and scorer.score_candidates(query, items)[0] == pytest.approx(expected, abs=1e-4)
    assert scorer.explain_score(query, items)[1].sum(axis=0) == pytest.approx(expected, abs=1e-4)
    batch = Query(graph, "User", np.array([VISITOR_ROW, 0], np.int32), row_contexts=[{"Item": [1]}, {"Item": CONTEXT}])
    assert scorer.score_candidates(batch, items)[1] == pytest.approx(expected, abs=1e-4)
    assert ComponentRecord.describe(component).get_component() == component


def list_links(path, **columns):
    graph = whyldr.read_frame(pl.DataFrame(columns))
    (step,) = parse_metapath(path, graph.schema)
    return {"".join(pair) for pair in index_by_ids(graph.get_step_matrix(step), graph, "Item", "Item")}


def test_a_long_gap_ends_a_visit():
    times = START_TIME + np.cumsum([0, VISIT_GAP_SECONDS - 1, VISIT_GAP_SECONDS, 1])
    assert list_links("Item-[VISIT_NEXT]->Item", user=["u"] * 4, item=list("abcd"), time=times) == {"ab", "cd"}


def test_a_basket_id_joins_every_positive_type_of_event_and_no_impression():
    links = list_links(
        "Item-[VISIT_NEXT]->Item",
        user=["u"] * 5,
        item=list("abcde"),
        time=[START_TIME + day * DAY for day in range(5)],
        event_type=["view", "view", "impression", "purchase", "cart"],
        session_id=["first", "second", "first", "first", "second"],
    )
    assert links == {"ad", "be"}


def test_a_user_is_one_visit_where_the_data_has_none():
    assert list_links("Item-[SAME_VISIT]-Item", user=list("uuv"), item=list("abc")) == {"ab", "ba"}
