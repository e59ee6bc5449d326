"""Which labels of a schema hold personal data."""

from functools import lru_cache

from whyldr.metapath import parser
from whyldr.schema.schema import Schema


@lru_cache(maxsize=8)
def get_personal_labels(schema: Schema) -> frozenset[str]:
    """Users, and every label that relations join to them without crossing an item or a tag: playlists, orders."""
    target, kinds = parser.get_target(schema), schema.annotations
    shared_labels = {target.end, schema.tag, *(kind.resource for kind in kinds), *(kind.tag for kind in kinds)}
    labels = {target.start, *(kind.user for kind in kinds)}
    label_pairs = [{relation.source, relation.target} for relation in schema.relations]
    while added_labels := {label for pair in label_pairs if pair & labels for label in pair} - labels - shared_labels:
        labels |= added_labels
    return frozenset(labels)
