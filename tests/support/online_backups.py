"""Shared by the tests of online backups."""

from collections import Counter

ELEMENTS = """
MATCH (a) OPTIONAL MATCH (a)-[edge]->(b)
RETURN labels(a), properties(a), type(edge), properties(edge), coalesce(b.id, b.name)"""


def describe_graph(database):
    """Every node and relationship, with the types of their properties."""

    def describe(value):
        if isinstance(value, dict):
            return sorted((name, repr(each)) for name, each in value.items() if name != "restored")
        return sorted(value) if isinstance(value, list) else value

    rows = database.read(lambda transaction: transaction.run(ELEMENTS).values())
    return Counter(repr(list(map(describe, row))) for row in rows)
