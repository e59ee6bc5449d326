"""The types and relations of a graph, and how each maps to Neo4j."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from whyldr import limits
from whyldr.errors import ConflictError, InvalidError

LETTER = re.compile(r"[A-Z][a-z]*")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
OWN_PREFIX = "Whyldr"
# Derived from the events and the names, and never stored.
NEXT, CO_OCCURS, NEAR, HAS_WORD, WORD = "NEXT", "CO_OCCURS", "NEAR", "HAS_WORD", "Word"
RECOMMENDED = "RECOMMENDED"  # the type of exported lists' relationships, which cypher/store.cypher names too
# A later load may set these fields of a type or relation. It must agree with the store on the others.
UPDATABLE_FIELDS = ("phrase", "rating", "text", "dates", "timed", "meaning")


def check_name(name: str) -> str:
    """A label, relation type or property that is safe between backticks, where Cypher still reads escapes."""
    if not 0 < len(name) <= 200 or not name.isprintable() or "`" in name or "\\" in name:
        raise InvalidError(
            f"{name[:200]!r} cannot name a type, relation or property: "
            "use 1 to 200 printable characters, with no backtick or backslash."
        )
    return name


def normalize_text(text: str) -> str:
    """The one spelling of a text that people type."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(folded.split())


def build_annotation_id(user: str, resource: str) -> str:
    # The length keeps two pairs apart whatever their ids hold.
    return f"{len(user)}:{user}:{resource}"


@dataclass(frozen=True)
class NodeType:
    label: str
    letter: str
    key: str = "id"  # "" for Neo4j's element id
    name: str = "name"
    folded: bool = False
    integer: bool = False  # the key's type in Neo4j. In whyldr an id is always text.
    text: tuple[str, ...] | None = None  # the properties with words; None for the name
    dates: tuple[str, ...] = field(default=(), compare=False)  # the properties that hold dates

    def convert_to_key(self, id: str) -> str | int | None:
        """The key that an id stands for. None if there can be none, as for `007` among integers."""
        if not self.integer:
            return id
        return int(id) if INTEGER.fullmatch(id) and -(2**63) <= int(id) < 2**63 else None

    def clean_id(self, id: str) -> str:
        """An id as the graph stores it, or the reason that it cannot."""
        id = normalize_text(id) if self.folded else id
        size = len(id.encode(errors="replace"))
        if not 0 < size <= limits.ID_BYTES:
            raise InvalidError(f"A {self.label} id must be 1 to {limits.ID_BYTES:,} bytes, not {size:,}.")
        if self.convert_to_key(id) is None:
            raise InvalidError(f"A {self.label} id must be a whole number with no leading zero, not {id!r}.")
        return id


@dataclass(frozen=True)
class RatingScale:
    minimum: float
    maximum: float
    like_threshold: float
    dislike_threshold: float


@dataclass(frozen=True)
class Relation:
    """Edges of one type from one label to another. `weight` and `time` name their properties."""

    type: str
    source: str
    target: str
    symmetric: bool = False
    weight: str = "weight"
    time: str = "time"
    phrase: str = field(default="", compare=False)  # as a sentence says it: "listened to"
    rating: RatingScale | None = None  # the weights are ratings, not event counts
    derived: bool = False  # computed from other data, and never stored
    timed: bool = field(default=False, compare=False)  # it has times, so a live write with none is stamped
    meaning: str = field(default="", compare=False)  # a usual name of its events, where `type` is not one

    @cached_property
    def name(self) -> str:
        return f"{self.source}-[{self.type}]->{self.target}"


@dataclass(frozen=True)
class AnnotationKind:
    """The labels of an annotation: one user's post on one resource, with its tags."""

    label: str
    user: str
    resource: str
    tag: str | None = None
    arms: tuple[Relation, ...] = ()  # its relations, in a graph that whyldr did not lay out (a stored name)
    timed: bool = field(default=False, compare=False)  # as for a relation

    def list_relations(self) -> list[Relation]:
        """From the user, to the resource, and to the tags."""
        if self.arms:
            return list(self.arms)
        relations = [Relation("MADE", self.user, self.label), Relation("ON", self.label, self.resource)]
        return [*relations, Relation("WITH", self.label, self.tag)] if self.tag else relations


