"""Which user an id stands for: its own, the one that it was merged into, or none after an erasure."""

from collections.abc import Collection, Iterable

from whyldr.store.connection.database import Transaction
from whyldr.store.records import erasures, metadata
from whyldr.store.records.erasures import MAX_LOOKUP_COUNT, QUERIES


def resolve_users(transaction: Transaction, state: metadata.State, ids: Iterable[str]) -> dict[str, str | None]:
    """The `ids` that were merged, with their user's id, and those that are erased, with None."""
    if not (state.has_aliases or state.erasure_keys) or not (ids := set(ids)):
        return {}
    aliases: dict[str, str] = {}
    if state.has_aliases and len(ids) > MAX_LOOKUP_COUNT:
        aliases = {id: user for id, user in read_aliases(transaction).items() if id in ids}
    elif state.has_aliases:
        aliases = dict(transaction.run(QUERIES["find aliases"], ids=list(ids)).value()[0])
    return aliases | dict.fromkeys(erasures.find_erased(transaction, state.erasure_keys, ids))


def read_aliases(transaction: Transaction) -> dict[str, str]:
    """By each merged id, its user's."""
    return dict(transaction.run(QUERIES["read aliases"]).value()[0])


def list_aliases(transaction: Transaction, users: Collection[str]) -> list[str]:
    """The ids that were merged into the `users`."""
    return transaction.run(QUERIES["list aliases"], users=list(users)).value()


def delete_aliases(transaction: Transaction, ids: Collection[str]) -> None:
    transaction.run(QUERIES["delete aliases"], ids=list(ids))


def set_aliases(transaction: Transaction, ids: Collection[str], user: str) -> None:
    """Call it under the store's lock. A record is replaced and never updated, which an online backup relies on."""
    delete_aliases(transaction, ids)
    transaction.run(QUERIES["create aliases"], ids=list(ids), user=user)
    metadata.update_state(transaction, has_aliases=True)
