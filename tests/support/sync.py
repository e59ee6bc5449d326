"""Shared by the tests of sync."""

from datetime import UTC, datetime, timedelta

from whyldr.graph.changes import Change
from whyldr.service.serving import edits
from whyldr.service.serving.requests import SiteEvent
from whyldr.store.records import metadata

from support.writes import commit_edit

DATASET = """
types = { User = "U", Film = "R", Genre = "G", Tag = "T" }
recommend = { target = "User-[RATED]-Film" }
nodes = [{ file = "films.csv", id = "Film:film", name = "title", properties = { year = "number", added = "date" } }]
annotations = [{ file = "tags.csv", user = "User:user", resource = "Film:film", tag = "Tag:tag", time = "time" }]
edges = [
  { file = "films.csv", relation = "IN", from = "Film:film", to = "Genre:genre" },
  { file = "ratings.csv", relation = "RATED", from = "User:user", to = "Film:film", rating = "stars", time = "time" },
  { file = "views.csv", relation = "VIEWED", from = "User:user", to = "Film:film", time = "time", basket_id = "visit" },
  { file = "friends.csv", relation = "FRIEND", from = "User:a", to = "User:b", symmetric = true },
]
"""
HEADERS = {
    "films": "film,title,year,added,genre",
    "tags": "user,film,tag,time",
    "ratings": "user,film,stars,time",
    "views": "user,film,time,visit",
    "friends": "a,b",
}
MONDAY = {
    "films": "a,Alien,1979,2020-01-01,horror b,Brazil,1985,2020-01-02,comedy c,Cube,1997,2020-01-03,horror",
    "tags": "ann,a,space,2021-01-01 ann,a,gory,2021-01-02 bo,b,odd,2021-01-01 cy,c,odd,2021-01-01",
    "ratings": "ann,a,5,2021-01-05 ann,b,1,2021-01-05 bo,b,4,2021-01-05 cy,c,3,2021-01-05",
    "views": "ann,a,2021-01-01,v1 ann,a,2021-01-02,v2 bo,b,2021-01-01, cy,c,2021-01-01,v3",
    "friends": "bo,ann cy,ann",
}


def export_tables(store, tables):
    for name, rows in tables.items():
        (store.home / f"{name}.csv").write_text("\n".join([HEADERS[name], *rows.split()]))
    (path := store.home / "dataset.toml").write_text(DATASET)
    return path


def format_now(offset_seconds=0):
    return (datetime.now(UTC) + timedelta(seconds=offset_seconds)).isoformat()


def build_edges(relation_type, *pairs, item_label="Film", **columns):
    """Each pair is `USER ITEM`."""
    sources, targets = map(list, zip(*map(str.split, pairs), strict=True))
    return Change("edges", f"User-[{relation_type}]->{item_label}", {"source": sources, "target": targets} | columns)


def write_live(store, *changes):
    """As an HTTP request would."""
    commit_edit(store.database, lambda _: changes)


def post_events(store, rows):
    """As `POST /events` would."""
    events = [SiteEvent.model_validate(row) for row in rows]
    schema = edits.add_event_types(events, metadata.read_state(store.database).schema)
    store.database.query(metadata.QUERIES["update"], values={"schema": metadata.encode_schema(schema)})
    write_live(store, *edits.put_events(events, schema))


def read_data(store):
    """Every node and relationship that is not one of whyldr's records, with all its properties."""
    rows = store.database.query(
        """MATCH (a) WHERE NOT labels(a)[0] STARTS WITH 'Whyldr'
        RETURN labels(a)[0] AS label, properties(a) AS node, null AS edge, null AS ends
        UNION MATCH (a)-[edge]->(b) WHERE NOT labels(a)[0] STARTS WITH 'Whyldr'
        RETURN type(edge) AS label, null AS node, properties(edge) AS edge, [a.id, b.id] AS ends"""
    )
    return {f"{row['label']} {row['ends']} {sorted((row['node'] or row['edge']).items())}" for row in rows}
