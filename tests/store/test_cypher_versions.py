"""whyldr's queries mean the same under Cypher 5 and 25. The other tests' shared server defaults to 25."""

import pytest
from support.loading import PLAYS
from support.processes import list_events
from support.writes import commit_edit
from whyldr.graph.changes import Change
from whyldr.metapath import cypher, parser
from whyldr.neo4j_server.driver import neo4j
from whyldr.resources import CYPHER
from whyldr.store.connection.database import load_queries
from whyldr.store.data import discovery, reads
from whyldr.store.records import metadata


def run_scenario(store):
    """Every kind of write, and then every kind of read."""
    database = store.database
    store.clear()
    load_counts = [store.load(PLAYS), store.load("user,item,tag,plays\nann,x,jazz,9\ncy,y,pop,5\ndi,x,pop,1\n")]
    changes = [
        Change("nodes", "Item", {"id": ["x"], "properties": [{"name": "X", "hidden": True}]}),
        Change("delete nodes", "User", {"id": ["di"]}),
        Change("delete edges", "User-[INTERACTED]->Item", {"source": ["bob"], "target": ["y"]}),
    ]
    assert commit_edit(database, lambda _: changes).applied == changes
    graph, schema = reads.read_graph(database), metadata.read_state(database).schema
    paths = [parser.parse_metapath(text, schema) for text in ("UTR", "RUR")]
    return {
        "counts": load_counts,
        "events": list_events(graph),
        "names": {label: list(table.names) for label, table in graph.nodes.items()},
        "walks": [sorted(map(str, database.query(cypher.build_path_query(path, schema)))) for path in paths],
        "drawings": [len(database.query(cypher.build_visualization_query(path, schema, None))) for path in paths],
        "discovery": (discovery.discover(database), discovery.check(database, schema, filled=True)),
        "has_foreign_data": metadata.holds_others_data(database),
    }


def test_generated_queries_give_equal_results(store, monkeypatch):
    expected = run_scenario(store)
    run_query = neo4j.Transaction.run
    monkeypatch.setattr(
        neo4j.Transaction,
        "run",
        lambda transaction, text, /, *args, **kwargs: run_query(transaction, f"CYPHER 5 {text}", *args, **kwargs),
    )
    assert run_scenario(store) == expected


@pytest.mark.parametrize("version", [5, 25])
def test_stored_queries_compile(database, version):
    for path in CYPHER.glob("*.cypher"):
        for name, text in load_queries(path.stem).items():
            for statement in text.split(";") if name == "constraints" else [text]:
                database.query(f"CYPHER {version} EXPLAIN {statement}")
