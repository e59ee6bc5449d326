"""What the stages of one list read."""

from collections.abc import Mapping
from typing import NamedTuple

from whyldr.lists.catalog import Catalog
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListRequest
from whyldr.metapath.path import Metapath
from whyldr.model.model import Model
from whyldr.model.ranking import Ranker


class ListContext(NamedTuple):
    model: Model
    catalog: Catalog
    rankers: Mapping[str, Ranker]  # by task
    request: ListRequest
    options: ListOptions  # the request's, over its scenario's
    filters: tuple[ListOptions, ...]  # the filters of all of these apply
    label: str  # the type of the nodes that are listed
    metapath: Metapath | None  # that a similar list follows in place of a blend
