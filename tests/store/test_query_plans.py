"""Neo4j caches a plan that it made from a small graph's statistics, so no write may depend on them."""

import neo4j
from support.writes import commit_edit
from whyldr.graph.changes import Change

DATASET = """
types = { User = "U", Item = "R", Tag = "T" }
recommend = { target = "User-Annotation-Item" }
annotations = [{ file = "rows.csv", user = "User:user", resource = "Item:item", tag = "Tag:tag", time = "time" }]
edges = [{ file = "rows.csv", relation = "PLAYED", from = "User:user", to = "Item:item", weight = "plays" }]
"""


def list_operators(plan):
    return [plan["operatorType"], *(name for child in plan.get("children", ()) for name in list_operators(child))]


def test_writes_scan_no_label_or_relationship_type(store, monkeypatch):
    (dataset_path := store.home / "dataset.toml").write_text(DATASET)
    table_path = store.home / "rows.csv"
    run_query, parameters_by_query = neo4j.Transaction.run, {}

    def record_and_run(transaction, text, parameters=None, **keywords):
        parameters_by_query[text] = (parameters or {}) | keywords
        return run_query(transaction, text, parameters, **keywords)

    monkeypatch.setattr(neo4j.Transaction, "run", record_and_run)
    ids = list(map(str, range(200)))
    for row in ("red,2020-01-01,1", "blue,2020-01-02,2"):
        table_path.write_text("user,item,tag,time,plays\n" + "".join(f"{id},{id},{id}{row}\n" for id in ids))
        store.run("load", dataset_path)
    changes = [
        Change("nodes", "Item", {"id": ids, "properties": [{"name": id} for id in ids]}),
        Change("delete edges", "User-[PLAYED]->Item", {"source": ids, "target": ids}),
        Change("delete nodes", "Item", {"id": ids}),
    ]
    commit_edit(store.database, lambda _: changes, is_load=True)
    monkeypatch.undo()
    queries = {  # the planner takes the size of a list into account, and a load's batches are large
        text: {name: value * 50 if isinstance(value, list) else value for name, value in parameters.items()}
        for text, parameters in parameters_by_query.items()
        if "UNWIND" in text
    }
    assert len(queries) >= 9

    def list_scans(transaction):
        plans = (
            (text, transaction.run(f"CYPHER replan=force EXPLAIN {text}", parameters).consume().plan)
            for text, parameters in queries.items()
        )
        return [f"{name} in {text}" for text, plan in plans for name in list_operators(plan) if "Scan" in name]

    store.clear()
    scans = store.database.read(list_scans)
    store.database.query("UNWIND $ids AS id CREATE (:Item {id: id})", ids=ids)
    store.database.query("CREATE (u:User)-[:MADE]->(a:Annotation)-[:ON]->(i:Item)<-[:PLAYED]-(u), (a)-[:WITH]->(:Tag)")
    scans += store.database.read(list_scans)
    assert not scans, "\n".join(scans)
