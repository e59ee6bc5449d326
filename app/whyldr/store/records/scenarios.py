"""Scenarios and experiments in the graph, as JSON. Write them under the store's lock."""

from collections.abc import Iterable

from whyldr.store.connection.database import Database, Rows, Transaction, load_queries

QUERIES = load_queries("scenarios")


def read_revisions(database: Database) -> list[str] | None:
    """They differ after any change to a scenario or to its running experiment. None during a restore."""
    return database.query(QUERIES["read revisions"])[0]["revisions"]


def read_scenarios(transaction: Transaction) -> Rows:
    """The `name` and `record` of each, and the record of its running `experiment`."""
    return transaction.run(QUERIES["read scenarios"]).data()


def write_scenario(transaction: Transaction, name: str, record: str) -> None:
    transaction.run(QUERIES["write scenario"], name=name, record=record)


def delete_scenario(transaction: Transaction, name: str) -> None:
    transaction.run(QUERIES["delete scenario"], name=name)


def read_experiments(transaction: Transaction, name: str | None = None) -> Rows:
    """The `record` and `has_result` of each. With a `name`, only that one, with its `result`."""
    return transaction.run(QUERIES["read experiments"], name=name).data()


def write_experiment(
    transaction: Transaction, name: str, record: str, scenario: str, is_running: bool, versions: Iterable[int]
) -> None:
    properties = {"record": record, "scenario": scenario, "is_running": is_running, "versions": list(versions)}
    transaction.run(QUERIES["write experiment"], name=name, properties=properties)


def write_result(transaction: Transaction, name: str, result: str) -> str:
    """Returns the stored result, which is the first that was written."""
    return transaction.run(QUERIES["write result"], name=name, result=result).value()[0]


def list_pinned_versions(database: Database) -> set[int]:
    """The model versions of running experiments."""
    return {row["version"] for row in database.query(QUERIES["pinned versions"])}
