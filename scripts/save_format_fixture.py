"""python -m scripts.save_format_fixture writes a synthetic store and its models to tests/fixtures/format-N.

N is the current model format, and a fixture of that name is replaced. Never replace one whose format is released.
"""

import json
import tarfile
from pathlib import Path

from whyldr.model_files.current_format import FORMAT

from benchmarks.common import open_scratch_store

USER_COUNT, ITEM_COUNT, START_TIME, SECONDS_PER_DAY = 24, 30, 1_700_000_000, 86_400
RECORDED_USERS = [f"u{user}" for user in range(4)] + ["late", "unknown"]
# So that the files hold every kind of scorer, whatever discovery keeps.
ADDED_COMPONENTS = ["item-knn:RT", "user-knn:UT", "cosine:UTR", "factors:UR", "user-ridge:UR", "item-ridge:UR"]
ADDED_COMPONENTS += ["walk:User-Item-[NEXT]->Item@2visits"]
NODES_QUERY = "MATCH (n) RETURN elementId(n) AS key, labels(n)[0] AS label, properties(n) AS properties"
EDGES_QUERY = """
MATCH (a)-[edge]->(b) RETURN elementId(a) AS source, elementId(b) AS target, type(edge) AS type,
  properties(edge) AS properties"""


def build_table():
    """Each user takes six items in turn, and the first of them again."""
    lines = ["user,item,tag,plays,time"]
    for user in range(USER_COUNT):
        for visit, step in enumerate([*range(6), 0]):
            item, timestamp = (3 * step + user) % ITEM_COUNT, START_TIME + (user + 7 * visit) * SECONDS_PER_DAY
            lines.append(f"u{user},i{item},t{item % 3},{1 + step},{timestamp}")
    return "\n".join(lines) + "\n"


def dump_graph(database):
    nodes, edges = database.query(NODES_QUERY), database.query(EDGES_QUERY)
    node_indices = {node.pop("key"): index for index, node in enumerate(nodes)}
    for node in nodes:
        if "machine" in node["properties"]:
            node["properties"]["machine"] = ""
    return nodes, [edge | {end: node_indices[edge[end]] for end in ("source", "target")} for edge in edges]


def clear_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


output_directory = Path(__file__).parent.parent / "tests" / "fixtures" / f"format-{FORMAT}"
output_directory.mkdir(exist_ok=True)
with open_scratch_store() as store:
    store.load(build_table())
    store.run("train")
    for name in ADDED_COMPONENTS:
        store.run("metapaths", "add", name, WHYLDR_KEEP_VERSIONS="1")
    store.load(f"user,item,tag,plays,time\nlate,i1,t1,1,{START_TIME}\nu0,i2,t2,3,{START_TIME}\n")  # pending log entries
    lists = {user: store.json("recommend", user, "-n", 10) for user in RECORDED_USERS}
    nodes, edges = dump_graph(store.database)
    fixture = {"lists": lists, "weights": store.json("status")["model"]["weights"], "nodes": nodes, "edges": edges}
    (output_directory / "store.json").write_text(json.dumps(fixture, default=list, separators=(",", ":")))
    with tarfile.open(output_directory / "models.tar.xz", "w:xz") as archive:
        archive.add(store.home / "models", "models", filter=clear_owner)
