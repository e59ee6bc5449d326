"""Shared by the tests of online backups."""

from collections import Counter

EVERY_VALUE_TYPE = """
CREATE (:WhyldrFuture:Extra {
  text: 'a\\n`é😀', integer: 9007199254740993, whole: 2.0, numbers: [NaN, Infinity, 0.1], empty: [], flag: true,
  day: [date('2020-01-31')], local: localdatetime('2020-01-31T01:02:03.123456789'), time: time('01:02:03-05:30'),
  clock: localtime('23:59'), offset: datetime('2020-01-31T01:02:03+01:00'), utc: datetime('2020-01-31T01:02:03Z'),
  zoned: datetime('2020-07-01T01:02:03.000000001[Europe/Oslo]'), period: duration('P1M-2DT3.5S'),
  flat: point({x: 1, y: 2}), round: point({latitude: 1, longitude: 2, height: 3})
})-[:WHYLDR_LATER {weight: 1}]->(:WhyldrFuture)"""
ELEMENTS = """
MATCH (a) OPTIONAL MATCH (a)-[edge]->(b)
RETURN labels(a), properties(a), type(edge), properties(edge), coalesce(b.id, b.name)"""


def describe_graph(database):
    """Every node and relationship, with the types of their properties."""

    def describe(value):
        if isinstance(value, dict):
            return sorted((name, repr(item)) for name, item in value.items() if name != "restored")
        return sorted(value) if isinstance(value, list) else value

    rows = database.read(lambda transaction: transaction.run(ELEMENTS).values())
    return Counter(repr(list(map(describe, row))) for row in rows)
