"""The record of erased users: a keyed hash of each id, which keeps that user's rows out of later writes."""

import hmac
import secrets
import time
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from whyldr.graph.changes import get_id_columns
from whyldr.metapath import parser
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Transaction, load_queries
from whyldr.store.records import metadata

MAX_LOOKUP_COUNT = 20_000  # for more ids, reading every record is quicker
QUERIES = load_queries("erasures")


class Erasure(BaseModel, frozen=True):
    """A lifted one is kept, so that the later decision holds when two records are merged."""

    time: float
    is_lifted: bool = False


class ErasureRecord(BaseModel, frozen=True):
    keys: list[str] = []  # one, unless records of several stores were merged
    erasures: dict[str, Erasure] = {}  # by digest

    def select_newer(self, other: ErasureRecord) -> dict[str, Erasure]:
        """The erasures that `other` lacks, or has an earlier state of."""
        return {
            digest: erasure
            for digest, erasure in self.erasures.items()
            if digest not in other.erasures or other.erasures[digest].time < erasure.time
        }

    def select_erased(self, ids: Iterable[str]) -> list[str]:
        digests = {digest for digest, erasure in self.erasures.items() if not erasure.is_lifted}
        return [id for id in ids if any(_hash_id(key, id) in digests for key in self.keys)]

    def merge(self, other: ErasureRecord) -> ErasureRecord:
        keys = list(dict.fromkeys(self.keys + other.keys))
        return ErasureRecord(keys=keys, erasures=self.erasures | other.select_newer(self))


def get_user_label(schema: Schema) -> str | None:
    return parser.get_target(schema).start if schema.target else None


def list_user_columns(schema: Schema, action: str, name: str) -> list[str]:
    """The columns of a change that hold users' ids."""
    user_label = get_user_label(schema)
    return [column for column, label in get_id_columns(schema, action, name).items() if label == user_label]


def read_record(transaction: Transaction) -> ErasureRecord:
    keys, rows = transaction.run(QUERIES["read"]).values()[0]
    return ErasureRecord(keys=keys, erasures={row["digest"]: row for row in rows})


def merge_record(transaction: Transaction, record: ErasureRecord) -> None:
    """Call it under the store's lock. It deletes no user."""
    stored = read_record(transaction)
    metadata.update_state(transaction, erasure_keys=stored.merge(record).keys)
    _write_erasures(transaction, record.select_newer(stored))


def find_erased(transaction: Transaction, keys: Sequence[str], ids: Iterable[str]) -> set[str]:
    if keys and len(ids := set(ids)) > MAX_LOOKUP_COUNT:
        return set(read_record(transaction).select_erased(ids))
    return set(_find_digests(transaction, keys, ids).values())


def lift_erasures(transaction: Transaction, keys: Sequence[str], ids: Iterable[str]) -> bool:
    """Whether any of the `ids` was erased."""
    digests = _find_digests(transaction, keys, ids)
    _write_erasures(transaction, dict.fromkeys(digests, Erasure(time=time.time(), is_lifted=True)))
    return bool(digests)


def add_erasures(transaction: Transaction, keys: Sequence[str], ids: Iterable[str]) -> None:
    """Call it under the store's lock. It deletes no user."""
    key = keys[0] if keys else transaction.run(QUERIES["create key"], key=secrets.token_hex(32)).value()[0]
    _write_erasures(transaction, {_hash_id(key, id): Erasure(time=time.time()) for id in ids})


def _hash_id(key: str, id: str) -> str:
    return hmac.digest(key.encode(), id.encode(errors="replace"), "sha256").hex()


def _find_digests(transaction: Transaction, keys: Sequence[str], ids: Iterable[str]) -> dict[str, str]:
    """The `ids` that are erased, by digest."""
    ids_by_digest = {_hash_id(key, id): id for id in set(ids) for key in keys} if keys else {}
    digests = transaction.run(QUERIES["find"], digests=list(ids_by_digest)).value() if ids_by_digest else []
    return {digest: ids_by_digest[digest] for digest in digests}


def _write_erasures(transaction: Transaction, erasures: dict[str, Erasure]) -> None:
    transaction.run(QUERIES["write"], rows=[dict(erasure, digest=digest) for digest, erasure in erasures.items()])
