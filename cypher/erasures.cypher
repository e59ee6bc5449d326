// The record of erased users. Each WhyldrErasure has a keyed hash of an id, and the store node has the keys.

// name: read
OPTIONAL MATCH (store:WhyldrStore)
RETURN coalesce(store.erasure_keys, []), COLLECT { MATCH (erasure:WhyldrErasure) RETURN properties(erasure) };

// name: create key
MATCH (store:WhyldrStore) SET store.erasure_keys = coalesce(store.erasure_keys, [$key]) RETURN store.erasure_keys[0];

// name: find
MATCH (erasure:WhyldrErasure) WHERE erasure.digest IN $digests AND NOT erasure.is_lifted RETURN erasure.digest;

// name: write
UNWIND $rows AS row MERGE (erasure:WhyldrErasure {digest: row.digest}) SET erasure += row;

// name: find aliases
// Each WhyldrAlias has the `id` of a user who was merged, and the id of the `user` that it now stands for.
MATCH (alias:WhyldrAlias) WHERE alias.id IN $ids RETURN collect([alias.id, alias.user]);

// name: read aliases
MATCH (alias:WhyldrAlias) RETURN collect([alias.id, alias.user]);

// name: list aliases
MATCH (alias:WhyldrAlias) WHERE alias.user IN $users RETURN alias.id ORDER BY alias.id;

// name: delete aliases
MATCH (alias:WhyldrAlias) WHERE alias.id IN $ids DELETE alias;

// name: create aliases
UNWIND $ids AS id CREATE (:WhyldrAlias {id: id, user: $user});