@dataclass(frozen=True)
class Schema:
    """`types` and `relations` include those of the annotations. `target` and `seen` are metapaths."""

    types: tuple[NodeType, ...]
    relations: tuple[Relation, ...]
    annotations: tuple[AnnotationKind, ...] = ()
    target: tuple[str, ...] = ()
    seen: tuple[str, ...] | None = None  # the target, if None
    tag: str | None = None  # the label that requests mean by "tag"
    existing: bool = False  # others made the graph, so keys may be missing or shared, and edges parallel
    writable: bool = True
    dislikes: tuple[str, ...] = ()  # one-step metapaths whose pairs are negative feedback

    def __post_init__(self) -> None:
        letters: dict[str, str] = {}
        for node in self.types:
            for name in (node.label, node.key or node.name, node.name):
                check_name(name)
            if node.label.startswith(OWN_PREFIX):
                raise InvalidError(f"Rename {node.label}: labels that start with {OWN_PREFIX} are whyldr's.")
            if not LETTER.fullmatch(node.letter):
                raise InvalidError(
                    f"{node.label} = {node.letter!r}: a type's letter is a capital and any small letters."
                )
            if (other := letters.setdefault(node.letter, node.label)) != node.label:
                raise InvalidError(f"{other} and {node.label} both have the letter {node.letter}.")
        for relation in self.relations:
            for name in (relation.type, relation.weight, relation.time):
                check_name(name)
            if self.get_type(relation.source) != self.get_type(relation.target) and relation.symmetric:
                raise InvalidError(f"{relation.name} joins two types, so it cannot be symmetric.")

    def __hash__(self) -> int:
        # Caches of the parser look a schema up on every call, and its parts are slow to hash.
        return hash((self.target, self.seen, len(self.types), len(self.relations)))

    @cached_property
    def labels(self) -> dict[str, NodeType]:
        return {node.label: node for node in self.types}

    @cached_property
    def annotation_labels(self) -> frozenset[str]:
        """The labels of annotations."""
        return frozenset(kind.label for kind in self.annotations)

    def get_type(self, label: str) -> NodeType:
        if label not in self.labels:
            choices = list(self.labels)
            raise InvalidError(f"There is no type {label!r}. Choose from {', '.join(choices)}.", choices=choices)
        return self.labels[label]

    def get_plain_type(self, label: str) -> NodeType:
        """A type whose nodes have ids of their own."""
        if label in self.annotation_labels:
            raise InvalidError(f"{label} is a kind of annotation, which has no id of its own. Use /annotations.")
        return self.get_type(label)

    def get_relation(self, name: str) -> Relation:
        return next(relation for relation in self.relations if relation.name == name)

    def is_annotation_relation(self, relation: Relation) -> bool:
        return not self.annotation_labels.isdisjoint((relation.source, relation.target))

    def is_new_relation(self, relation: Relation) -> bool:
        """Whether the schema lacks it, or gives it another meaning."""
        return not any((known.name, known.meaning) == (relation.name, relation.meaning) for known in self.relations)

    def has_relation_type(self, relation_type: str) -> bool:
        return any(relation.type == relation_type for relation in self.relations)

    def get_annotation_relations(self, label: str) -> list[Relation]:
        return next(kind for kind in self.annotations if kind.label == label).list_relations()

    def require_writable(self, *labels: str) -> None:
        if not self.writable:
            raise ConflictError(
                "whyldr only reads this graph. To let it write, set `writes = true` under [graph] "
                "in the dataset file, and load that again."
            )
        for label in labels:
            if any(kind.arms and kind.label == label for kind in self.annotations):
                raise ConflictError(f"whyldr did not lay out the {label} nodes, so it cannot write them.")
            if not self.get_type(label).key:
                raise ConflictError(f"{label} has no `key` in the dataset file, so whyldr cannot write to it.")

    def merge(self, newer: Schema) -> Schema:
        """This schema with another load's added. What to recommend is the newer one's, if it says."""
        source = newer if newer.target else self
        kinds = {kind.label: kind for kind in self.annotations}
        for kind in newer.annotations:
            known = kinds.get(kind.label, kind)
            kinds[kind.label] = _merge_fields(
                replace(known, tag=known.tag or kind.tag), replace(kind, tag=kind.tag or known.tag)
            )
        return Schema(
            _merge_by_name((node.label, node) for node in self.types + newer.types),
            _merge_by_name((relation.name, relation) for relation in self.relations + newer.relations),
            tuple(kinds.values()),
            source.target,
            source.seen,
            newer.tag or self.tag,
            self.existing or newer.existing,
            (newer if newer.existing else self).writable,
            tuple(dict.fromkeys(self.dislikes + newer.dislikes)),
        )


def _merge_by_name[Part: (NodeType, Relation, AnnotationKind)](named: Iterable[tuple[str, Part]]) -> tuple[Part, ...]:
    parts: dict[str, Part] = {}
    for name, part in named:
        parts[name] = _merge_fields(parts.get(name, part), part)
    return tuple(part for _, part in sorted(parts.items()))


def _merge_fields[Part: (NodeType, Relation, AnnotationKind)](stored: Part, new: Part) -> Part:
    name = stored.name if isinstance(stored, Relation) else stored.label
    updates = {}
    for attribute in fields(stored):
        stored_value, new_value = getattr(stored, attribute.name), getattr(new, attribute.name)
        if attribute.name in UPDATABLE_FIELDS:
            updates[attribute.name] = stored_value if new_value == attribute.default else new_value
        elif stored_value != new_value:
            raise InvalidError(
                f"The store has {name} with {attribute.name} = {stored_value!r}, but this data says {new_value!r}."
            )
    return replace(stored, **updates)
