"""The dataset file: its keys, and the schema that it describes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from whyldr.errors import InvalidError
from whyldr.events.ratings import DEFAULT_BOUNDS, build_default_scale
from whyldr.events.targets import check_target, list_dislikes, list_event_relations
from whyldr.ingest.errors import FileSettingError
from whyldr.metapath import parser
from whyldr.schema.conditions import Condition, parse_conditions
from whyldr.schema.event_types import EventType, classify_event_name, normalize_type_name
from whyldr.schema.schema import AnnotationKind, NodeType, RatingScale, Relation, Schema


class SchemaConflictError(InvalidError):
    """A dataset's schema cannot be merged into the stored one."""


class IdColumn(NamedTuple):
    """A column of ids, and the type of node that they name."""

    label: str
    column: str


def _parse_id_column(text: Any) -> IdColumn:
    label, _, column = text.partition(":") if isinstance(text, str) else ("", "", "")
    if not (label.strip() and column.strip()):
        raise ValueError(f'write "Label:column", not {text!r}')
    return IdColumn(label.strip(), column.strip())


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"there is no text encoding {name!r}") from None
    return name


def _check_pattern(pattern: str) -> str:
    try:
        group_count = len(pl.Series([""]).str.extract_groups(pattern).struct.fields)
    except pl.exceptions.PolarsError:
        raise ValueError(f"{pattern!r} is not a regular expression") from None
    if not group_count:
        raise ValueError(f"{pattern!r} needs a group in parentheses, around the part to keep")
    return pattern


def _parse_conditions(texts: Any) -> list[Condition]:
    texts = texts if isinstance(texts, list | tuple) else [texts]
    return [condition for text in texts for condition in parse_conditions(str(text))]


def _check_meaning(name: str) -> str:
    if not classify_event_name(name).type:
        raise ValueError(f"{name!r} is no type of event. Choose from {', '.join(EventType)}, or a name such as unlike")
    return name


def _parse_event_types(value: Any) -> Any:
    """For one table, the text is NAME:MEANING,NAME:MEANING."""
    if isinstance(value, str):
        value = dict(pair.rpartition(":")[::2] for pair in value.split(",") if pair)
    return {normalize_type_name(str(name)): value[name] for name in value} if isinstance(value, dict) else value


Meaning = Annotated[str, AfterValidator(_check_meaning)]
Ids = Annotated[IdColumn, BeforeValidator(_parse_id_column)]
Text = Annotated[str, Field(min_length=1)]
_AsList = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[tuple[Text, ...], _AsList]


class Section(BaseModel, frozen=True):
    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(data, dict) and (unknown := [key for key in data if key not in keys]):
            raise ValueError(f"unknown key `{unknown[0]}`. Choose from {', '.join(keys)}")
        return data


class Extraction(Section, frozen=True):
    """A column that is computed: the first group of `pattern`, in each value of `column`."""

    column: Text
    pattern: Annotated[str, AfterValidator(_check_pattern)]


class Ratings(Section, frozen=True):
    """What the numbers of a relation mean, in a table or in Neo4j."""

    weight: Text | None = None
    rating: Text | None = None
    scale: tuple[FiniteFloat, FiniteFloat] | None = None
    like_threshold: FiniteFloat | None = None
    dislike_threshold: FiniteFloat | None = None

    @property
    def has_types(self) -> bool:
        """Whether the rows give a relation for each type of event."""
        return False

    @model_validator(mode="after")
    def _check_rating_keys(self) -> Self:
        if self.rating and self.weight and not self.has_types:
            raise ValueError("give `rating` or `weight`, not both")
        for key in ("scale", "like_threshold", "dislike_threshold"):
            if getattr(self, key) is not None and not self.rating:
                raise ValueError(f"`{key}` needs `rating`")
        return self

    def build_scale(self, known: RatingScale | None, default_bounds: tuple[float, float]) -> RatingScale:
        """What the keys leave out comes from `known`."""
        known_bounds = known and (known.minimum, known.maximum)
        minimum, maximum = map(float, self.scale or known_bounds or default_bounds)
        base = known if known and known_bounds == (minimum, maximum) else build_default_scale(minimum, maximum)
        like, dislike = base.like_threshold, base.dislike_threshold
        like = like if self.like_threshold is None else self.like_threshold
        if self.dislike_threshold is not None:
            dislike = self.dislike_threshold
        elif dislike >= like:
            dislike = minimum - 1  # no rating is a dislike
        if not (minimum < maximum and dislike < like and minimum <= like <= maximum):
            raise InvalidError(
                f"`like_threshold` ({like:g}) must be within the `scale` ({minimum:g} to {maximum:g}), "
                f"and above `dislike_threshold` ({dislike:g})."
            )
        return RatingScale(minimum, maximum, like, dislike)


