// whyldr's own record in the graph: one WhyldrStore node, and the log of changes.
// Every write locks the store node first. So writes cannot deadlock, and the log is in commit order.

// name: constraints
CREATE CONSTRAINT whyldr_store IF NOT EXISTS FOR (n:WhyldrStore) REQUIRE n.name IS UNIQUE;
CREATE CONSTRAINT whyldr_change IF NOT EXISTS FOR (n:WhyldrChange) REQUIRE n.position IS UNIQUE;
CREATE CONSTRAINT whyldr_model IF NOT EXISTS FOR (n:WhyldrModel) REQUIRE n.version IS UNIQUE;
CREATE CONSTRAINT whyldr_job IF NOT EXISTS FOR (n:WhyldrJob) REQUIRE n.id IS UNIQUE;
CREATE CONSTRAINT whyldr_erasure IF NOT EXISTS FOR (n:WhyldrErasure) REQUIRE n.digest IS UNIQUE;
CREATE CONSTRAINT whyldr_write IF NOT EXISTS FOR (n:WhyldrWrite) REQUIRE n.number IS UNIQUE;
CREATE CONSTRAINT whyldr_alias IF NOT EXISTS FOR (n:WhyldrAlias) REQUIRE n.id IS UNIQUE;
CREATE INDEX whyldr_alias_user IF NOT EXISTS FOR (n:WhyldrAlias) ON (n.user);
CREATE CONSTRAINT whyldr_log_segment IF NOT EXISTS FOR (n:WhyldrLogSegment) REQUIRE n.id IS UNIQUE;
CREATE CONSTRAINT whyldr_log_writer IF NOT EXISTS FOR (n:WhyldrLogWriter) REQUIRE n.id IS UNIQUE;

// name: key constraints
SHOW CONSTRAINTS YIELD name WHERE name STARTS WITH $prefix RETURN name;

// name: create
MERGE (store:WhyldrStore {name: 'whyldr'})
ON CREATE SET store.format = $format, store.position = 0, store.trimmed = 0, store.rows = 0,
  store.loading = [], store.logging = false;

// name: read
MATCH (store:WhyldrStore) RETURN store;

// name: lock
MATCH (store:WhyldrStore) SET store.lock = true REMOVE store.lock RETURN store;

// name: update
MATCH (store:WhyldrStore) SET store += $values;

// name: record
// It tallies the nodes and edges that whyldr has made, so that a reset can tell if there are others.
MATCH (store:WhyldrStore)
SET store.nodes = coalesce(store.nodes, 0) + $write.nodes, store.edges = coalesce(store.edges, 0) + $write.edges
FOREACH (hashes IN $write.hashes |
  SET store.live_writes = coalesce(store.live_writes, 0) + 1
  CREATE (:WhyldrWrite {number: store.live_writes, time: hashes.time, digests: hashes.digests,
    deletions: hashes.deletions, changes_catalog: hashes.changes_catalog}))
WITH store WHERE store.logging AND $write.changes IS NOT NULL
// Property updates do not count towards retraining until `max_property_rows` have been logged under one model.
// Then all of them count at once, as only a training lets the log be trimmed.
WITH store, coalesce(store.active, 0) AS model
WITH store, model, $write.property_rows + CASE store.property_model WHEN model THEN store.property_rows ELSE 0 END AS pending
WITH store, model, pending, CASE WHEN pending >= $write.max_property_rows THEN pending ELSE 0 END AS counted
SET store.position = store.position + 1, store.rows = store.rows + $write.rows + counted,
  store.property_rows = pending - counted, store.property_model = model
CREATE (:WhyldrChange {position: store.position, changes: $write.changes, time: timestamp() / 1000});

// name: changes
MATCH (change:WhyldrChange) WHERE change.position > $after AND change.position <= $until
WITH change.position AS position, change.changes AS changes ORDER BY position
RETURN collect([position, CASE WHEN size(changes) <= $max_bytes THEN changes END]) AS entries;

// name: rewrite change
MATCH (change:WhyldrChange {position: $position}) SET change.changes = $changes;

// name: mark trimmed
MATCH (store:WhyldrStore) WHERE store.trimmed < $position SET store.trimmed = $position;

// name: trim
MATCH (change:WhyldrChange) WHERE change.position <= $position WITH change LIMIT 5000 DELETE change RETURN count(*) AS gone;

// name: trim live writes
// The hashes of deletions are kept for good.
MATCH (write:WhyldrWrite) WHERE write.time < $time AND write.digests IS NOT NULL WITH write LIMIT 10000
WITH collect(write) AS writes, max(CASE WHEN size(write.digests) > 0 THEN write.time END) AS latest,
  max(CASE WHEN write.changes_catalog THEN write.time END) AS latest_of_catalog
CALL (writes, latest, latest_of_catalog) {
  MATCH (store:WhyldrStore) WHERE latest > coalesce(store.live_writes_trimmed, 0)
  SET store.live_writes_trimmed = latest,
    store.catalog_writes_trimmed = coalesce(latest_of_catalog, store.catalog_writes_trimmed)
}
FOREACH (write IN writes | REMOVE write.digests)
FOREACH (write IN [write IN writes WHERE write.deletions IS NULL] | DELETE write)
RETURN size(writes) AS gone;

// name: own labels
CALL db.labels() YIELD label WHERE label STARTS WITH $prefix RETURN label;

// name: foreign
// `$records` is the number of whyldr's own nodes.
OPTIONAL MATCH (store:WhyldrStore)
CALL () { MATCH (n) RETURN count(n) AS nodes }
CALL () { MATCH ()-[edge]->() RETURN count(edge) AS edges }
CALL () { MATCH ()-[own:WHYLDR_BLENDS]->() RETURN count(own) AS blends }
CALL () { MATCH ()-[own:RECOMMENDED]->() RETURN count(own.whyldr_export) AS exported }
RETURN nodes > $records
  AND [nodes - $records, edges - blends - exported] <> [coalesce(store.nodes, 0), coalesce(store.edges, 0)] AS found;

// name: create exported lists
// `whyldr_export` is the time of the export. A RECOMMENDED relationship without it is not whyldr's, and is never touched.
UNWIND $rows AS row MATCH (user) WHERE id(user) = row[0] MATCH (item) WHERE id(item) = row[1]
CREATE (user)-[own:RECOMMENDED {whyldr_export: $time}]->(item) SET own += row[2];

// name: delete exported lists of users
UNWIND $nodes AS number MATCH (user)-[own:RECOMMENDED]->() WHERE id(user) = number AND own.whyldr_export IS NOT NULL
DELETE own;

// name: delete exported lists
MATCH ()-[own:RECOMMENDED]->() WHERE own.whyldr_export < coalesce($before, datetime('9999-01-01'))
WITH own LIMIT 10000 DELETE own RETURN count(*) AS gone;

// name: find exported list
MATCH ()-[own:RECOMMENDED]->() WHERE own.whyldr_export IS NOT NULL RETURN 1 LIMIT 1;
