"""Relations that are computed and never stored: between items from the order of events, and from items to words."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from unicode_segmentation_rs import unicode_words

from whyldr.graph.events import EventTable, Feedback, merge_tables
from whyldr.graph.nodes import NodeTable
from whyldr.graph.traversal import GraphView
from whyldr.graph.visits import Visits
from whyldr.linalg import sparse
from whyldr.linalg.blocks import stack_blocks
from whyldr.metapath import parser
from whyldr.metapath.path import Hop
from whyldr.schema.schema import CO_OCCURS, NEAR, NEXT, Schema, normalize_text

SUCCESSOR_VISIT_COUNT = 8
LINK_LIMIT, VISIT_LINK_LIMIT = 200, 300  # for each item
MAX_BASKET_SIZE = 1_000  # a larger one is a bulk import, and says nothing about any pair
SOURCE_DEGREE_EXPONENT, TARGET_DEGREE_EXPONENT = 0.5, 0.3
VISIT_SIZE_EXPONENT, VISIT_DEGREE_EXPONENT = 0.75, 0.4
MAX_WORD_SHARE = 0.2  # of the items, for a word to tell them apart
MIN_COMMON_WORD_COUNT = 50


def build_baskets(graph: GraphView, by_basket_id: bool) -> tuple[csr_array, np.ndarray]:
    """A 0/1 matrix of baskets × items, and each basket's user. A user's baskets are adjacent and in order of time."""
    target = parser.get_target(graph.schema)
    users = np.arange(graph.count_nodes(target.start))
    table = merge_tables([graph.follow_route(route, users) for route in target.routes], len(users))
    has_basket = (table["basket"] >= 0) & by_basket_id
    keys = np.where(has_basket, -1e18 - 1024.0 * table["basket"], table["time"])
    events = np.flatnonzero(~np.isnan(keys) & (table["feedback"] == Feedback.LIKED) & (table["value"] > 0))
    rows = table.get_rows()
    events = events[np.lexsort((keys[events], rows[events]))]
    starts = (np.diff(rows[events], prepend=-1) != 0) | (np.diff(keys[events], prepend=np.nan) != 0)
    shape = int(starts.sum()), graph.count_nodes(target.end)
    baskets = sparse.binarize(
        sparse.build_matrix(starts.cumsum() - 1, table.nodes[events], np.ones(len(events)), shape)
    )
    sizes = np.diff(baskets.indptr)
    return sparse.filter_entries(baskets, np.repeat(sizes <= MAX_BASKET_SIZE, sizes)), rows[events][starts]


def link_items(graph: GraphView, relation_type: str) -> csr_array:
    """NEXT links an item to those of the same users' next visits, weighted 1 / distance. CO_OCCURS links a basket's.

    Each basket is scaled by size^-½, and each link by powers of its two ends' degrees. NEAR is the sum of NEXT, its
    reverse and CO_OCCURS.
    """
    if relation_type == NEAR:
        relations = parser.get_derived_relations(graph.schema)
        hops = [Hop(relations[name]) for name in (NEXT, CO_OCCURS) if name in relations]
        count = graph.count_nodes(relations[NEAR].source)
        links = csr_array((count, count), dtype=np.float32)
        for hop in dict.fromkeys(hops + [hop.reversed() for hop in hops]):
            links += graph.get_hop_rows(hop, np.arange(count)).sum_pairs(count, weighted=True)
        return sparse.keep_largest(links, LINK_LIMIT)
    baskets, users = build_baskets(graph, by_basket_id=relation_type == CO_OCCURS)
    sources = sparse.scale_rows(baskets, sparse.invert_values(np.sqrt(np.diff(baskets.indptr))))
    transitions = _build_transitions(users) if relation_type == NEXT else sparse.build_diagonal(np.ones(len(users)))
    sizes = sparse.sum_rows(sources)
    source_scales = sparse.invert_values((transitions @ sizes @ sources) ** SOURCE_DEGREE_EXPONENT)
    target_scales = sparse.invert_values((sizes @ transitions @ sources) ** TARGET_DEGREE_EXPONENT)
    left = sparse.scale_rows(sources.T.tocsr(), source_scales)
    right = sparse.replace_data(sources, sources.data * target_scales[sources.indices])
    return stack_blocks(partial(_multiply_block, left, transitions, right), left.shape[0])


def link_visits(visits: Visits, relation_type: str, visit_weights: np.ndarray | None = None) -> csr_array:
    """VISIT_NEXT links an item to the later ones of its visits, weighted 1 / distance.

    SAME_VISIT links the items of one visit and SAME_USER those of one user, less for a large group or a popular item.
    A link weighs as the type of the event that it leads to. SAME_USER takes no `visit_weights`.
    """
    event_weights = np.ones(len(visits.items)) if visit_weights is None else visit_weights[visits.indices]
    if relation_type == parser.VISIT_NEXT:
        rows = visits.step_indices
    else:
        rows = visits.indices if relation_type == parser.SAME_VISIT else visits.user_indices
    groups, starts = visits.build_matrix(rows), np.flatnonzero(np.diff(rows, prepend=-1))
    sizes = np.diff(groups.indptr)
    right = sparse.scale_rows(groups, sizes**-VISIT_SIZE_EXPONENT)
    right = sparse.filter_entries(right, np.repeat(sizes <= MAX_BASKET_SIZE, sizes))
    if relation_type == parser.VISIT_NEXT:
        middle = sparse.scale_rows(_build_transitions(visits.indices[starts]), event_weights[starts])
    else:
        middle, degrees = sparse.build_diagonal(event_weights[starts]), event_weights[starts] @ groups
        right = sparse.replace_data(right, right.data * ((degrees + 1) ** -VISIT_DEGREE_EXPONENT)[right.indices])
    left = sparse.binarize(groups).T.tocsr()
    return stack_blocks(partial(_multiply_block, left, middle, right, limit=VISIT_LINK_LIMIT), left.shape[0])


def _build_transitions(users: np.ndarray) -> csr_array:
    """Links each row to the next few that have the same value in `users`."""
    matrix = csr_array((len(users), len(users)), dtype=np.float32)
    for distance in range(1, SUCCESSOR_VISIT_COUNT + 1):
        rows = np.flatnonzero(users[:-distance] == users[distance:])
        matrix += sparse.build_matrix(rows, rows + distance, np.full(len(rows), 1 / distance), matrix.shape)
    return matrix


def _multiply_block(
    left: csr_array, middle: csr_array, right: csr_array, rows: np.ndarray, limit: int = LINK_LIMIT
) -> csr_array:
    return sparse.multiply(sparse.multiply(left[rows], middle), right, limit, excluded=rows)


def split_words(texts: Iterable[object]) -> set[str]:
    """By Unicode's word boundaries (UAX #29)."""
    return {word for text in texts if isinstance(text, str) for word in unicode_words(normalize_text(text))}


def link_words(schema: Schema, nodes: Mapping[str, NodeTable]) -> tuple[NodeTable, EventTable]:
    """The words that several items share, and each item's words."""
    node_type = schema.get_type(parser.get_target(schema).end)
    items = nodes[node_type.label]
    names = (node_type.name,) if node_type.text is None else node_type.text
    getters: list[Callable[[int], object]] = [
        items.properties[name].get_value for name in names if name in items.properties
    ]
    getters += [items.names.__getitem__] * (node_type.name in names)
    item_words = [split_words(get(row) for get in getters) for row in range(len(items.ids))]
    counts = Counter(word for words in item_words for word in words)
    max_count = max(MIN_COMMON_WORD_COUNT, MAX_WORD_SHARE * len(item_words))
    vocabulary = {word: row for row, word in enumerate(sorted(w for w, n in counts.items() if 1 < n <= max_count))}
    pairs = [(item, vocabulary[word]) for item, words in enumerate(item_words) for word in words if word in vocabulary]
    rows, word_rows = np.array(pairs, np.int32).reshape(-1, 2).T
    return NodeTable.encode(vocabulary), EventTable.build(rows, word_rows, len(item_words))