class Layout(Section, frozen=True):
    """How a table's file is written."""

    file: Text
    optional: bool = False
    encoding: Annotated[str, AfterValidator(_check_encoding)] = "utf-8"
    delimiter: Annotated[str, Field(pattern=r"^[^\r\n\x00]+$")] | None = None
    quoting: bool | Literal["mysql", "backslash"] = True
    columns: Texts = ()
    baskets: bool = False
    sheet: str | None = None
    split: dict[str, Text] = {}
    decimal: Literal[".", ","] | None = None
    time_format: Text | None = None
    where: Annotated[tuple[Condition, ...], BeforeValidator(_parse_conditions)] = ()
    missing: Texts | None = None
    check_ids: bool = True
    extract: dict[Text, Extraction] = {}

    def get_source_column(self, name: str) -> str:
        return self.extract[name].column if name in self.extract else name


class Nodes(Layout, frozen=True):
    id: Ids
    alias: Text | None = None
    name: Text | None = None
    properties: dict[Text, Literal["text", "number", "boolean", "date"]] = {}
    text: Texts | None = None
    time: Texts = ()

    @property
    def property_types(self) -> dict[str, str]:
        """A column of `text` is a property too, unless it is the display name."""
        return {column: "text" for column in self.text or () if column != self.name} | self.properties

    def update_type(self, node: NodeType) -> NodeType:
        dates = [name for name, kind in self.properties.items() if kind == "date"] + ["time"] * bool(self.time)
        node = replace(node, dates=tuple(dict.fromkeys([*node.dates, *dates])))
        if self.text is None:
            return node
        return replace(node, text=tuple(node.name if column == self.name else column for column in self.text))


class Join(Layout, frozen=True):
    """A second table, whose columns each row gets: `on` is the row's column, and `key` the one that it matches."""

    on: Text
    key: Text | None = None


class Edges(Ratings, Layout, frozen=True):
    relation: str = ""
    relation_column: Text | None = None
    flags: Texts = ()
    event_types: Annotated[dict[Text, Meaning], BeforeValidator(_parse_event_types)] = {}
    source: Ids = Field(alias="from")
    target: Ids = Field(alias="to")
    time: Texts = ()
    basket_id: Text | None = None
    guest_id: Text | None = None
    status: Texts = ()
    join: Join | None = None
    symmetric: bool | None = None
    phrase: Text | None = None

    @property
    def has_types(self) -> bool:
        return bool(self.relation_column or self.flags)

    @model_validator(mode="after")
    def _check_relation_keys(self) -> Self:
        if (self.relation and self.relation_column) or not (self.relation or self.has_types):
            raise ValueError("give either `relation` or `relation_column`, or `flags`")
        if not self.has_types and self.event_types.keys() - {normalize_type_name(self.relation)}:
            raise ValueError(f"with no `relation_column` or `flags`, `event_types` can name only {self.relation}")
        return self


class Annotations(Layout, frozen=True):
    user: Ids
    resource: Ids
    tag: Ids | None = None
    time: Texts = ()
    status: Texts = ()
    label: str = "Annotation"

    def build_kind(self) -> AnnotationKind:
        return AnnotationKind(self.label, self.user.label, self.resource.label, self.tag and self.tag.label)


class Type(Section, frozen=True):
    letter: str
    folded: bool | None = None
    key: str | None = None
    integer: bool | None = None
    name: Text | None = None
    text: Texts | None = None
    annotation: Annotated[tuple[Text, ...], Field(min_length=2, max_length=3)] | None = None


class Link(Ratings, frozen=True):
    """Edges that are in Neo4j already."""

    type: Text = Field(alias="relation")
    source: Text = Field(alias="from")
    target: Text = Field(alias="to")
    symmetric: bool = False
    time: Text = "time"
    phrase: str = ""
    event_type: Meaning | None = None

    def build_relation(self, stored: Schema) -> Relation:
        weight = self.rating or self.weight or "weight"
        relation = Relation(self.type, self.source, self.target, self.symmetric, weight, self.time, self.phrase)
        relation = replace(relation, meaning=self.event_type or "")
        known = next((other.rating for other in stored.relations if other.name == relation.name), None)
        return replace(relation, rating=self.build_scale(known, DEFAULT_BOUNDS)) if self.rating else relation


class Graph(Section, frozen=True):
    writes: bool = False
    relations: list[Link] = []


class Recommend(Section, frozen=True):
    target: Texts = ()
    seen: Texts | None = None
    dislikes: Texts | None = None
    tag: str | None = None


class Download(Section, frozen=True):
    url: Annotated[str, Field(pattern=r"^https?://")]
    sha256: str


class Dataset(Section, frozen=True):
    note: str | None = None
    download: Download | None = None
    types: dict[
        str, Annotated[Type, BeforeValidator(lambda value: {"letter": value} if isinstance(value, str) else value)]
    ] = {}
    recommend: Recommend = Recommend()
    graph: Graph | None = None
    nodes: list[Nodes] = []
    edges: list[Edges] = []
    annotations: list[Annotations] = []


def validate_section[Keys: Section](section: type[Keys], data: dict[str, Any], path: Path) -> Keys:
    try:
        return section.model_validate(data)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in first_error["loc"])
        cause = first_error["msg"].removeprefix("Value error, ")
        raise FileSettingError(path, None, f"{location}: {cause}." if location else f"{cause}.") from None


