"""The kinds of component, by the name of their method. No I/O."""

from whyldr.components.base import Component
from whyldr.components.factors import Factors
from whyldr.components.neighbors import ItemPeers, ItemRidge, Peers, Similarity, UserRidge
from whyldr.components.paper import Cosine, ItemKnn, UserKnn
from whyldr.components.popularity import Popular, Trending
from whyldr.components.repeats import Due, Repeat
from whyldr.components.visits import (
    Closeness,
    Links,
    Match,
    OwnHistory,
    SessionKnn,
    VisitCount,
    VisitFactors,
    VisitTrend,
)
from whyldr.components.walks import Strength, Walk

# Where a metapath is added with no method, it gets the first that accepts it.
_REGISTRY: list[type[Component]] = [
    Walk,
    UserKnn,
    ItemKnn,
    Cosine,
    Peers,
    ItemPeers,
    Strength,
    Popular,
    Trending,
    Repeat,
    Due,
    UserRidge,
    ItemRidge,
    Factors,
    Similarity,
    Links,
    Match,
    VisitFactors,
    Closeness,
    OwnHistory,
    SessionKnn,
    VisitCount,
    VisitTrend,
]
METHODS = {component_class.method: component_class for component_class in _REGISTRY}
