"""Loading Last.fm's tagging file against LOAD CSV, and projecting UTR against the whole-path query."""

from functools import partial

import neo4j
import polars as pl
from whyldr.ingest.sources import read_source
from whyldr.metapath import cypher, parser
from whyldr.store.data import reads, writes
from whyldr.store.data.counts import count_elements

from benchmarks.common import measure_seconds, print_ratio, time_call

USER_STRIDE = 10  # the whole-path query runs for one user in this many
DATASET = """
types = { User = "U", Artist = "R", Tag = "T" }
recommend = { target = "User-Annotation-Artist" }
annotations = [{ file = "tags.csv", user = "User:u", resource = "Artist:r", tag = "Tag:t" }]
"""
LOAD_CSV = """
LOAD CSV WITH HEADERS FROM $url AS row CALL (row) {
  MERGE (u:User {id: row.u}) MERGE (r:Artist {id: row.r}) MERGE (t:Tag {id: row.t})
  MERGE (a:Annotation {id: row.u + ' ' + row.r})
  MERGE (u)-[:MADE]->(a) MERGE (a)-[:ON]->(r) MERGE (a)-[:WITH]->(t)
} IN TRANSACTIONS OF 10000 ROWS"""


def run_auto_commit(database, text, **parameters):
    """Batched transactions need an auto-commit session, which whyldr itself has no use for."""
    address = database.address
    with (
        neo4j.GraphDatabase.driver(address.uri, auth=(address.username, address.password)) as driver,
        driver.session(database=address.database, notifications_min_severity="OFF") as session,
    ):
        session.run(text, parameters).consume()


def compare_loading(store, lastfm_directory):
    """The store must be empty."""
    database, directory = store.database, store.home.parent.resolve()
    table_path, dataset_path = directory / "tags.csv", directory / "tags.toml"
    rows = pl.read_csv(lastfm_directory / "user_taggedartists.dat", separator="\t")
    rows.select(u="userID", r="artistID", t="tagID").write_csv(table_path)
    dataset_path.write_text(DATASET)
    schema = read_source(str(dataset_path), None, None, directory).schema
    writes.create_key_constraints(database, schema.types)
    run_statement = partial(run_auto_commit, database)
    # The first round warms both sides, and the better of the two counts.
    sides = (
        partial(run_statement, LOAD_CSV, url=table_path.as_uri()),
        partial(store.run, "load", dataset_path),
    )
    times, counts = ([], []), []
    for load_table, side_times in 2 * list(zip(sides, times, strict=True)):
        run_statement("MATCH ()-[edge]->() CALL (edge) { DELETE edge } IN TRANSACTIONS OF 20000 ROWS")
        run_statement("MATCH (n) CALL (n) { DELETE n } IN TRANSACTIONS OF 20000 ROWS")
        side_times.append(measure_seconds(load_table))
        counts.append(count_elements(database, schema))
    assert all(count == counts[0] for count in counts), counts
    print_ratio("Load Last.fm's tagging file, against LOAD CSV", *map(min, times), 2)
    # Every tenth user by activity, so that the sample has its share of the heavy ones.
    ranked_users = rows.group_by("userID").len().sort("len", "userID")["userID"].cast(pl.String).to_list()
    _compare_projection(database, schema, ranked_users[USER_STRIDE // 2 :: USER_STRIDE])


def _compare_projection(database, schema, users):
    path = parser.parse_metapath("UTR", schema)
    query = f"CALL () {{ {cypher.build_path_query(path, schema, 'n0.id IN $users')} }} RETURN sum(walks) AS walks"
    database.scan(query, users=users[::USER_STRIDE])
    walk_count, query_seconds = time_call(lambda: database.scan(query, users=users)[0]["walks"])
    runs = [
        time_call(lambda: reads.read_metapath_graph(database, schema, path).project_metapath("UTR")) for _ in range(4)
    ]
    matrix, sources, _ = runs[0][0]
    assert walk_count == matrix[list(map(sources.index, users))].sum(dtype="float64")
    baseline_seconds = query_seconds * float(matrix.sum()) / walk_count
    print_ratio("Project UTR, against the whole-path query", baseline_seconds, min(run[1] for run in runs), 200)
