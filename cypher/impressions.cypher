// The impression log. A WhyldrLogSegment holds rows of one table as Parquet, and its rows never change.
// Workers append segments with no shared lock. Whatever replaces segments first locks the writer node 'fold'.

// name: lock
MATCH (lock:WhyldrLogWriter {id: 'fold'}), (store:WhyldrStore) WHERE store.restoring IS NULL
SET lock.lock = true REMOVE lock.lock
RETURN store {erasure_keys: coalesce(store.erasure_keys, []), has_aliases: coalesce(store.has_aliases, false)};

// name: create lock
// Under the store's lock, as the store of an earlier release may lack the constraint.
MATCH (store:WhyldrStore) WHERE store.restoring IS NULL SET store.lock = true REMOVE store.lock
MERGE (:WhyldrLogWriter {id: 'fold'});

// name: claim sequence
// It gives false for a batch that is already committed, so a retry cannot count it twice.
MATCH (store:WhyldrStore) WHERE store.restoring IS NULL
MERGE (writer:WhyldrLogWriter {id: $writer}) SET writer.time = timestamp() / 1000.0
WITH writer, coalesce(writer.sequence, -1) < $sequence AS is_new SET writer.sequence = $sequence
RETURN is_new;

// name: create segment
CREATE (segment:WhyldrLogSegment)
SET segment = $properties, segment.appended = coalesce($properties.appended, timestamp() / 1000.0);

// name: list segments
OPTIONAL MATCH (store:WhyldrStore) OPTIONAL MATCH (lock:WhyldrLogWriter {id: 'fold'})
RETURN timestamp() / 1000.0, [store.restored, lock.revision], COLLECT {
  MATCH (s:WhyldrLogSegment) WITH s WHERE s.state IN coalesce($states, [s.state])
  RETURN [s.id, s.table, s.state, s.size, s.start, s.end, s.appended] ORDER BY s.appended
};

// name: read segments
MATCH (segment:WhyldrLogSegment) WHERE segment.id IN $ids RETURN segment.data;

// name: delete segments
MATCH (segment:WhyldrLogSegment) WHERE segment.id IN $ids DELETE segment;

// name: set state
MATCH (segment:WhyldrLogSegment) WHERE segment.id IN $ids SET segment.state = $state;

// name: change revision
MATCH (lock:WhyldrLogWriter {id: 'fold'}) SET lock.revision = randomUUID();

// name: delete writers
MATCH (writer:WhyldrLogWriter) WHERE writer.time < timestamp() / 1000.0 - $age DELETE writer;
