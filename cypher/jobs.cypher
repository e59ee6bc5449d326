// Training jobs. They run one at a time, oldest first, and a job's process renews its heartbeat.
// Neo4j reads committed data without locks, so a conditional write first locks its node with a dummy SET.

// name: create
MATCH (store:WhyldrStore) SET store.jobs = coalesce(store.jobs, 0) + 1
CREATE (job:WhyldrJob {id: toString(store.jobs), number: store.jobs, state: 'queued', name: $name,
  key: $key, is_automatic: $is_automatic, created: timestamp() / 1000.0, heartbeat: timestamp()})
WITH job CALL (job) { MATCH (old:WhyldrJob) WHERE old.number <= job.number - $kept DELETE old }
RETURN job.id AS id;

// name: read
MATCH (job:WhyldrJob) RETURN properties(job) AS job, (timestamp() - job.heartbeat) / 1000.0 AS heartbeat_age
ORDER BY job.number;

// name: update
MATCH (job:WhyldrJob {id: $id}) SET job.lock = true REMOVE job.lock
WITH job CALL (job) {
  WITH job WHERE job.state IN ['queued', 'running']
  SET job += $values, job.heartbeat = timestamp() REMOVE job.missed_seconds, job.checked
}
RETURN properties(job) AS job;

// name: count_missed_seconds
// The time between two checks counts up to a cap, so an outage, in which no check succeeds, adds almost nothing.
MATCH (job:WhyldrJob {id: $id}) SET job.lock = true REMOVE job.lock
WITH job WHERE job.heartbeat = $heartbeat
WITH job, (timestamp() - coalesce(job.checked, timestamp())) / 1000.0 AS elapsed
SET job.checked = timestamp(),
  job.missed_seconds = coalesce(job.missed_seconds, 0) + CASE WHEN elapsed > $cap THEN $cap ELSE elapsed END
RETURN job.missed_seconds;

// name: supersede
MATCH (job:WhyldrJob) WHERE job.state IN ['queued', 'running'] SET job.superseded_by = $version;
