"""`Blend.rank_items` against exhaustive dense scoring."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import FEEDBACK_SCHEMA, HID, RATED, build_graph_from_changes, generate_changes, list_rows
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.learning import presets
from whyldr.model.fitting import fit_fallback, fit_term
from whyldr.scoring.blend import Blend
from whyldr.scoring.scorers import FactorScorer, PriorScorer
from whyldr.tasks import ITEMS, get_tasks

TASK = get_tasks(FEEDBACK_SCHEMA)[ITEMS]
CHANGES = generate_changes(np.random.default_rng(2), node_count=90, row_count=300, schema=FEEDBACK_SCHEMA)
NAMES = ["factors:UR", "item-ridge:UR", "walk:URTR", "peers:UR", "user-knn:UT", "popular:UR", "item-peers:RT/disliked"]


@pytest.fixture(scope="module")
def graph():
    return build_graph_from_changes(CHANGES, FEEDBACK_SCHEMA)


@pytest.fixture(scope="module")
def terms(graph):
    components = [presets.parse_component(name, FEEDBACK_SCHEMA) for name in NAMES]
    # A low rank makes the bound on the factors' scores tight, so that it prunes.
    components.append(components[0].model_copy(update={"rank": 2, "penalty": 0.1}))
    return [fit_term(graph, component) for component in components]


@pytest.fixture(scope="module")
def is_disliked(graph):
    """With a last row for the visitor."""
    matrix = np.zeros((graph.count_nodes("User") + 1, graph.count_nodes("Item")), np.bool_)
    for change in (change for change in CHANGES if change.name in (RATED.name, HID.name)):
        for user, item, rating in zip(*change.columns.values(), strict=True):
            pair = graph.nodes["User"].ids.find_row(user), graph.nodes["Item"].ids.find_row(item)
            matrix[pair] |= change.name == HID.name or rating <= 2
    return matrix


def compute_dense_scores(query, terms, fallback, is_seen):
    items, values, is_personal = list_rows(query.graph, "Item"), [], np.zeros(len(query.rows), np.bool_)
    is_prior = np.array([isinstance(term.scorer, PriorScorer) for term in terms])
    strengths, total_alpha = np.zeros((len(query.rows), 1)), 1e-30
    for term in terms:
        scores = term.scorer.score_candidates(query, items).astype(np.float64)
        if not isinstance(term.scorer, PriorScorer):
            best = (abs(scores) * ~is_seen).max(axis=1, keepdims=True)
            is_personal |= (best[:, 0] > 0) & (term.alpha > 0)
            strengths += max(term.alpha, 0) * (2 * best / (best + term.typical_best + 1e-30)) ** term.power
            total_alpha += max(term.alpha, 0)
            scores = 2 * scores / (np.maximum(abs(scores), best) + term.typical_best + 1e-30)
        values.append(np.sign(scores) * abs(scores) ** term.power)
    alphas = np.array([term.alpha for term in terms])
    for index in np.flatnonzero(is_prior & (alphas < 0)):
        values[index] = values[index] * np.minimum(strengths / total_alpha, 1)
    penalties = np.minimum(alphas, 0) * ~is_prior
    fallback_scores = fallback.scorer.item_scores + np.tensordot(penalties / (-penalties.sum() or 1), values, 1)
    return np.where(is_personal[:, None], np.tensordot(alphas, values, 1), fallback_scores), is_personal, values


@settings(max_examples=80)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 3, 10, 200]),
    st.sampled_from([1, 0.5, 0.03]),
    st.booleans(),
    st.sampled_from([None, True, False]),
)
def test_ranking_equals_exhaustive_scoring(graph, terms, is_disliked, seed, count, share, has_candidates, exclude_seen):
    random, fallback, width = np.random.default_rng(seed), fit_fallback(graph, TASK), graph.count_nodes("Item")
    terms = [
        replace(terms[index], alpha=random.choice([-0.7, 0, 0.2, 1, 3]), power=random.choice([0.5, 1, 2]))
        for index in random.permutation(len(terms))[: random.integers(1, len(terms) + 1)]
    ]
    rows = np.append(random.choice(list_rows(graph, "User"), 8), np.int32(VISITOR_ROW))
    query, allowed = Query(graph, "User", rows), random.random(width) < share
    candidates = random.permutation(width)[:30].astype(np.int32) if has_candidates else None
    is_seen = np.pad(graph.project_metapath("UR").matrix.toarray() > 0, ((0, 1), (0, 0)))[rows] | is_disliked[rows]
    expected, is_personal, expected_terms = compute_dense_scores(query, terms, fallback, is_seen)
    is_listed = allowed & ~(is_disliked[rows] if exclude_seen is False else is_seen)
    is_listed &= np.isin(np.arange(width), candidates) if has_candidates else True

    blend, extras = Blend(graph, TASK, terms, fallback), random.integers(width, size=(len(rows), 2), dtype=np.int32)
    ranking = blend.rank_items(query, count, allowed, candidates, exclude_seen, extras)
    assert ranking.is_personal.tolist() == is_personal.tolist()
    for index, (items, scores) in enumerate(zip(ranking.items, ranking.scores, strict=True)):
        items, scores = items[items >= 0], scores[items >= 0]
        assert is_listed[index, items].all() and len(set(items)) == len(items)
        assert scores == pytest.approx(expected[index, items], abs=2e-3)
        assert scores == pytest.approx(np.sort(expected[index, is_listed[index]])[::-1][:count], abs=2e-3)
        assert np.lexsort((items, -scores)).tolist() == list(range(len(items)))
        extra_terms = np.array(expected_terms)[:, index, extras[index]]
        assert ranking.term_values[index, :, -2:] == pytest.approx(extra_terms, abs=2e-3)


@pytest.mark.parametrize("share", [1, 0.1])
def test_large_catalog_lists_fill_and_agree_with_exact_lists(graph, terms, monkeypatch, share):
    query, fallback = Query(graph, "User", list_rows(graph, "User")), fit_fallback(graph, TASK)
    terms = [term for term in terms if not isinstance(term.scorer, FactorScorer)]  # all their items lead, at this size
    allowed = np.random.default_rng(0).random(graph.count_nodes("Item")) < share
    exact_blend = Blend(graph, TASK, terms, fallback)
    monkeypatch.setattr("whyldr.scoring.blend.MAX_EXACT_WIDTH", 0)
    monkeypatch.setattr("whyldr.scoring.blend.LEADING_PRIOR_COUNT", 5)
    for count in (3, 200):
        lists = Blend(graph, TASK, terms, fallback).rank_items(query, count, allowed)
        expected = exact_blend.rank_items(query, count, allowed)
        assert ((lists.items < 0) == (expected.items < 0)).all()
        assert (lists.items == expected.items).mean() >= 0.99


def test_offsets_are_exact_in_a_large_catalog(graph, terms, monkeypatch):
    query, fallback = Query(graph, "User", list_rows(graph, "User")), fit_fallback(graph, TASK)
    offsets = np.random.default_rng(0).normal(0, 3, graph.count_nodes("Item")).astype(np.float32)
    whole = Blend(graph, TASK, terms, fallback).rank_items(query, len(offsets))
    scores = np.where(whole.items < 0, -np.inf, whole.scores + offsets[whole.items])
    monkeypatch.setattr("whyldr.scoring.blend.MAX_EXACT_WIDTH", 0)
    monkeypatch.setattr("whyldr.scoring.blend.LEADING_PRIOR_COUNT", 2)
    ranking = Blend(graph, TASK, terms, fallback).rank_items(query, 5, offsets=offsets)
    assert ranking.scores == pytest.approx(-np.sort(-scores)[:, :5])


def test_short_list_is_prefix_of_long_list(graph, terms):
    blend, query = Blend(graph, TASK, terms, fit_fallback(graph, TASK)), Query(graph, "User", list_rows(graph, "User"))
    short_lists, long_lists = (blend.rank_items(query, count) for count in (5, 50))
    assert (short_lists.items == long_lists.items[:, :5]).all()
    assert (short_lists.scores == long_lists.scores[:, :5]).all()
