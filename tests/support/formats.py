"""Shared by the tests of formats."""

import json
import tarfile

from support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RESTORE = """
UNWIND $nodes AS node CREATE (n:$(node.label)) SET n = node.properties
WITH collect(n) AS created UNWIND $edges AS edge
WITH created[edge.source] AS a, created[edge.target] AS b, edge
CREATE (a)-[new:$(edge.type)]->(b) SET new = edge.properties"""
MIN_OVERLAP = 0.9


def restore_fixture(store, name):
    """Returns the content of the fixture's store.json."""
    fixture = json.loads((FIXTURES / name / "store.json").read_text())
    for node in fixture["nodes"]:
        if bytes_key := {"WhyldrChange": "changes", "WhyldrSnapshot": "data"}.get(node["label"]):  # not in JSON
            node["properties"][bytes_key] = bytes(node["properties"][bytes_key])
    store.database.query(RESTORE, nodes=fixture["nodes"], edges=fixture["edges"])
    with tarfile.open(FIXTURES / name / "models.tar.xz") as archive:
        archive.extractall(store.home, filter="data")
    return fixture


def get_lists(store, expected_lists):
    return {user: store.run_json("recommend", user, "-n", len(each["items"])) for user, each in expected_lists.items()}


def check_lists(lists, expected_lists):
    """A migration fits the components again, which may change the last item of a top 10."""
    overlaps = []
    for user, expected in expected_lists.items():
        assert lists[user]["model"] == expected["model"], (user, lists[user]["model"])
        ids, expected_ids = ({item["id"] for item in each["items"]} for each in (lists[user], expected))
        overlaps.append(len(ids & expected_ids) / len(expected_ids))
    # Older releases said `personal` for any evidence. It now has to lead the list, which one user's may not.
    changes = [(old["source"], lists[user]["source"]) for user, old in expected_lists.items()]
    assert [change for change in changes if change[0] != change[1]] in ([], [("personal", "popular")]), changes
    print(f"overlap: minimum {min(overlaps):.3f}, mean {sum(overlaps) / len(overlaps):.3f}")
    assert min(overlaps) >= MIN_OVERLAP
