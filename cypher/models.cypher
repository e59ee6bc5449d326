// Model versions: (:WhyldrModel)-[:WHYLDR_BLENDS]->(:WhyldrComponent), which holds its metapath and α.

// name: create
MATCH (store:WhyldrStore)
SET store.newest = coalesce(store.newest, 0) + 1
CREATE (model:WhyldrModel)
SET model = $model, model.version = store.newest, model.name = 'model ' + store.newest,
  model.component_count = size($components), model.activated = false
FOREACH (properties IN $components |
  CREATE (model)-[:WHYLDR_BLENDS]->(component:WhyldrComponent) SET component = properties)
RETURN model.version AS version;

// name: read
MATCH (model:WhyldrModel) WHERE $version IS NULL OR model.version = $version
RETURN properties(model) AS model,
  COLLECT { MATCH (model)-[:WHYLDR_BLENDS]->(part) RETURN properties(part) ORDER BY part.place } AS components
ORDER BY model.version DESC;

// name: activate
MATCH (store:WhyldrStore), (model:WhyldrModel {version: $version})
OPTIONAL MATCH (previous:WhyldrModel {version: store.active}) WHERE previous <> model
SET previous.deactivated = timestamp() / 1000.0
SET store.active = $version, model.activated = true
RETURN model.version;

// name: find
MATCH (model:WhyldrModel {record: $record}) RETURN model.version;

// name: mark outdated
MATCH (model:WhyldrModel) WHERE model.outdated IS NULL SET model.outdated = timestamp() / 1000.0;

// name: set outdated
MATCH (model:WhyldrModel {version: $version}) SET model.outdated = $time;

// name: delete
// An experiment may have started since the caller chose these versions.
MATCH (model:WhyldrModel) WHERE model.version IN $versions
  AND NOT EXISTS { (experiment:WhyldrExperiment) WHERE experiment.is_running AND model.version IN experiment.versions }
OPTIONAL MATCH (model)-[:WHYLDR_BLENDS]->(component)
DETACH DELETE model, component;

// name: create snapshot chunk
// A snapshot is the graph that a model's files were fitted on, compressed and in chunks.
MERGE (chunk:WhyldrSnapshot {files: $files, index: $index}) SET chunk.job = $job, chunk.data = $data;

// name: read snapshot chunk
MATCH (chunk:WhyldrSnapshot {files: $files, index: $index}) RETURN chunk.data AS data;

// name: delete unused snapshots
MATCH (chunk:WhyldrSnapshot)
WHERE NOT EXISTS { (:WhyldrModel {files: chunk.files}) }
  AND NOT EXISTS { (job:WhyldrJob {id: chunk.job}) WHERE job.state = 'running' }
DELETE chunk;
