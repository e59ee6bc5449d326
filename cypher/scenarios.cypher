// Scenarios and experiments. Each node holds its definition as JSON, and is written under the store's lock.

// name: read revisions
OPTIONAL MATCH (store:WhyldrStore)
RETURN CASE WHEN store.restoring IS NULL THEN COLLECT {
  MATCH (scenario:WhyldrScenario) RETURN scenario.revision ORDER BY scenario.name
} END AS revisions;

// name: read scenarios
MATCH (scenario:WhyldrScenario)
OPTIONAL MATCH (experiment:WhyldrExperiment {scenario: scenario.name, is_running: true})
RETURN scenario.name AS name, scenario.record AS record, experiment.record AS experiment ORDER BY name;

// name: write scenario
MERGE (scenario:WhyldrScenario {name: $name}) SET scenario.record = $record, scenario.revision = randomUUID();

// name: delete scenario
MATCH (scenario:WhyldrScenario {name: $name}) DELETE scenario;

// name: read experiments
MATCH (experiment:WhyldrExperiment) WHERE experiment.name = coalesce($name, experiment.name)
RETURN experiment.record AS record, experiment.result IS NOT NULL AS has_result,
  CASE experiment.name WHEN $name THEN experiment.result END AS result;

// name: write experiment
MERGE (experiment:WhyldrExperiment {name: $name}) SET experiment += $properties
WITH experiment MATCH (scenario:WhyldrScenario {name: experiment.scenario}) SET scenario.revision = randomUUID();

// name: write result
MATCH (experiment:WhyldrExperiment {name: $name}) SET experiment.result = coalesce(experiment.result, $result)
RETURN experiment.result;

// name: pinned versions
MATCH (experiment:WhyldrExperiment {is_running: true}) UNWIND experiment.versions AS version RETURN version;
