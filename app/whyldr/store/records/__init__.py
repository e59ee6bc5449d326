"""whyldr's own records: the state, the change log, jobs, versions and erasures."""
