"""Running trainings as queued jobs."""