def build_relation(edges: Edges, known: Sequence[Relation]) -> Relation:
    """A later file need not repeat a relation's phrase, or that it is symmetric."""
    relation = Relation(edges.relation, edges.source.label, edges.target.label)
    relation = next((other for other in known if other.name == relation.name), relation)
    meaning = edges.event_types.get(normalize_type_name(edges.relation), relation.meaning)
    symmetric = relation.symmetric if edges.symmetric is None else edges.symmetric
    return replace(relation, symmetric=symmetric, phrase=edges.phrase or relation.phrase, meaning=meaning)


def build_schema(dataset: Dataset, stored: Schema) -> Schema:
    """The stored schema with the file's added, checked."""
    graph = dataset.graph or Graph()
    written_labels = [table.id.label for table in dataset.nodes] + [table.label for table in dataset.annotations]
    written_labels += [end.label for table in dataset.edges for end in (table.source, table.target)]
    written_labels += [
        end.label for table in dataset.annotations for end in (table.user, table.resource, table.tag) if end
    ]
    if written_labels and not dataset.graph:
        stored.require_writable(*filter(stored.labels.get, written_labels))
    links = [link.build_relation(stored) for link in graph.relations]
    graph_kinds = [
        _build_annotation_kind(label, declaration.annotation, links)
        for label, declaration in dataset.types.items()
        if declaration.annotation
    ]
    recommend, kinds = dataset.recommend, (*graph_kinds, *(table.build_kind() for table in dataset.annotations))
    declarations = {label: Type(letter=node.letter) for label, node in stored.labels.items()} | dataset.types
    if any(kind.label == "Annotation" for kind in kinds):
        declarations.setdefault("Annotation", Type(letter="A"))
    tags = [label for label in (recommend.tag, stored.tag, *(kind.tag for kind in kinds)) if label]
    if not tags and "Tag" in declarations and declarations["Tag"].letter == "T":
        tags = ["Tag"]
    types = []
    for label, declaration in declarations.items():
        if not dataset.graph and (keys := sorted(declaration.model_fields_set - {"letter", "folded"})):
            raise InvalidError(f"{label}: `{keys[0]}` describes data that is in Neo4j already, so it needs [graph].")
        node = stored.labels.get(label, NodeType(label, declaration.letter, folded=label in tags and not dataset.graph))
        node = replace(node, **declaration.model_dump(exclude={"annotation"}, exclude_none=True))
        for table in dataset.nodes:
            node = table.update_type(node) if table.id.label == label else node
        types.append(node)
    relations = [build_relation(table, [*links, *stored.relations]) for table in dataset.edges]
    endpoint_labels = [label for relation in relations for label in (relation.source, relation.target)]
    endpoint_labels += [table.id.label for table in dataset.nodes]
    relations += links + [relation for kind in kinds for relation in kind.list_relations()]
    for label in [
        *tags,
        *endpoint_labels,
        *(end for relation in relations for end in (relation.source, relation.target)),
    ]:
        if label not in declarations:
            raise InvalidError(f"{label} is not under [types]. Add it, or choose from {', '.join(declarations)}.")
    if misused_labels := {kind.label for kind in kinds + stored.annotations}.intersection(endpoint_labels):
        raise InvalidError(
            f"{min(misused_labels)} is an annotation's label, so only [[annotations]] can make its nodes."
        )
    target = recommend.target or (() if recommend.seen is None else stored.target)
    schema = Schema(tuple(types), tuple(relations), kinds, target, recommend.seen, next(iter(tags), None))
    schema = replace(schema, existing=bool(dataset.graph), writable=graph.writes, dislikes=recommend.dislikes or ())
    try:
        schema = stored.merge(schema)
    except InvalidError as error:
        raise SchemaConflictError(str(error), **error.details) from None
    if written_labels:
        schema.require_writable(*written_labels)
    if recommend.dislikes is None:
        targets = {route[0].relation for route in parser.get_target(schema).routes}
        new = [
            relation
            for relation in list_event_relations(schema)
            if stored.is_new_relation(relation) and relation not in targets
        ]
        schema = replace(schema, dislikes=tuple(dict.fromkeys(schema.dislikes + list_dislikes(new))))
    check_target(schema, stored.target)
    return schema


def _build_annotation_kind(label: str, names: tuple[str, ...], links: list[Relation]) -> AnnotationKind:
    relations = []
    for name, end in zip(names, ("target", "source", "source"), strict=False):
        matches = [link for link in links if (link.type, getattr(link, end)) == (name, label)]
        if len(matches) != 1:
            direction = "to" if end == "target" else "from"
            raise InvalidError(f"{label}: `annotation` needs one {name} {direction} {label} under [[graph.relations]].")
        relations += matches
    if others := [link for link in links if label in (link.source, link.target) and link not in relations]:
        raise InvalidError(f"{label} is an annotation, so it cannot have {others[0].name} too. Remove either.")
    user_relation, resource_relation, *tag_relations = relations
    return AnnotationKind(
        label,
        user_relation.source,
        resource_relation.target,
        tag_relations[0].target if tag_relations else None,
        tuple(relations),
    )
