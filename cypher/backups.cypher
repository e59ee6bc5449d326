// Backups, as chunks of nodes and relationships.

// name: labels
CALL db.labels() YIELD label RETURN label;

// name: constraint statements
SHOW CONSTRAINTS YIELD createStatement;

// name: index statements
SHOW INDEXES YIELD createStatement, owningConstraint, type WHERE owningConstraint IS NULL AND type <> 'LOOKUP'
RETURN createStatement;

// name: read nodes
UNWIND $ids AS number MATCH (node) WHERE id(node) = number
RETURN collect([number, labels(node), properties(node)]);

// name: read relationships
UNWIND $ids AS number MATCH (source)-[edge]->(target) WHERE id(edge) = number
RETURN collect([number, type(edge), id(source), id(target), properties(edge)]);

// name: mark
MATCH (store:WhyldrStore) SET store.restoring = $labels, store.restore_token = $token, store.restored_chunks = 0
RETURN id(store);

// name: count chunk
// It matches nothing if this chunk is already committed, so a retry cannot create it twice.
MATCH (store:WhyldrStore {restore_token: $token, restored_chunks: $index}) SET store.restored_chunks = $index + 1
RETURN 1;

// name: create nodes
UNWIND $rows AS row CREATE (node:$(row[1])) SET node = row[2] RETURN collect([row[0], id(node)]);

// name: create relationships
UNWIND $rows AS row MATCH (source) WHERE id(source) = row[2] MATCH (target) WHERE id(target) = row[3]
CREATE (source)-[edge:$(row[1])]->(target) SET edge = row[4] WITH count(*) AS count RETURN [];

// name: unmark
MATCH (store:WhyldrStore {restore_token: $token}) SET store = $properties;

// name: delete mark
MATCH (store:WhyldrStore {restore_token: $token}) DELETE store;

// name: set node properties
UNWIND $rows AS row MATCH (node) WHERE id(node) = row[0] SET node = row[2];

// name: reuse nodes
// On the server that the backup came from, most nodes still have their internal ids.
UNWIND $rows AS row MATCH (node) WHERE id(node) = row[0] WITH * SKIP 0
WHERE labels(node) = row[1] AND row[1] <> [] AND node.id = row[2].id
SET node = row[2] RETURN collect(row[0]) AS ids;

// name: reuse relationships
UNWIND $rows AS row MATCH (source)-[edge]->(target) WHERE id(edge) = row[0] WITH * SKIP 0
WHERE [type(edge), id(source), id(target)] = row[1..4]
SET edge = row[4] RETURN collect(row[0]) AS ids;
